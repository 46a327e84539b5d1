//! Has a command for one stack obey the project that lists that stack.

use std::path::Path;

use super::App;
use super::proposal::Change;
use super::requests::check_target;
use crate::engine::{ChangeRequest, Engine, EngineError, RequestKind, Result};
use crate::model::template::Diagnostic;
use crate::source::project::Project;
use crate::stacks::as_listed;

impl App {
    /// The project, with that stack alone.
    fn project_of(&self, stack: &str, template: Option<&Path>) -> Result<Option<Project>> {
        let choice = &self.config().project;
        let found = if choice.is_ignored {
            Ok(None)
        } else {
            Project::listing(stack, template, choice.name.as_deref())
        };
        let found = found.map_err(|mut report| {
            let fault =
                Diagnostic::general(format!("this project may say where and how stack {stack} is deployed"));
            report.diagnostics.push(fault.with_help("fix it, or pass --no-project to do without it"));
            report
        })?;
        if found.is_none() && (choice.name.is_some() || choice.takes_over) {
            return Err(EngineError::refused(format!(
                "--project and --take-over are for a stack that a project lists, and none here lists {stack}"
            )));
        }
        Ok(found)
    }

    /// Credentials that the command names win, as a plan may be made with a role that only reads.
    fn engine_in(&self, project: Option<&Project>) -> Result<Engine> {
        let mut engine = self.engine.clone();
        let Some((project, stack)) = project.and_then(|it| Some((it, it.stacks.first()?))) else {
            return Ok(engine);
        };
        let (config, settings) = (&mut engine.config, stack.settings.clone());
        if let Some((asked, listed)) = config.region.as_ref().zip(settings.region.as_ref())
            && asked != listed
        {
            return Err(EngineError::refused(format!(
                "{} puts {} in {listed}, not {asked}; leave --region out, or pass --no-project",
                project.file.name, stack.name
            )));
        }
        let access = &mut config.providers.aws;
        access.profile = access.profile.take().or(settings.profile);
        access.role_arn = access.role_arn.take().or(settings.role_arn);
        access.service_role_arn = access.service_role_arn.take().or(settings.service_role_arn);
        access.route = access.route.or(settings.aws_route);
        config.region = config.region.take().or(settings.region);
        config.account = settings.account;
        Ok(engine)
    }

    /// An engine with the stack's account, region and credentials.
    pub(super) fn engine_for_stack(&self, stack: &str) -> Result<Engine> {
        self.engine_in(self.project_of(stack, None)?.as_ref())
    }

    /// The same, and the request with the project's target, parameters and tags.
    pub(super) fn listed_request(&self, request: &ChangeRequest) -> Result<(Engine, ChangeRequest)> {
        let document = match &request.kind {
            RequestKind::Deploy { document, .. } => Some(document),
            _ => None,
        };
        let found = self.project_of(&request.stack, document.map(|it| Path::new(&it.file.name)))?;
        let Some(mut project) = found else { return Ok((self.engine.clone(), request.clone())) };
        if let Some(document) = document.filter(|_| request.takeover.is_none()) {
            project.stacks.iter_mut().for_each(|stack| stack.document = Some(document.clone()));
            project.read_templates()?;
        }
        let mut request = request.clone();
        for stack in &project.stacks {
            check_target(request.target, stack)?;
            request = as_listed(request, &project, stack);
        }
        // An assembly with no name goes by its path, and the next checkout could no longer deploy the stack.
        let choice = &self.config().project;
        let is_nameless = project.is_assembly && choice.name.is_none() && !choice.takes_over;
        request.listing.iter_mut().for_each(|listing| listing.joins &= !is_nameless);
        Ok((self.engine_in(Some(&project))?, request))
    }

    /// The engine for a change and, if its project has added to it, the change.
    pub(super) fn listed_change(&self, change: &Change) -> Result<(Engine, Option<Change>)> {
        match change {
            Change::Stack(request) => {
                self.listed_request(request).map(|(engine, request)| (engine, Some(Change::Stack(request))))
            }
            Change::Project(_) => Ok((self.engine.clone(), None)),
            Change::Move(request) => Ok((self.engine_for_stack(&request.source)?, None)),
            Change::Resume(stack) | Change::AcceptDrift(stack) | Change::Discard { stack, .. } => {
                Ok((self.engine_for_stack(stack)?, None))
            }
        }
    }
}
