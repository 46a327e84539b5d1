//! One file a command.

mod blame;
mod cancel;
mod checkpoint;
mod completions;
mod copy;
mod deploy;
mod destroy;
mod diff;
mod discard;
mod drift;
mod freeze;
mod graph;
mod history;
mod import;
mod init;
mod key;
mod list;
mod migrate;
mod moves;
mod outputs;
mod plan;
mod protect;
mod rebuild;
mod report;
mod resume;
mod rollback;
mod show;
mod sql;
mod types;
mod validate;
mod verify;

use clap::Subcommand;

use super::Exit;
use crate::engine::{Engine, Result};

/// Each command's help is the doc comment of its arguments.
#[derive(Subcommand)]
pub enum Command {
    Validate(validate::Validate),
    Diff(diff::Diff),
    Plan(plan::Plan),
    Graph(graph::Graph),
    Deploy(Box<deploy::Deploy>),
    Destroy(destroy::Destroy),
    Rollback(rollback::Rollback),
    Resume(resume::Resume),
    Cancel(cancel::Cancel),
    Move(moves::Move),
    Discard(discard::Discard),
    Drift(drift::Drift),
    Import(import::Import),
    List(list::List),
    Show(show::Show),
    Outputs(outputs::Outputs),
    History(history::History),
    Blame(blame::Blame),
    Sql(sql::Sql),
    Report(report::Report),
    Verify(verify::Verify),
    Checkpoint(checkpoint::Checkpoint),
    Rebuild(rebuild::Rebuild),
    Copy(copy::Copy),
    Protect(protect::Protect),
    Freeze(freeze::Freeze),
    Key(key::Key),
    Types(types::Types),
    Init(init::Init),
    Migrate(migrate::Migrate),
    Completions(completions::Completions),
}

impl Command {
    pub async fn run(self, engine: &mut Engine) -> Result<Exit> {
        match self {
            Self::Validate(command) => command.run(engine).await,
            Self::Diff(command) => command.run(engine).await,
            Self::Graph(command) => command.run(engine).await,
            Self::Plan(command) => command.run(engine).await,
            Self::Deploy(command) => command.run(engine).await,
            Self::Destroy(command) => command.run(engine).await,
            Self::Rollback(command) => command.run(engine).await,
            Self::Resume(command) => command.run(engine).await,
            Self::Cancel(command) => command.run(engine).await,
            Self::Move(command) => command.run(engine).await,
            Self::Discard(command) => command.run(engine).await,
            Self::Drift(command) => command.run(engine).await,
            Self::Import(command) => command.run(engine).await,
            Self::List(command) => command.run(engine).await,
            Self::Show(command) => command.run(engine).await,
            Self::Outputs(command) => command.run(engine).await,
            Self::History(command) => command.run(engine).await,
            Self::Blame(command) => command.run(engine).await,
            Self::Sql(command) => command.run(engine).await,
            Self::Report(command) => command.run(engine).await,
            Self::Verify(command) => command.run(engine).await,
            Self::Checkpoint(command) => command.run(engine).await,
            Self::Rebuild(command) => command.run(engine).await,
            Self::Copy(command) => command.run(engine).await,
            Self::Protect(command) => command.run(engine).await,
            Self::Freeze(command) => command.run(engine).await,
            Self::Key(command) => command.run(engine).await,
            Self::Completions(command) => Ok(command.run()),
            Self::Types(command) => command.run(engine),
            Self::Init(command) => command.run(engine).await,
            Self::Migrate(command) => command.run(engine).await,
        }
    }
}
