//! `protect`

use std::time::Duration;

use clap::Args;
use serde_json::json;

use crate::app::{App, Result};
use crate::cli::options::FormatFlag;
use crate::cli::terminal::clean;
use crate::cli::{Exit, terminal};
use crate::model::state::Protection;

/// Block `destroy` for a stack
#[derive(Args)]
#[command(
    after_help = "Examples:\n  stackledger protect prod:db\n  stackledger protect prod:db --off -m 'Retiring it'"
)]
pub struct ProtectArgs {
    #[command(flatten)]
    switch: Switch,
}

impl ProtectArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        self.switch.set(app, "protected", |protection| &mut protection.protected).await
    }
}

/// What `protect` and `freeze` share.
#[derive(Args)]
pub struct Switch {
    stack: String,
    /// Lift the block
    #[arg(long)]
    off: bool,
    /// Why, for the record
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
    /// How long to wait for a busy stack
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    wait: u32,
    /// Changes nothing, as this command never asks
    #[arg(short = 'y', long = "yes", hide = true)]
    _yes: bool,
    #[command(flatten)]
    format: FormatFlag,
}

impl Switch {
    pub async fn set(self, app: &App, word: &str, guard: fn(&mut Protection) -> &mut bool) -> Result<Exit> {
        let (stack, wait) = (&self.stack, Duration::from_secs(self.wait.into()));
        let change = |protection: &mut Protection| *guard(protection) = !self.off;
        let (now, changed) = app.set_protection(stack, wait, self.message.clone(), change).await?;
        if self.format.is_json() {
            let result =
                json!({"stack": stack, "protected": now.protected, "frozen": now.frozen, "changed": changed});
            terminal::print(&terminal::json_line(&result));
        } else {
            let how = match (changed, self.off) {
                (true, false) => "now",
                (true, true) => "no longer",
                (false, false) => "already",
                (false, true) => "not",
            };
            terminal::print(&format!("Stack {} is {how} {word}.", clean(stack)));
        }
        Ok(Exit::Done)
    }
}
