//! `plan`

use std::path::PathBuf;

use clap::Args;

use crate::cli::files::read_template;
use crate::cli::options::{FormatFlag, InputFlags, ShapeFlags, TagFlags};
use crate::cli::{Exit, render, terminal};
use crate::engine::{Engine, Proposal, Result, Wish};

/// Show what a deployment would do, and change nothing
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger plan web template.yaml -p Env=prod")]
pub struct Plan {
    stack: String,
    template: PathBuf,
    /// Exit 3 if anything would change
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    tags: TagFlags,
    #[command(flatten)]
    shape: ShapeFlags,
    #[command(flatten)]
    format: FormatFlag,
}

impl Plan {
    pub async fn run(self, engine: &Engine) -> Result<Exit> {
        let wish = Wish::Deploy { document: read_template(&self.template)?, tags: self.tags.tags()? };
        let proposal = engine.plan(&self.inputs.request(&self.stack, wish, &self.shape)?).await?;
        print(&proposal, self.format.is_json());
        Ok(if self.exit_code && !proposal.changes_nothing() { Exit::Differences } else { Exit::Done })
    }
}

pub fn print(proposal: &Proposal, as_json: bool) {
    render::warnings(proposal);
    if proposal.state.needs_recovery() {
        terminal::warning(
            "this stack has unfinished work; a deployment settles that first, which may change the plan",
        );
    }
    if as_json {
        terminal::print_json(&render::plan_json(proposal))
    } else {
        terminal::print(&render::plan_text(proposal))
    }
}
