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
    Validate(validate::ValidateArgs),
    Diff(diff::DiffArgs),
    Plan(plan::PlanArgs),
    Graph(graph::GraphArgs),
    Deploy(Box<deploy::DeployArgs>),
    Destroy(destroy::DestroyArgs),
    Rollback(rollback::RollbackArgs),
    Resume(resume::ResumeArgs),
    Cancel(cancel::CancelArgs),
    Move(moves::MoveArgs),
    Discard(discard::DiscardArgs),
    Drift(drift::DriftArgs),
    Import(import::ImportArgs),
    List(list::ListArgs),
    Show(show::ShowArgs),
    Outputs(outputs::OutputsArgs),
    History(history::HistoryArgs),
    Blame(blame::BlameArgs),
    Sql(sql::SqlArgs),
    Report(report::ReportArgs),
    Verify(verify::VerifyArgs),
    Checkpoint(checkpoint::CheckpointArgs),
    Rebuild(rebuild::RebuildArgs),
    Copy(copy::CopyArgs),
    Protect(protect::ProtectArgs),
    Freeze(freeze::FreezeArgs),
    Key(key::KeyArgs),
    Types(types::TypesArgs),
    Init(init::InitArgs),
    Migrate(migrate::MigrateArgs),
    Completions(completions::CompletionsArgs),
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
