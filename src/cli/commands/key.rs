//! `key`

use clap::{Args, Subcommand};
use serde_json::json;

use crate::app::{App, KeySource, Result};
use crate::cli::options::FormatFlag;
use crate::cli::terminal::clean;
use crate::cli::{Exit, terminal};

/// Manage the keys that seal secrets
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger key rotate")]
pub struct KeyArgs {
    #[command(subcommand)]
    action: KeyAction,
}

#[derive(Subcommand)]
enum KeyAction {
    /// Add a key that seals from now on. The old ones still open what they sealed
    #[command(after_help = "Example:\n  stackledger key rotate --key-file team.key")]
    Rotate {
        /// Changes nothing, as this command never asks
        #[arg(short = 'y', long = "yes", hide = true)]
        _yes: bool,
        #[command(flatten)]
        format: FormatFlag,
    },
}

impl KeyArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        let KeyAction::Rotate { format, .. } = self.action;
        let (key, absent) = app.rotate_key().await?;
        if !absent.is_empty() {
            let ids = absent.join(" or ");
            terminal::warning(&format!(
                "key {ids} is not among the keys given, so what it sealed stays closed"
            ));
        }
        match (&app.config().keys, format.is_json()) {
            (KeySource::File(path), true) => {
                terminal::print_json(&json!({"key_id": key.id(), "key_file": path.to_string_lossy()}));
            }
            (KeySource::File(path), false) => terminal::print(&format!(
                "Added key {} to {}. Give that file to whoever deploys, and keep the old keys in it.",
                key.id(),
                clean(&path.to_string_lossy())
            )),
            (KeySource::Inline(_), as_json) => {
                terminal::note("Put this key first in STACKLEDGER_KEY, with a comma before the old ones:");
                if as_json {
                    terminal::print_json(&json!({"key_id": key.id(), "key": key.encoded()}));
                } else {
                    terminal::print(&key.encoded());
                }
            }
        }
        Ok(Exit::Done)
    }
}
