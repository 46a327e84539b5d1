//! `deploy`

use std::path::{Path, PathBuf};

use clap::Args;

use crate::cli::Exit;
use crate::cli::changing::ChangeFlags;
use crate::cli::files::{read_template, read_text};
use crate::cli::options::{InputFlags, ShapeFlags, TagFlags};
use crate::engine::{Engine, Error, Result, SavedPlan, Wish};

/// Bring a stack to what a template describes
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger deploy web template.yaml --target sandbox\n  \
    stackledger deploy prod:web template.yaml -p Env=prod -m 'Release 1.4' --yes\n  \
    stackledger deploy --plan web.plan")]
pub struct Deploy {
    /// NAME or ENV:NAME
    #[arg(required_unless_present = "plan")]
    stack: Option<String>,
    #[arg(required_unless_present = "plan")]
    template: Option<PathBuf>,
    /// Carry out a plan that `plan --out` saved, unless it is stale
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["stack", "template", "InputFlags", "TagFlags", "ShapeFlags"])]
    plan: Option<PathBuf>,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    tags: TagFlags,
    #[command(flatten)]
    shape: ShapeFlags,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Deploy {
    pub async fn run(self, engine: &mut Engine) -> Result<Exit> {
        let request = match (&self.plan, &self.stack, &self.template) {
            (Some(path), ..) => engine.saved_request(read_plan(path)?).await?,
            (None, Some(stack), Some(template)) => {
                let wish = Wish::Deploy { document: read_template(template)?, tags: self.tags.tags()? };
                self.inputs.request(stack, wish, &self.shape)?
            }
            _ => return Err(Error::refused("deploy takes a stack and a template, or --plan")),
        };
        self.change.apply(engine, &request).await
    }
}

fn read_plan(path: &Path) -> Result<SavedPlan> {
    match read_text(path) {
        Ok(file) => SavedPlan::parse(&file),
        Err(Error::Faults(_)) => Err(SavedPlan::foreign(&path.to_string_lossy())),
        Err(unreadable) => Err(unreadable),
    }
}
