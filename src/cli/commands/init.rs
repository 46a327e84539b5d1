//! `init`

use clap::Args;
use serde_json::json;

use crate::app::{App, Result};
use crate::cli::options::FormatFlag;
use crate::cli::render::print_warnings;
use crate::cli::terminal::clean;
use crate::cli::{Exit, terminal};

/// Create the ledger and, for Postgres, the key that the team shares
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger init --ledger postgres://owner@db.example.com/ledger")]
pub struct InitArgs {
    #[command(flatten)]
    format: FormatFlag,
}

impl InitArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        let (location, done) = (&app.config().ledger, app.init().await?);
        print_warnings(&done.warnings);
        let key_file = done.key_file.as_ref().map(|path| path.to_string_lossy());
        if self.format.is_json() {
            terminal::print_json(
                &json!({"ledger": location.to_string(), "created": done.is_new, "key_file": key_file}),
            );
            return Ok(Exit::Done);
        }
        terminal::print(&clean(&if done.is_new {
            format!("Created the ledger {location}.")
        } else {
            format!("The ledger {location} is ready.")
        }));
        if let Some(path) = key_file {
            terminal::print(&format!(
                "Made the key {}. Keep a copy, and give it to whoever deploys, as STACKLEDGER_KEY.",
                clean(&path)
            ));
        }
        Ok(Exit::Done)
    }
}
