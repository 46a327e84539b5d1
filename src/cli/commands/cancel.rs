//! `cancel`

use clap::Args;
use serde_json::json;

use crate::cli::options::FormatFlag;
use crate::cli::{Exit, terminal};
use crate::engine::{Engine, Result};

/// Ask a running deployment, on any host, to stop and undo
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger cancel web")]
pub struct Cancel {
    stack: String,
    /// Accepted for scripts; cancel never asks
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    format: FormatFlag,
}

impl Cancel {
    pub async fn run(self, engine: &Engine) -> Result<Exit> {
        let (stack, cancelled) = (&self.stack, engine.cancel(&self.stack).await?);
        match cancelled {
            _ if self.format.is_json() => {
                terminal::print_json(&json!({"stack": stack, "deployment": cancelled}))
            }
            Some(number) => {
                terminal::print(&format!("Asked deployment {number} of {stack} to stop and undo."))
            }
            None => terminal::print(&format!("No deployment of {stack} is running.")),
        }
        Ok(Exit::Done)
    }
}
