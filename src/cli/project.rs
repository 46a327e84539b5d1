//! What `plan`, `deploy`, `destroy` and `graph` share under `--all`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;

use super::changing::ChangeFlags;
use super::{Exit, exit_for, render, report, terminal};
use crate::engine::{Engine, EngineError, Result};
use crate::model::state::{PlanOptions, Target};
use crate::source::project::{Given, Project, Stack, check_name};
use crate::stacks::{ProjectRequest, StackOutcome};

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
    /// The name by which --prune knows the project [default: the file's; for an assembly, its path]
    #[arg(long, value_name = "NAME", requires = "all", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    project: Option<String>,
}

fn environment(name: &str) -> Result<String, &'static str> {
    let name = name.trim().trim_end_matches(':');
    check_name(&format!("{name}:name"))
        .map(|()| name.to_owned())
        .or(Err("use letters, digits, `-`, `_` and `.`"))
}

/// What the command line says for all stacks.
#[derive(Default)]
pub struct Overrides {
    pub destroy: bool,
    pub target: Option<Target>,
    /// By `KEY` or `STACK:KEY`.
    pub parameters: BTreeMap<String, Option<String>>,
    pub tags: BTreeMap<String, String>,
    pub options: PlanOptions,
}

/// Gives a parameter to each stack that is meant and whose template declares it.
fn pass(stacks: &mut [Stack], key: &str, value: Option<String>) -> Result<()> {
    let (meant, name) = key.rsplit_once(':').map_or((None, key), |(stack, name)| (Some(stack), name));
    let is_meant = |stack: &Stack| {
        meant.is_none_or(|meant| stack.name == meant || stack.name.ends_with(&format!(":{meant}")))
    };
    let mut takers = stacks.iter_mut().filter(|stack| is_meant(stack) && stack.declares(name)).peekable();
    if takers.peek().is_none() {
        let which = meant.map(|stack| format!(" named {stack}")).unwrap_or_default();
        return Err(EngineError::refused(format!("no stack{which} has a parameter `{name}`")));
    }
    let given = Given { value, ..Given::default() };
    takers.for_each(|stack| _ = stack.settings.parameters.insert(name.to_owned(), given.clone()));
    Ok(())
}

impl ProjectFlags {
    /// None without `--all`.
    pub fn project_request(
        &self,
        overrides: impl FnOnce() -> Result<Overrides>,
    ) -> Result<Option<ProjectRequest>> {
        let Some(path) = &self.all else { return Ok(None) };
        let Overrides { destroy, target, parameters, tags, options } = overrides()?;
        if !(options.moves.is_empty() && options.exclude.is_empty() && options.delete_first.is_empty()) {
            return Err(EngineError::refused(
                "--move, --exclude and --delete-before-replace name a resource of one stack, so they do not go with --all",
            ));
        }
        let mut project = Project::read(path, self.env.as_deref(), self.project.as_deref())?;
        terminal::note(&project.report(project.warnings.clone()).render());
        project.narrow(self.prune)?;
        if !destroy {
            project.read_templates()?;
        }
        // One that names its stack wins.
        let (particular, general): (Vec<_>, Vec<_>) =
            parameters.into_iter().partition(|(key, _)| key.contains(':'));
        general
            .into_iter()
            .chain(particular)
            .try_for_each(|(key, value)| pass(&mut project.stacks, &key, value))?;
        for Stack { name, settings, .. } in &mut project.stacks {
            if (target, settings.target) == (Some(Target::Live), Some(Target::Sandbox)) {
                return Err(EngineError::refused(format!(
                    "the project puts {name} in the sandbox, and --target says live; choose stacks with --env"
                )));
            }
            settings.target = target.or(settings.target);
            settings.tags.extend(tags.clone());
        }
        Ok(Some(ProjectRequest { project, destroy, prune: self.prune, target, options }))
    }
}

impl ChangeFlags {
    /// Deploys or destroys a project. Also says whether any stack had something to do.
    pub async fn apply_all(
        &self,
        engine: &mut Engine,
        project_request: &ProjectRequest,
    ) -> Result<(Exit, bool)> {
        let file = PathBuf::from(&project_request.project.file.name);
        let mut changing = self.begin_from(engine, &project_request.options, Some(&file));
        changing.prompt.allow_data_loss |= project_request.destroy;
        let (progress, stdout_is_taken) = (&changing.progress, changing.prompt.stdout_is_taken);
        progress.name_stacks();
        let tell = |stack: &str, fate: &StackOutcome| {
            progress.beside(|| match fate {
                StackOutcome::Ran(conclusion) => render::conclusion_among_others(conclusion, stdout_is_taken),
                StackOutcome::Stopped(error) => super::report_in(stack, error),
                _ => {}
            });
        };
        let fates =
            engine.change_project(project_request, &changing.apply_options, &changing.prompt, &tell).await;
        progress.finish();
        let fates = fates?;
        let summary = render::project::fates(&fates);
        if stdout_is_taken {
            terminal::note(&summary)
        } else {
            terminal::print(&summary)
        }

        let has_run =
            fates.iter().any(|(_, fate)| matches!(fate, StackOutcome::Ran(it) if it.deployment.is_some()));
        let exit = match fates.iter().map(|(_, fate)| fate).find(|fate| !fate.is_success()) {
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
