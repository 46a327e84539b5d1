//! `key`

use clap::{Args, Subcommand};
use serde_json::json;

use crate::app::{App, EngineError, KeySource, Result};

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
        /// Print the new key. Needed when the keys are in STACKLEDGER_KEY, as there is no file to add it to
        #[arg(long)]
        print_key: bool,
        /// Changes nothing, as this command never asks
        #[arg(short = 'y', long = "yes", hide = true)]
        _yes: bool,
        #[command(flatten)]
        format: FormatFlag,
    },
}

impl KeyArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        let KeyAction::Rotate { format, print_key, .. } = self.action;
        if matches!(app.config().keys, KeySource::Inline(_)) && !print_key {
            return Err(EngineError::refused(
                "the keys are in STACKLEDGER_KEY, so there is no file to add a new one to; \
                 pass --print-key, where the output is not logged",
            ));
        }
        let (key, absent) = app.rotate_key().await?;
        if !absent.is_empty() {
            let ids = absent.join(" or ");
            terminal::warning(&format!(
                "key {ids} is not among the keys given, so what it sealed stays closed"
            ));
        }
        let mut result = json!({"key_id": key.id()});
        match &app.config().keys {
            KeySource::File(path) if format.is_json() => result["key_file"] = json!(path.to_string_lossy()),
            KeySource::File(path) => {
                let added = format!(
                    "Added key {} to {}. Give that file to whoever deploys, and keep the old keys in it.",
                    key.id(),
                    clean(&path.to_string_lossy())
                );
                if print_key { terminal::note(&added) } else { terminal::print(&added) }
            }
            KeySource::Inline(_) => {
                terminal::note("Put this key first in STACKLEDGER_KEY, with a comma before the old ones:");
            }
        }
        if format.is_json() {
            if print_key {
                result["key"] = json!(key.encoded());
            }
            terminal::print_json(&result);
        } else if print_key {
            terminal::print(&key.encoded());
        }
        Ok(Exit::Done)
    }
}
