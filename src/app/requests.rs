//! Makes requests from the files that a user names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::App;
use super::provenance::check_templates;
use crate::engine::{ChangeRequest, EngineError, RequestKind, Result, SavedPlan, StackProposal};
use crate::model::state::{PlanOptions, Provenance, Target};
use crate::model::template::{Document, ParameterValues, Report, SourceFile, parse_parameter_file};
use crate::source::files::{read_bounded, write_atomically};
use crate::source::project::{Given, Project, Stack};
use crate::stacks::ProjectRequest;

pub(super) fn read_text(path: &Path) -> Result<Arc<SourceFile>> {
    let bytes = read_bounded(path).map_err(EngineError::refused)?;
    Ok(SourceFile::decode(&path.to_string_lossy(), &bytes)?)
}

pub fn read_template(path: &Path) -> Result<Arc<Document>> {
    Ok(Arc::new(Document::parse(read_text(path)?)?))
}

/// The values, with the warnings about their file.
pub fn read_parameters(path: &Path) -> Result<(ParameterValues, Report)> {
    Ok(parse_parameter_file(&read_text(path)?)?)
}

/// Which project, and which of its stacks.
pub struct ProjectSelection<'a> {
    pub path: &'a Path,
    pub environment: Option<&'a str>,
    /// In place of the project's own.
    pub name: Option<&'a str>,
    pub prune: bool,
}

/// What is given for all stacks, over what the project says.
#[derive(Default)]
pub struct ProjectOverrides {
    pub destroy: bool,
    pub target: Option<Target>,
    /// By `KEY` or `STACK:KEY`.
    pub parameters: BTreeMap<String, Option<String>>,
    /// Likewise.
    pub reset: BTreeSet<String>,
    pub tags: BTreeMap<String, String>,
    pub options: PlanOptions,
}

/// The parameter that `KEY` or `STACK:KEY` names, with each stack that is meant and whose template declares it.
fn takers<'a>(stacks: &'a mut [Stack], key: &'a str) -> Result<(&'a str, Vec<&'a mut Stack>)> {
    let (meant, name) = key.rsplit_once(':').map_or((None, key), |(stack, name)| (Some(stack), name));
    let is_meant = |stack: &Stack| {
        meant.is_none_or(|meant| stack.name == meant || stack.name.ends_with(&format!(":{meant}")))
    };
    let takers: Vec<_> = stacks.iter_mut().filter(|stack| is_meant(stack) && stack.declares(name)).collect();
    if takers.is_empty() {
        let which = meant.map(|stack| format!(" named {stack}")).unwrap_or_default();
        return Err(EngineError::refused(format!("no stack{which} has a parameter `{name}`")));
    }
    Ok((name, takers))
}

/// A command may rehearse a live stack, but not make a rehearsal real.
pub(super) fn check_target(asked: Option<Target>, stack: &Stack) -> Result<()> {
    if (asked, stack.settings.target) == (Some(Target::Live), Some(Target::Sandbox)) {
        let name = &stack.name;
        return Err(EngineError::refused(format!(
            "the project puts {name} in the sandbox, and --target says live; leave that flag or that stack out"
        )));
    }
    Ok(())
}

impl ProjectSelection<'_> {
    pub fn request(&self, overrides: ProjectOverrides) -> Result<ProjectRequest> {
        let ProjectOverrides { destroy, target, parameters, reset, tags, options } = overrides;
        if !(options.moves.is_empty() && options.exclude.is_empty() && options.delete_first.is_empty()) {
            return Err(EngineError::refused(
                "--move, --exclude and --delete-before-replace name a resource of one stack, so they do not go with --all",
            ));
        }
        let mut project = Project::read(self.path, self.environment, self.name)?;
        project.narrow(self.prune)?;
        if !destroy {
            project.read_templates()?;
        }
        // One that names its stack wins.
        let (particular, general): (Vec<_>, Vec<_>) =
            parameters.into_iter().partition(|(key, _)| key.contains(':'));
        for (key, value) in general.into_iter().chain(particular) {
            let given = Given { value, is_override: true, ..Given::default() };
            let (name, stacks) = takers(&mut project.stacks, &key)?;
            stacks
                .into_iter()
                .for_each(|it| _ = it.settings.parameters.insert(name.to_owned(), given.clone()));
        }
        let mut resets: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for key in &reset {
            let (name, stacks) = takers(&mut project.stacks, key)?;
            stacks
                .into_iter()
                .for_each(|it| _ = resets.entry(it.name.clone()).or_default().insert(name.to_owned()));
        }
        for stack in &mut project.stacks {
            check_target(target, stack)?;
            stack.settings.target = target.or(stack.settings.target);
            stack.settings.tags.extend(tags.clone());
        }
        Ok(ProjectRequest { project, destroy, prune: self.prune, target, options, reset: resets })
    }
}

impl App {
    /// The request that imports the CloudFormation stack `name`.
    pub async fn takeover_request(
        &self,
        stack: (&str, Option<Target>),
        name: &str,
        parameters: BTreeMap<String, Option<String>>,
        options: PlanOptions,
    ) -> Result<ChangeRequest> {
        self.engine_for_stack(stack.0)?.takeover(stack, name, parameters, options).await
    }

    async fn ledger_id(&self) -> Result<Option<String>> {
        match self.engine.ledger().await? {
            Some(ledger) => Ok(Some(ledger.id().await?)),
            None => Ok(None),
        }
    }

    /// A slip of the hand must not overwrite a template or a ledger, so only an earlier plan is replaced.
    pub async fn save_plan(
        &self,
        proposal: &mut StackProposal,
        mut from: Provenance,
        path: &Path,
    ) -> Result<()> {
        check_templates(&mut from, None, [&proposal.plan]);
        let refused = |why: &dyn std::fmt::Display| {
            EngineError::refused(format!("cannot write {}: {why}", path.display()))
        };
        let is_plan = || read_text(path).is_ok_and(|file| SavedPlan::is_like(&file));
        if path.metadata().is_ok_and(|found| !found.is_file() || (found.len() > 0 && !is_plan())) {
            return Err(refused(&"it exists, and is not a plan file"));
        }
        let (ledger, keys) = (self.ledger_id().await?, self.engine.context().await?.keys);
        let mut saved = SavedPlan::new(&proposal.plan, proposal.base.clone(), ledger, from, &keys)?;
        (saved.listing, saved.protects) = (proposal.listing.clone(), proposal.protects);
        // Saving a secret may have made the first key.
        proposal.key = saved.vouch_for(&proposal.plan, &keys)?;
        write_atomically(path, &saved.to_text()?).map_err(|error| refused(&error.kind()))
    }

    /// The request that carries out a saved plan, unless that was made for another ledger.
    pub async fn saved_request(&self, path: &Path) -> Result<ChangeRequest> {
        let saved = match read_text(path) {
            Err(EngineError::Faults(_)) => return Err(SavedPlan::foreign(&path.to_string_lossy())),
            file => SavedPlan::parse(&*file?)?,
        };
        let (ours, location) = (self.ledger_id().await?, &self.config().ledger);
        if let Some(theirs) = saved.ledger.as_ref().filter(|theirs| Some(*theirs) != ours.as_ref()) {
            let here = ours.map_or_else(|| "does not exist".to_owned(), |id| format!("is {id}"));
            return Err(EngineError::refused(format!(
                "the plan was made for another ledger ({theirs}), and {location} {here}; name that one with --ledger"
            )));
        }
        let (stack, target, options) =
            (saved.stack_ref.stack.clone(), Some(saved.stack_ref.target), saved.options.clone());
        Ok(ChangeRequest {
            target,
            options,
            listing: saved.listing.clone(),
            protect: saved.protects,
            ..ChangeRequest::new(stack, RequestKind::Saved(Arc::new(saved)))
        })
    }
}
