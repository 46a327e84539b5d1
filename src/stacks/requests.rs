//! Turns a project into a request, and an engine, for each of its stacks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::plan::{ProjectRequest, StackRequest};
use crate::engine::member::{MemberTask, ProjectMember};
use crate::engine::{ChangeRequest, Context, Engine, RequestKind, Result};
use crate::model::state::{Head, Membership};
use crate::model::warning::Warning;
use crate::provider::AwsAccess;
use crate::source::project::StackSettings;

/// Hands out contexts that share schemas, keys and the sandbox, and one AWS session for each way in.
struct Contexts {
    base: Arc<Context>,
    access: AwsAccess,
    signed_in: HashMap<[Option<String>; 3], Arc<Context>>,
}

impl Contexts {
    fn of(&mut self, StackSettings { profile, role_arn, region, .. }: &StackSettings) -> Arc<Context> {
        let mut access = self.access.clone();
        (access.profile, access.role_arn) =
            (profile.clone().or(access.profile), role_arn.clone().or(access.role_arn));
        let Context { keys, registry } = &*self.base;
        let new = || Arc::new(Context { keys: keys.clone(), registry: registry.sibling(Some(access)) });
        // A session is for one region, and a stack that names none may be bound to any.
        match region {
            Some(_) => self
                .signed_in
                .entry([profile, role_arn, region].map(Clone::clone))
                .or_insert_with(new)
                .clone(),
            None => new(),
        }
    }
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
        let ProjectRequest { project, destroy, prune, target, options } = project_request;
        let access = self.config.providers.aws.clone();
        let mut contexts = Contexts { base: base.clone(), access, signed_in: HashMap::new() };
        let mut assign = |stack: &str, kind: RequestKind, settings: StackSettings| {
            let (mut options, mut parameters) = (options.clone(), settings.parameters.clone());
            if matches!(kind, RequestKind::Destroy) {
                (options, parameters) = Default::default();
            }
            let parameters = parameters.into_iter().map(|(name, given)| (name, given.value)).collect();
            StackRequest {
                request: ChangeRequest {
                    stack: stack.to_owned(),
                    target: settings.target,
                    kind,
                    parameters,
                    options,
                    takeover: None,
                    protect: settings.protect && !destroy,
                },
                shared: contexts.of(&settings),
                settings,
                stack_id: self.ambient.uuid(),
                membership: None,
                depends_on: Vec::new(),
                is_pruned: false,
            }
        };
        let (ledger, mut tasks) = (self.ledger().await?, Vec::new());
        for stack in &project.stacks {
            let own = &stack.settings;
            let kind = match (&stack.document, ledger) {
                (Some(document), _) if !destroy => {
                    RequestKind::Deploy { document: document.clone(), tags: Some(own.tags.clone()) }
                }
                (_, Some(ledger)) if *destroy && ledger.stack_id(&stack.name).await?.is_some() => {
                    RequestKind::Destroy
                }
                _ => continue,
            };
            let membership = Membership {
                project: project.name.clone(),
                depends_on: stack.depends_on.keys().cloned().collect(),
                profile: own.profile.clone(),
                role_arn: own.role_arn.clone(),
            };
            let region = own.region.clone().or_else(|| self.config.region.clone());
            tasks.push(StackRequest {
                membership: (!destroy).then_some(membership),
                depends_on: stack.depends_on.clone().into_iter().collect(),
                ..assign(&stack.name, kind, StackSettings { region, ..own.clone() })
            });
        }

        let mut unlisted = match ledger {
            Some(ledger) => ledger.members(&project.name).await?,
            None => Vec::new(),
        };
        let listed: BTreeSet<&String> = project.stacks.iter().map(|stack| &stack.name).collect();
        unlisted.retain(|head| {
            let stack_ref = &head.stack_ref;
            project.covers(&stack_ref.stack)
                && !listed.contains(&stack_ref.stack)
                && target.is_none_or(|it| it == stack_ref.target)
        });
        if !prune {
            let left = |head: &Head| {
                Warning::new(
                    "not_listed",
                    format!("stack {} is no longer listed; --prune destroys it", head.stack_ref.stack),
                )
            };
            return Ok((tasks, unlisted.iter().map(left).collect()));
        }
        for head in unlisted {
            let (profile, role_arn) = head.membership.map(|it| (it.profile, it.role_arn)).unwrap_or_default();
            let settings = StackSettings {
                profile,
                role_arn,
                region: Some(head.stack_ref.region),
                ..StackSettings::default()
            };
            tasks.push(StackRequest {
                is_pruned: true,
                ..assign(&head.stack_ref.stack, RequestKind::Destroy, settings)
            });
        }
        Ok((tasks, Vec::new()))
    }

    /// An engine for one stack, on this one's ledger.
    pub(super) fn for_stack(&self, assignment: &StackRequest, task: MemberTask) -> Self {
        let StackRequest { settings, shared, stack_id, membership, .. } = assignment;
        let mut config = self.config.clone();
        (config.region, config.account) = (settings.region.clone(), settings.account.clone());
        let member = ProjectMember {
            shared: shared.clone(),
            stack_id: *stack_id,
            membership: membership.clone(),
            task,
        };
        Self { config, member: Some(Arc::new(member)), foreign_exports: Arc::default(), ..self.clone() }
    }
}
