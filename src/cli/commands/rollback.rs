//! `rollback`

use clap::Args;

use super::plan::{PlanFormat, PlanFormatFlags};
use crate::app::{App, EngineError, RequestKind, Result};
use crate::cli::Exit;
use crate::cli::changing::ChangeFlags;
use crate::cli::options::{InputFlags, ShapeFlags};
use crate::cli::time::parse_point;
use crate::model::point::Point;

/// Go back to an earlier deployment, from the ledger alone
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger rollback web\n  stackledger rollback web --to 2h --dry-run")]
pub struct RollbackArgs {
    stack: String,
    /// A deployment's number, or a time [default: the last good deployment before the newest]
    #[arg(long, value_name = "N|TIME", value_parser = parse_point)]
    to: Option<Point>,
    /// Only show what would change, and what cannot come back
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    shape: ShapeFlags,
    #[command(flatten)]
    change: ChangeFlags<PlanFormatFlags>,
}

impl RollbackArgs {
    pub async fn run(self, app: &mut App) -> Result<Exit> {
        self.change.configure(app);
        let request = self.inputs.request(&self.stack, RequestKind::Rollback(self.to), &self.shape)?;
        if self.dry_run {
            self.change.format.print(&app.plan(&request).await?);
            return Ok(Exit::Done);
        }
        match self.change.format.format {
            PlanFormat::Text | PlanFormat::Json => Ok(self.change.apply(app, request).await?.0),
            _ => Err(EngineError::refused("that format describes a plan, so it needs --dry-run")),
        }
    }
}
