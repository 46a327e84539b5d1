//! What every command that changes a stack shares: its flags, signals, progress and last word.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::{Args, ValueEnum};
use tokio::signal::unix::{SignalKind, signal};

use super::options::{FormatFlag, JsonChoice, StagingFlags};
use super::progress::ProgressView;
use super::review::Prompt;
use super::{Exit, render, review};
use crate::engine::{
    ApplyOptions, CONCURRENCY, ChangeRequest, DeploymentOutcome, Engine, RequestKind, Result,
};
use crate::model::state::{OnFailure, PlanOptions, Provenance, Status};

const EXIT_ON_SECOND_SIGNAL: i32 = 130;
const STOPPING: &str =
    "\nStopping: no new step starts, and any that are running finish. Interrupt again to exit at once.";

#[derive(Clone, Copy, ValueEnum)]
enum OnFailureName {
    Rollback,
    Stop,
}

#[derive(Args)]
pub struct ChangeFlags<F: JsonChoice = FormatFlag> {
    /// Do not ask; needed without a terminal
    #[arg(short, long)]
    yes: bool,
    /// Why, for the record
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
    /// How many provider calls may be under way at once
    #[arg(long, value_name = "N", default_value_t = CONCURRENCY as u32, value_parser = clap::value_parser!(u32).range(1..))]
    concurrency: u32,
    /// How long to wait for a busy stack
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    wait: u32,
    /// What follows a failed step
    #[arg(long, value_enum, default_value = "rollback", ignore_case = true)]
    on_failure: OnFailureName,
    /// With --yes: allow deleting or replacing a resource that holds data
    #[arg(long)]
    allow_data_loss: bool,
    /// Who approved this, for the record
    #[arg(long, value_name = "NAME")]
    approver: Option<String>,
    /// The ticket that asks for this, for the record
    #[arg(long, value_name = "TEXT")]
    ticket: Option<String>,
    #[command(flatten)]
    pub staging: StagingFlags,
    #[command(flatten)]
    pub format: F,
}

/// A changing command under way.
pub struct Changing {
    pub apply_options: ApplyOptions,
    pub prompt: Prompt,
    pub progress: Arc<ProgressView>,
    is_repeatable: bool,
}

impl<F: JsonChoice> ChangeFlags<F> {
    fn overrides(&self, options: &PlanOptions) -> Vec<String> {
        let switches = [
            ("--allow-data-loss", self.allow_data_loss),
            ("--skip-signals", options.skip_signals),
            ("--allow-unknown-properties", options.allow_unknown_properties),
        ];
        (switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned()))
            .chain(options.delete_first.iter().map(|address| format!("--delete-before-replace={address}")))
            .chain(options.exclude.iter().map(|address| format!("--exclude={address}")))
            .collect()
    }

    /// For flags that mean the same as `--yes` and `--on-failure stop`.
    pub fn imply(&mut self, yes: bool, stop: bool) {
        self.yes |= yes;
        if stop {
            self.on_failure = OnFailureName::Stop;
        }
    }

    /// Connects the engine to the terminal and to signals.
    pub fn begin(&self, engine: &mut Engine, options: &PlanOptions) -> Changing {
        self.begin_from(engine, options, None)
    }

    /// The same, recording the commit of the repository that holds a template.
    pub fn begin_from(
        &self,
        engine: &mut Engine,
        options: &PlanOptions,
        template: Option<&Path>,
    ) -> Changing {
        self.staging.configure(engine);
        let progress = Arc::new(ProgressView::new(self.format.wants_json()));
        let observer = progress.clone();
        engine.observer = Arc::new(move |events| observer.committed(events));
        listen_for_signals(engine.interrupt.clone(), progress.clone());
        let provenance = Provenance {
            message: self.message.clone(),
            approver: self.approver.clone(),
            ticket: self.ticket.clone(),
            overrides: self.overrides(options),
            ..super::provenance::gather(template)
        };
        let on_failure = match self.on_failure {
            OnFailureName::Rollback => OnFailure::Rollback,
            OnFailureName::Stop => OnFailure::Stop,
        };
        Changing {
            apply_options: ApplyOptions {
                concurrency: self.concurrency as usize,
                wait: Duration::from_secs(self.wait.into()),
                on_failure,
                provenance,
            },
            prompt: Prompt {
                yes: self.yes,
                allow_data_loss: self.allow_data_loss,
                stdout_is_taken: self.format.wants_json(),
                interrupt: engine.interrupt.clone(),
            },
            progress,
            is_repeatable: false,
        }
    }

    /// Runs a deploy, a rollback or a destroy.
    pub async fn apply(&self, engine: &mut Engine, request: &ChangeRequest) -> Result<Exit> {
        Ok(self.apply_one(engine, request).await?.0)
    }

    /// The same, also saying whether there was anything to do.
    pub async fn apply_one(&self, engine: &mut Engine, request: &ChangeRequest) -> Result<(Exit, bool)> {
        let template = match &request.kind {
            RequestKind::Deploy { document, .. } => Some(Path::new(&document.file.name)),
            _ => None,
        };
        let mut changing = self.begin_from(engine, &request.options, template);
        if let RequestKind::Saved(saved) = &request.kind {
            let provenance = &mut changing.apply_options.provenance;
            (provenance.git_commit, provenance.git_dirty) = saved.git.clone();
        }
        changing.is_repeatable = !matches!(request.kind, RequestKind::Saved(_));
        changing.prompt.allow_data_loss |= matches!(request.kind, RequestKind::Destroy);
        let conclusion = engine.change(request, &changing.apply_options, &changing.prompt).await;
        let has_run = conclusion.as_ref().is_ok_and(|it| it.deployment.is_some());
        Ok((changing.end(conclusion)?, has_run))
    }
}

impl Changing {
    pub fn end(&self, conclusion: Result<DeploymentOutcome>) -> Result<Exit> {
        self.progress.finish();
        let conclusion = conclusion?;
        render::conclusion(&conclusion, self.prompt.stdout_is_taken, self.is_repeatable);
        Ok(if conclusion.status == Status::Succeeded { Exit::Done } else { Exit::Failed })
    }
}

fn listen_for_signals(interrupt: Arc<AtomicBool>, progress: Arc<ProgressView>) {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let Ok(mut signals) = signal(kind) else { continue };
        let (interrupt, progress) = (interrupt.clone(), progress.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                let (is_second, progress) = (interrupt.swap(true, Ordering::Relaxed), progress.clone());
                // Printing may block, and this task shares its thread with the heartbeat.
                tokio::task::spawn_blocking(move || {
                    if is_second {
                        progress.finish();
                        std::process::exit(EXIT_ON_SECOND_SIGNAL);
                    }
                    if !review::is_asking() {
                        progress.note(STOPPING);
                    }
                });
            }
        });
    }
}
