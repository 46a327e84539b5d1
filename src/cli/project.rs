//! What `plan`, `deploy`, `destroy` and `graph` share under `--all`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::changing::ChangeFlags;
use super::errors::{report, report_in};
use super::{Exit, exit_for, render, terminal};
use crate::app::{
    App, Change, EngineError, ProjectOverrides, ProjectRequest, ProjectSelection, Result, StackOutcome,
    check_name,
};

#[derive(Args)]
#[command(next_help_heading = "A whole project")]
pub struct ProjectFlags {
    /// Every stack of a stackledger.yaml or a CDK cloud assembly [default: the one in this folder]
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = ".")]
    pub all: Option<PathBuf>,
    /// Only this environment's stacks; a cloud assembly is deployed under this name
    #[arg(long, value_name = "ENV", requires = "all", value_parser = environment)]
    env: Option<String>,
    /// Destroy the stacks that this project deployed and no longer lists
    #[arg(long, requires = "all")]
    prune: bool,
}

fn environment(name: &str) -> Result<String, &'static str> {
    let name = name.trim().trim_end_matches(':');
    check_name(&format!("{name}:name"))
        .map(|()| name.to_owned())
        .or(Err("use letters, digits, `-`, `_` and `.`"))
}

impl ProjectFlags {
    /// None without `--all`.
    pub fn project_request(
        &self,
        app: &App,
        overrides: impl FnOnce() -> Result<ProjectOverrides>,
    ) -> Result<Option<ProjectRequest>> {
        let Some(path) = &self.all else { return Ok(None) };
        if app.config().project.is_ignored {
            return Err(EngineError::refused("--no-project is for one stack, so it does not go with --all"));
        }
        let (environment, name) = (self.env.as_deref(), app.config().project.name.as_deref());
        ProjectSelection { path, environment, name, prune: self.prune }.request(overrides()?).map(Some)
    }
}

impl ChangeFlags {
    /// Deploys or destroys a project. Also says whether any stack had something to do.
    pub async fn apply_all(&self, app: &mut App, project_request: ProjectRequest) -> Result<(Exit, bool)> {
        let file = PathBuf::from(&project_request.project.file.name);
        let mut changing = self.begin(app, Some(&file));
        let (progress, stdout_is_taken) = (changing.progress.clone(), changing.prompt.stdout_is_taken);
        progress.name_stacks();
        changing.options.stack_ended = Arc::new(move |stack, outcome| {
            progress.beside(|| match outcome {
                StackOutcome::Ran(outcome) => render::outcome_among_others(outcome, stdout_is_taken),
                StackOutcome::Stopped(error) => report_in(stack, error),
                _ => {}
            });
        });
        let outcomes = changing.run(app, &Change::Project(project_request)).await?.stacks;
        let summary = render::project::outcomes(&outcomes);
        if stdout_is_taken {
            terminal::note(&summary)
        } else {
            terminal::print(&summary)
        }

        let has_run = outcomes
            .iter()
            .any(|(_, outcome)| matches!(outcome, StackOutcome::Ran(it) if it.deployment.is_some()));
        let exit = match outcomes.iter().map(|(_, outcome)| outcome).find(|outcome| !outcome.is_success()) {
            None => return Ok((Exit::Done, has_run)),
            Some(StackOutcome::Stopped(error)) if !has_run => exit_for(error),
            Some(_) => Exit::Failed,
        };
        report(&EngineError::Failed(
            "not every stack reached its goal; the same command, run again, does the rest".into(),
        ));
        Ok((exit, has_run))
    }
}
