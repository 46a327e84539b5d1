//! `init`

use clap::Args;
use serde_json::json;

use crate::cli::options::FormatFlag;
use crate::cli::terminal::clean;
use crate::cli::{Exit, terminal};
use crate::engine::{Engine, KeySource, Result};

/// Create the ledger and, for Postgres, the key that the team shares
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger init --ledger postgres://owner@db.example.com/ledger")]
pub struct InitArgs {
    #[command(flatten)]
    format: FormatFlag,
}

impl InitArgs {
    pub async fn run(self, engine: &Engine) -> Result<Exit> {
        let (location, keys) = (&engine.config.ledger, &engine.config.keys);
        let has_key = !keys.read()?.is_empty();
        let (ledger, found) = engine.create_ledger().await?;
        let mut key_file = None;
        if let (KeySource::File(path), true, false) = (keys, location.is_postgres(), has_key) {
            if ledger.sealing_keys().await?.is_empty() {
                ledger.admit_key(keys.make_first()?.id()).await?;
                key_file = Some(path.to_string_lossy());
            } else {
                terminal::warning("this ledger already has a key, so none was made; get it from your team");
            }
        }
        if self.format.is_json() {
            terminal::print_json(
                &json!({"ledger": location.to_string(), "created": found == 0, "key_file": key_file}),
            );
            return Ok(Exit::Done);
        }
        terminal::print(&clean(&if found == 0 {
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
