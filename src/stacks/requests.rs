//! Turns a project into a request, and an engine, for each of its stacks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::listed::{as_listed, listing_in};
use super::plan::{ProjectRequest, StackRequest};
use crate::engine::member::{MemberTask, ProjectMember};
use crate::engine::{ChangeRequest, Context, Engine, Listing, Purpose, RequestKind, Result};
use crate::model::state::{Head, Namespace, StackRef, Target};
use crate::model::warning::Warning;
use crate::provider::AwsAccess;
use crate::source::project::StackSettings;

/// Hands out contexts that share schemas, keys and the sandbox, and one AWS session for each way in.
struct Contexts {
    base: Arc<Context>,
    access: AwsAccess,
    signed_in: HashMap<(AwsAccess, String), Arc<Context>>,
}

impl Contexts {
    fn of(&mut self, settings: &StackSettings) -> Arc<Context> {
        let StackSettings { profile, role_arn, service_role_arn, aws_route, region, .. } = settings;
        let mut access = self.access.clone();
        (access.profile, access.role_arn) =
            (profile.clone().or(access.profile), role_arn.clone().or(access.role_arn));
        access.service_role_arn = service_role_arn.clone().or(access.service_role_arn);
        access.route = aws_route.or(access.route);
        let Context { keys, registry } = &*self.base;
        let new =
            || Arc::new(Context { keys: keys.clone(), registry: registry.sibling(Some(access.clone())) });
        // A session is for one region, and a stack that names none may be bound to any.
        match region {
            Some(region) => {
                self.signed_in.entry((access.clone(), region.clone())).or_insert_with(new).clone()
            }
            None => new(),
        }
    }
}

/// Its target, account and region.
fn place_of(stack_ref: &StackRef) -> Namespace {
    Namespace { environment: String::new(), ..stack_ref.place() }
}

impl Engine {
    pub(super) async fn base_context(&self) -> Result<Arc<Context>> {
        self.ledger().await?;
        self.context().await.map(Arc::new)
    }

    /// Also returns what the user should know of the stacks that are left out.
    pub(super) async fn stack_requests(
        &self,
        project_request: &ProjectRequest,
        base: &Arc<Context>,
    ) -> Result<(Vec<StackRequest>, Vec<Warning>)> {
        let ProjectRequest { project, destroy, prune, target, options, reset } = project_request;
        let access = self.config.providers.aws.clone();
        let mut contexts = Contexts { base: base.clone(), access, signed_in: HashMap::new() };
        let mut assign = |request: ChangeRequest, settings: StackSettings| StackRequest {
            request,
            shared: contexts.of(&settings),
            settings,
            stack_id: self.ambient.uuid(),
            depends_on: Vec::new(),
            is_pruned: false,
        };
        let mut tasks = Vec::new();
        for stack in &project.stacks {
            let request = match stack.document.clone().filter(|_| !destroy) {
                Some(document) => ChangeRequest {
                    options: options.clone(),
                    reset: reset.get(&stack.name).cloned().unwrap_or_default(),
                    ..ChangeRequest::new(&stack.name, RequestKind::Deploy { document, tags: None })
                },
                None => ChangeRequest::new(&stack.name, RequestKind::Destroy),
            };
            let region = stack.settings.region.clone().or_else(|| self.config.region.clone());
            tasks.push(StackRequest {
                depends_on: stack.depends_on.clone().into_iter().collect(),
                ..assign(
                    as_listed(request, project, stack, self.config.project.takes_over),
                    StackSettings { region, ..stack.settings.clone() },
                )
            });
        }
        let Some(ledger) = self.ledger().await? else {
            tasks.retain(|task| !task.destroys());
            return Ok((tasks, Vec::new()));
        };

        let mut unlisted = ledger.members(&project.name).await?;
        let listed: BTreeSet<&String> = project.stacks.iter().map(|stack| &stack.name).collect();
        // A project that is all rehearsal has no word on what is live.
        let is_rehearsal = |task: &StackRequest| task.request.target == Some(Target::Sandbox);
        let target =
            target.or((!tasks.is_empty() && tasks.iter().all(is_rehearsal)).then_some(Target::Sandbox));
        unlisted.retain(|Head { stack_ref, .. }| {
            project.covers(&stack_ref.stack)
                && !listed.contains(&stack_ref.stack)
                && target.is_none_or(|it| it == stack_ref.target)
        });
        // An app is often synthesised for one account at a time, and then says nothing of the others.
        if project.is_assembly && !unlisted.is_empty() {
            let named = self.places_of(&tasks).await?;
            unlisted.retain(|head| named.contains(&place_of(&head.stack_ref)));
        }
        let mut due = Vec::new();
        for task in tasks {
            if !task.destroys() || ledger.stack_id(&task.request.stack).await?.is_some() {
                due.push(task);
            }
        }
        if !prune {
            let left = |head: &Head| {
                Warning::new(
                    "not_listed",
                    format!("stack {} is no longer listed; --prune destroys it", head.stack_ref.stack),
                )
            };
            return Ok((due, unlisted.iter().map(left).collect()));
        }
        for head in unlisted {
            let Some(membership) = head.membership else { continue };
            let settings = StackSettings {
                profile: membership.profile.clone(),
                role_arn: membership.role_arn.clone(),
                region: Some(head.stack_ref.region),
                ..StackSettings::default()
            };
            let listing =
                Listing { membership, joins: false, ..listing_in(project, &head.stack_ref.stack, false) };
            let destroy = ChangeRequest::new(&head.stack_ref.stack, RequestKind::Destroy);
            let request = ChangeRequest { listing: Some(listing), ..destroy };
            due.push(StackRequest { is_pruned: true, ..assign(request, settings) });
        }
        Ok((due, Vec::new()))
    }

    /// Where these stacks are, or would be made.
    async fn places_of(&self, tasks: &[StackRequest]) -> Result<BTreeSet<Namespace>> {
        let (ledger, mut places) = (self.ledger_or_new().await?, BTreeSet::new());
        for task in tasks {
            let engine = self.for_stack(task, MemberTask::Recover);
            let found = ledger.load(&task.request.stack).await?.map(|(state, _)| state.head.stack_ref);
            let mut stack_ref = found.unwrap_or_else(|| engine.new_stack(&task.request));
            places.insert(place_of(&stack_ref));
            let may_need_aws = stack_ref.target == Target::Live && !stack_ref.is_on_aws();
            if may_need_aws && engine.bind(Purpose::Show, &mut stack_ref, &task.shared).await.is_ok() {
                places.insert(place_of(&stack_ref));
            }
        }
        Ok(places)
    }

    /// An engine for one stack, on this one's ledger.
    pub(super) fn for_stack(&self, assignment: &StackRequest, task: MemberTask) -> Self {
        let StackRequest { settings, shared, stack_id, .. } = assignment;
        let mut config = self.config.clone();
        (config.region, config.account) = (settings.region.clone(), settings.account.clone());
        let member = ProjectMember { shared: shared.clone(), stack_id: *stack_id, task };
        Self { config, member: Some(Arc::new(member)), foreign_exports: Arc::default(), ..self.clone() }
    }
}
