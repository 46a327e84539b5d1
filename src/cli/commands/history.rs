//! `history`

use clap::Args;

use crate::cli::options::FormatFlag;
use crate::cli::terminal::{self, short_time};
use crate::cli::{Exit, render};
use crate::engine::{Engine, Result};
use crate::ledger::{DeploymentRow, EventRow};
use crate::state::cells;

/// Show a stack's deployments, or its events
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger history web --events")]
pub struct History {
    stack: String,
    /// Every event, rather than one line a deployment
    #[arg(long)]
    events: bool,
    #[command(flatten)]
    format: FormatFlag,
}

impl History {
    pub async fn run(self, engine: &Engine) -> Result<Exit> {
        let (ledger, id) = engine.find_stack(&self.stack).await?;
        if !self.events {
            let deployments =
                ledger.deployments("WHERE d.stack_id = $1 ORDER BY d.number", cells![id]).await?;
            let row = |d: &DeploymentRow| {
                let message = d.message.clone().unwrap_or_default();
                vec![
                    d.number.to_string(),
                    short_time(&d.started_at),
                    d.operation.clone(),
                    d.status.clone(),
                    d.actor.clone(),
                    message,
                ]
            };
            if self.format.is_json() {
                terminal::print_json(&deployments);
            } else {
                terminal::print(&terminal::table(
                    &["#", "STARTED", "OPERATION", "STATUS", "ACTOR", "MESSAGE"],
                    deployments.iter().map(row),
                ));
            }
            return Ok(Exit::Done);
        }
        let mut events: Vec<EventRow> = Vec::new();
        while let page @ [_, ..] =
            ledger.events_after(&id, events.last().map_or(0, |last| last.seq)).await?.as_slice()
        {
            events.extend_from_slice(page);
        }
        let row = |e: &EventRow| {
            let ids = [&e.logical_id, &e.physical_id].map(|id| id.clone().unwrap_or_default());
            [e.seq.to_string(), short_time(&e.recorded_at), e.kind.clone()].into_iter().chain(ids).collect()
        };
        if self.format.is_json() {
            terminal::print_json(&events.iter().map(render::event_json).collect::<Vec<_>>());
        } else {
            terminal::print(&terminal::table(
                &["SEQ", "TIME", "KIND", "LOGICAL ID", "PHYSICAL ID"],
                events.iter().map(row),
            ));
        }
        Ok(Exit::Done)
    }
}
