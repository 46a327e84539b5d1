//! `stderr`

use std::time::Duration;

use clap::Args;
use serde_json::{Value as Json, json};

use crate::app::{App, Result};
use crate::cli::options::FormatFlag;
use crate::cli::terminal::clean_lines;
use crate::cli::{Exit, terminal};

/// Print the sealed standard error of a failed command or plugin. This is recorded in the ledger
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger stderr web 12")]
pub struct StderrArgs {
    stack: String,
    /// A deployment's number [default: the last in which a step failed]
    deployment: Option<i64>,
    /// How long to wait for a busy stack
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    wait: u32,
    #[command(flatten)]
    format: FormatFlag,
}

impl StderrArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        let wait = Duration::from_secs(self.wait.into());
        let steps = app.reveal_stderr(&self.stack, self.deployment, wait).await?.into_iter();
        if self.format.is_json() {
            let steps = steps.map(|(address, text)| json!({"logical_id": address, "stderr": text}));
            terminal::print_json(&steps.collect::<Json>());
        } else {
            steps.for_each(|(address, text)| terminal::print(&clean_lines(&format!("{address}:\n{text}"))));
        }
        Ok(Exit::Done)
    }
}
