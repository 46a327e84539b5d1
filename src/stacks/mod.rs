//! Plans the stacks of a project together, and carries that plan out.

mod approval;
mod drafts;
mod forecast;
mod order;
mod running;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use uuid::Uuid;

pub use running::StackOutcome;

use crate::engine::member::{MemberTask, ProjectMember};
use crate::engine::planning::account::Purpose;
use crate::engine::{ChangeRequest, Context, Engine, EngineError, Proposal, RequestKind, Result};
use crate::model::state::{Head, Membership, PlanOptions, Target};
use crate::model::template::Span;
use crate::provider::AwsAccess;
use crate::source::project::{Project, StackSettings};

/// What to do with a project.
pub struct ProjectRequest {
    pub project: Project,
    pub destroy: bool,
    /// Also destroy the stacks that it deployed and no longer lists.
    pub prune: bool,
    /// Only stacks on this target are pruned.
    pub target: Option<Target>,
    pub options: PlanOptions,
}

/// The combined plan.
pub struct ProjectPlan {
    pub project: String,
    /// Each after those that it waits for.
    pub parts: Vec<StackPlan>,
    pub warnings: Vec<String>,
}

/// One stack's plan. The others that it waits for are given by their positions.
pub struct StackPlan {
    task: StackRequest,
    pub proposal: Proposal,
    /// Their outputs must be there before it starts.
    pub needs: BTreeSet<usize>,
    /// They must have ended before it starts.
    pub after: BTreeSet<usize>,
    /// They must have ended before it drops `exports_last`.
    pub importers: BTreeSet<usize>,
}

/// All that makes an engine one stack's.
struct StackRequest {
    request: ChangeRequest,
    settings: StackSettings,
    shared: Arc<Context>,
    stack_id: Uuid,
    membership: Option<Membership>,
    /// The stacks that the project says it depends on.
    depends_on: Vec<(String, Option<Span>)>,
    is_pruned: bool,
}

impl StackRequest {
    fn destroys(&self) -> bool {
        matches!(self.request.kind, RequestKind::Destroy)
    }
}

impl StackPlan {
    pub fn stack(&self) -> &str {
        &self.task.request.stack
    }

    pub fn is_pruned(&self) -> bool {
        self.task.is_pruned
    }

    pub fn exports_last(&self) -> &BTreeSet<String> {
        &self.task.request.options.exports_last
    }

    /// A call in doubt counts, as it keeps the stack from its goal.
    fn differs(&self) -> bool {
        !self.proposal.changes_nothing() || self.proposal.state.needs_recovery()
    }

    pub fn has_work(&self) -> bool {
        self.differs() || self.proposal.follows_move
    }
}

impl ProjectPlan {
    pub fn differs(&self) -> bool {
        self.parts.iter().any(StackPlan::differs)
    }

    pub fn has_work(&self) -> bool {
        self.parts.iter().any(StackPlan::has_work)
    }

    pub fn names(&self, positions: &BTreeSet<usize>) -> Vec<&str> {
        positions.iter().map(|at| self.parts[*at].stack()).collect()
    }
}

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
    /// Plans without taking a lease or changing anything.
    pub async fn plan_project(&self, project_request: &ProjectRequest) -> Result<ProjectPlan> {
        self.with_context(async |base| self.plan_stacks(Purpose::Show, project_request, base).await).await
    }

    async fn with_context<T>(&self, work: impl AsyncFnOnce(&Arc<Context>) -> Result<T>) -> Result<T> {
        self.ledger().await?;
        let base = Arc::new(self.context().await?);
        let outcome = work(&base).await;
        base.registry.close().await;
        outcome
    }

    async fn plan_stacks(
        &self,
        purpose: Purpose,
        project_request: &ProjectRequest,
        base: &Arc<Context>,
    ) -> Result<ProjectPlan> {
        let project = &project_request.project;
        let (tasks, mut warnings) = self.assignments(project_request, base).await?;
        let parts = order::arrange(self.draft_all(purpose, tasks, project).await?)?;
        for part in &parts {
            if let Some(other) =
                part.proposal.state.head.membership.as_ref().filter(|it| it.project != project.name)
            {
                warnings.push(format!(
                    "stack {} was deployed by another project, {}",
                    part.stack(),
                    other.project
                ));
            }
        }
        Ok(ProjectPlan { project: project.name.clone(), parts, warnings })
    }

    /// Also returns what the user should know of the stacks that are left out.
    async fn assignments(
        &self,
        project_request: &ProjectRequest,
        base: &Arc<Context>,
    ) -> Result<(Vec<StackRequest>, Vec<String>)> {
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
                format!("stack {} is no longer listed; --prune destroys it", head.stack_ref.stack)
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

    /// An engine for one stack, on this one's ledger connection.
    fn for_stack(&self, assignment: &StackRequest, task: MemberTask) -> Self {
        let StackRequest { settings, shared, stack_id, membership, .. } = assignment;
        let mut config = self.config.clone();
        (config.region, config.account) = (settings.region.clone(), settings.account.clone());
        Self {
            config,
            ambient: self.ambient.clone(),
            observer: self.observer.clone(),
            interrupt: self.interrupt.clone(),
            store_layer: Box::new(|store| store),
            ledger: self.ledger.clone(),
            member: Some(ProjectMember {
                shared: shared.clone(),
                stack_id: *stack_id,
                membership: membership.clone(),
                task,
            }),
            foreign_exports: Mutex::default(),
        }
    }
}

/// Fails if there is any error, each given with its stack.
fn none_of(errors: Vec<(String, EngineError)>) -> Result<()> {
    if errors.is_empty() { Ok(()) } else { Err(EngineError::InStacks(errors)) }
}
