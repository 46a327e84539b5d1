//! `history`

use std::time::Duration;

use clap::Args;
use serde_json::Value as Json;

use super::blame::short_commit;
use crate::app::{App, DeploymentRow, EventFeed, EventRow, ResourceEdit, Result, Sink};
use crate::cli::options::FormatFlag;
use crate::cli::render::rows::{Printer, RowFormat, plain};
use crate::cli::terminal::{BOLD, clean, paint, short_time};
use crate::cli::time::parse_time;
use crate::cli::{Exit, render, terminal};

const CHUNK_BYTES: usize = 1 << 16;
const POLL: Duration = Duration::from_millis(250);
const EVENT_HEADER: [&str; 8] =
    ["TIME", "STACK", "SEQ", "KIND", "ACTOR", "LOGICAL ID", "PHYSICAL ID", "STATUS"];

/// Show the deployments or events of the ledger or a stack, or the changes to one resource
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger history web\n  stackledger history web Queue\n  \
    stackledger history --since 1h --follow")]
pub struct HistoryArgs {
    /// Without one, every stack
    stack: Option<String>,
    /// A logical id, past or present; the resource is followed through moves and replacements
    resource: Option<String>,
    /// Every event, rather than one line a deployment
    #[arg(long)]
    events: bool,
    /// From this time on
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<String>,
    /// Print the events so far, and then each one as it is committed
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    format: FormatFlag,
}

impl HistoryArgs {
    pub async fn run(self, app: &App) -> Result<Exit> {
        let stack = self.stack.as_deref();
        if let Some((stack, resource)) = stack.zip(self.resource.as_ref()).filter(|_| !self.follow) {
            let changes = app.resource_history(stack, resource).await?;
            if !self.events {
                self.print_changes(changes);
                return Ok(Exit::Done);
            }
        }
        let feed = || app.events(stack, self.resource.clone(), self.since.clone());
        match (self.follow, self.events) {
            (true, _) => self.follow(feed().await?).await?,
            (false, true) => self.print_events(feed().await?).await?,
            (false, false) => self.print_deployments(&app.deployments(stack, self.since.as_deref()).await?),
        }
        Ok(Exit::Done)
    }

    fn print_changes(&self, mut changes: Vec<ResourceEdit>) {
        changes.retain(|change| self.since.as_ref().is_none_or(|since| change.cause.recorded_at >= *since));
        if self.format.is_json() {
            terminal::print_json(&changes);
        } else {
            terminal::print(&changes.iter().map(change_text).collect::<Vec<_>>().join("\n"));
        }
    }

    fn print_deployments(&self, deployments: &[DeploymentRow]) {
        let first_column = usize::from(self.stack.is_some());
        let row = |d: &DeploymentRow| {
            let dirty = if d.git_dirty == Some(true) { "+" } else { "" };
            let cells = [
                d.stack.clone(),
                d.number.to_string(),
                short_time(&d.started_at),
                d.operation.clone(),
                d.status.clone(),
                d.actor.clone(),
                short_commit(d.git_commit.as_deref()) + dirty,
                d.message.clone().unwrap_or_default(),
            ];
            cells.into_iter().skip(first_column).collect()
        };
        if self.format.is_json() {
            terminal::print_json(&deployments);
        } else if deployments.is_empty() {
            terminal::note("No deployments.");
        } else {
            let header = ["STACK", "#", "STARTED", "OPERATION", "STATUS", "ACTOR", "COMMIT", "MESSAGE"];
            terminal::print(&terminal::table(&header[first_column..], deployments.iter().map(row)));
        }
    }

    async fn print_events(&self, mut feed: EventFeed<'_>) -> Result<()> {
        feed.refresh().await?;
        if self.format.is_json() {
            // Each on a line of its own, as the kinds differ in their fields.
            let mut separator = "[\n";
            let mut pending = String::new();
            while let Some(event) = feed.next().await?.filter(|_| !terminal::stdout_is_closed()) {
                pending += std::mem::replace(&mut separator, ",\n");
                if pending.len() > CHUNK_BYTES {
                    terminal::print(&std::mem::take(&mut pending));
                }
                pending += &format!("  {}", terminal::json_line(&render::event_json(&event)));
            }
            terminal::print(&if pending.is_empty() { "[]".to_owned() } else { pending + "\n]" });
            return Ok(());
        }
        let mut printer = Printer::new(RowFormat::Text);
        printer.columns(EVENT_HEADER.map(String::from).into());
        while let Some(event) = feed.next().await? {
            if printer.row(event_cells(event)).is_break() {
                break;
            }
        }
        printer.finish();
        Ok(())
    }

    async fn follow(&self, mut feed: EventFeed<'_>) -> Result<()> {
        loop {
            feed.refresh().await?;
            while let Some(event) = feed.next().await? {
                terminal::print(&if self.format.is_json() {
                    terminal::json_line(&render::event_json(&event))
                } else {
                    let cells = event_cells(event);
                    clean(cells.iter().map(plain).collect::<Vec<_>>().join("  ").trim_end()).into_owned()
                });
                if terminal::stdout_is_closed() {
                    return Ok(());
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn event_cells(event: EventRow) -> Vec<Json> {
    vec![
        short_time(&event.recorded_at).into(),
        event.stack.as_str().into(),
        event.seq.into(),
        event.kind.as_str().into(),
        event.actor.as_str().into(),
        event.logical_id.as_deref().into(),
        event.physical_id.as_deref().into(),
        event.ending().map(|finished| finished.status.name()).into(),
    ]
}

fn change_text(ResourceEdit { cause, properties }: &ResourceEdit) -> String {
    let part =
        |before: &str, text: Option<&str>| text.map(|text| format!("{before}{text}")).unwrap_or_default();
    let headline = format!(
        "{} {}/{}{}{}{}",
        cause.kind,
        cause.stack,
        cause.logical_id,
        part(" from ", cause.moved_from.as_deref()),
        part(" to ", cause.moved_to.as_deref()),
        part(", ", cause.reason.as_deref()),
    );
    let byline = format!(
        "{} {} by {} at {}{}{}",
        cause.operation.as_deref().unwrap_or_default(),
        cause.deployment.map(|number| format!("#{number}")).unwrap_or_default(),
        cause.actor,
        short_time(&cause.recorded_at),
        part(", commit ", cause.git_commit.as_deref().map(|commit| short_commit(Some(commit))).as_deref()),
        part(": ", cause.message.as_deref()),
    );
    let edits = properties.iter().map(|edit| match (&edit.before, &edit.after) {
        (Some(before), Some(after)) => format!("  ~ {}: {before} -> {after}", edit.path),
        (None, after) => format!("  + {}: {}", edit.path, after.as_deref().unwrap_or_default()),
        (Some(before), None) => format!("  - {}: {before}", edit.path),
    });
    let lines = [byline].into_iter().chain(edits).map(|line| format!("  {}\n", clean(&line)));
    format!("{}\n{}", paint(BOLD, &headline), lines.collect::<String>())
}
