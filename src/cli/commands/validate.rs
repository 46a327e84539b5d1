//! `validate`

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::app::{App, EngineError, Result};
use crate::cli::options::{FormatFlag, InputFlags};
use crate::cli::terminal::{clean, plural};
use crate::cli::{Exit, terminal};
use crate::model::state::{PlanOptions, Staging};
use crate::model::template::{Report, Severity};

/// Check a template offline, and report all its faults at once
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger validate template.yaml --strict --target live")]
pub struct ValidateArgs {
    /// A CloudFormation template, in YAML or JSON
    template: PathBuf,
    /// Treat warnings as errors
    #[arg(long)]
    strict: bool,
    /// Only warn of properties that the schema does not know
    #[arg(long)]
    allow_unknown_properties: bool,
    /// With --target live: the S3 bucket that a deployment would be given
    #[arg(long, value_name = "BUCKET")]
    s3_bucket: Option<String>,
    /// With --target live: as for a deployment that does not wait for signals
    #[arg(long)]
    skip_signals: bool,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    format: FormatFlag,
}

impl ValidateArgs {
    pub async fn run(self, app: &mut App) -> Result<Exit> {
        app.stage_in(Staging { bucket: self.s3_bucket.clone(), ..Staging::default() });
        let options = PlanOptions {
            allow_unknown_properties: self.allow_unknown_properties,
            skip_signals: self.skip_signals,
            ..PlanOptions::default()
        };
        let planned = async {
            app.validate(&self.template, &self.inputs.parameters()?, &options, self.inputs.target()).await
        };
        let (resources, mut report) = match planned.await {
            Ok(plan) => (plan.changes.resources.len(), plan.warnings),
            Err(EngineError::Faults(report)) => (0, Some(report)),
            Err(other) => return Err(other),
        };
        for diagnostic in report.iter_mut().flat_map(|report| &mut report.diagnostics).filter(|_| self.strict)
        {
            diagnostic.severity = Severity::Error;
        }
        let valid = !report.as_ref().is_some_and(Report::has_errors);
        if self.format.is_json() {
            terminal::print_json(
                &json!({"valid": valid, "diagnostics": report.map_or(json!([]), |report| report.to_json())}),
            );
        } else {
            report.inspect(|report| terminal::note(&report.render()));
            if valid {
                terminal::print(&format!(
                    "{} is valid: {}",
                    clean(&self.template.to_string_lossy()),
                    plural(resources, "resource")
                ));
            }
        }
        Ok(if valid { Exit::Done } else { Exit::Refused })
    }
}
