//! `deploy`

use std::path::PathBuf;

use clap::Args;

use crate::cli::Exit;
use crate::cli::changing::ChangeFlags;
use crate::cli::files::read_template;
use crate::cli::options::{InputFlags, ShapeFlags, TagFlags};
use crate::engine::{Engine, Result, Wish};

/// Bring a stack to what a template describes
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger deploy web template.yaml --target sandbox\n  \
    stackledger deploy prod:web template.yaml -p Env=prod -m 'Release 1.4' --yes")]
pub struct Deploy {
    /// NAME or ENV:NAME
    stack: String,
    template: PathBuf,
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
        let wish = Wish::Deploy { document: read_template(&self.template)?, tags: self.tags.tags()? };
        self.change.apply(engine, &self.inputs.request(&self.stack, wish, &self.shape)?).await
    }
}
