//! `sql`

use clap::Args;

use super::open_reader;
use crate::app::{App, Result};
use crate::cli::Exit;
use crate::cli::render::rows::{Printer, RowFormat};

/// Run one read-only SQL query on the ledger
#[derive(Args)]
#[command(after_help = "Views: audit_deployments, audit_changes, audit_property_changes, audit_failures, \
    audit_drift, audit_actions, current_resources, resource_versions, current_outputs, \
    current_imports\n\n\
    Example:\n  stackledger sql \"SELECT stack, actor, started_at FROM audit_deployments\" --format csv")]
pub struct SqlArgs {
    #[arg(allow_hyphen_values = true)]
    query: String,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: RowFormat,
}

impl SqlArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        let reader = open_reader(app).await?;
        let mut printer = Printer::new(self.format);
        // `"$(cat query.sql)"` brings a file's byte order mark with it.
        reader.query(self.query.trim_start_matches('\u{feff}'), &mut printer).await?;
        printer.finish();
        Ok(Exit::Done)
    }
}
