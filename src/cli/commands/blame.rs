//! `blame`

use clap::Args;

use crate::cli::options::FormatFlag;
use crate::cli::terminal::short_time;
use crate::cli::{Exit, terminal};
use crate::engine::{Engine, EngineError, Result};
use crate::ledger::audit;
use crate::ledger::audit::PropertyOrigin;
use crate::model::template::did_you_mean;

/// Show which deployment last set each property of a resource
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger blame web Queue")]
pub struct BlameArgs {
    stack: String,
    /// A logical id
    resource: String,
    #[command(flatten)]
    format: FormatFlag,
}

/// The refusal for a logical id that a stack does not have.
pub async fn no_resource(engine: &Engine, stack: &str, resource: &str) -> EngineError {
    let state = engine.state_at(stack, None).await.unwrap_or_default();
    let help = did_you_mean(resource, state.objects.live().map(|record| &record.address));
    let help = help.map(|help| format!("; {help}")).unwrap_or_default();
    EngineError::refused(format!("stack {stack} has no resource {resource}{help}"))
}

pub fn short_commit(commit: Option<&str>) -> String {
    commit.unwrap_or_default().chars().take(10).collect()
}

impl BlameArgs {
    pub async fn run(self, engine: &Engine) -> Result<Exit> {
        let (ledger, id) = engine.find_stack(&self.stack).await?;
        let Some(origins) = audit::blame(ledger, &id, &self.resource).await? else {
            return Err(no_resource(engine, &self.stack, &self.resource).await);
        };
        let row = |PropertyOrigin { path, value, cause, .. }: &PropertyOrigin| {
            let number = cause.deployment.map(|number| number.to_string()).unwrap_or_default();
            vec![
                path.clone(),
                if cause.stack == self.stack { number } else { format!("{} {number}", cause.stack) },
                short_time(&cause.recorded_at),
                cause.actor.clone(),
                short_commit(cause.git_commit.as_deref()),
                value.clone(),
            ]
        };
        if self.format.is_json() {
            terminal::print_json(&origins);
        } else {
            let header = ["PROPERTY", "#", "TIME", "ACTOR", "COMMIT", "VALUE"];
            terminal::print(&terminal::table(&header, origins.iter().map(row)));
        }
        Ok(Exit::Done)
    }
}
