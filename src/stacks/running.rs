//! Carries out a combined plan: each stack as soon as those that it waits for allow.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, stream};
use tokio::sync::{Semaphore, watch};

use super::approval::Approved;
use super::{ProjectPlan, ProjectRequest, StackPlan, StackRequest, none_of};
use crate::engine::member::{MemberTask, StackProgress, StackSignals};
use crate::engine::ops::deploy::needs_key;
use crate::engine::planning::account::Purpose;
use crate::engine::session::check_protection;
use crate::engine::{
    ApplyOptions, ApprovalRequest, Context, DeploymentOutcome, Engine, EngineError, Result, Reviewer,
};
use crate::ledger::LedgerError;
use crate::model::state::{State, Status};

/// What became of one stack.
pub enum StackOutcome {
    Unchanged,
    Ran(Box<DeploymentOutcome>),
    /// It was refused at its turn, or the ledger failed.
    Stopped(EngineError),
    /// It waited for a stack that did not succeed.
    Skipped {
        because_of: String,
    },
    /// A signal came before its turn.
    NotStarted,
}

impl StackOutcome {
    pub fn is_success(&self) -> bool {
        match self {
            Self::Unchanged => true,
            Self::Ran(conclusion) => conclusion.status == Status::Succeeded,
            _ => false,
        }
    }
}

/// Agrees, because the user has.
struct Agreed;

#[async_trait::async_trait]
impl Reviewer for Agreed {
    async fn review(&self, _: ApprovalRequest<'_>) -> Result<()> {
        Ok(())
    }
}

/// What the stacks of one run share.
struct ProjectRun<'a> {
    project_plan: &'a ProjectPlan,
    apply_options: &'a ApplyOptions,
    stages: Vec<watch::Sender<StackProgress>>,
    /// One for each stack that may run at once.
    slots: Arc<Semaphore>,
    /// One for each step that may, in all stacks together.
    turns: Arc<Semaphore>,
}

impl Engine {
    /// Deploys or destroys a project. `tell` hears of each stack as it ends.
    pub async fn change_project(
        &self,
        project_request: &ProjectRequest,
        apply_options: &ApplyOptions,
        reviewer: &dyn Reviewer,
        tell: &dyn Fn(&str, &StackOutcome),
    ) -> Result<Vec<(String, StackOutcome)>> {
        self.with_context(async |base| {
            let mut planned = self.plan_stacks(Purpose::Apply, project_request, base).await;
            let unsettled = self.unsettled(&planned).await?;
            if let Ok(project_plan) = &planned {
                self.refuse_if_guarded(project_plan, apply_options).await?;
            }
            if !unsettled.is_empty() {
                reviewer.review(ApprovalRequest::Recoveries(&unsettled)).await?;
                self.recover_all(project_request, base, &unsettled, apply_options).await?;
                planned = self.plan_stacks(Purpose::Apply, project_request, base).await;
            }
            let project_plan = planned?;
            self.refuse_if_guarded(&project_plan, apply_options).await?;
            if project_plan.parts.iter().any(|part| part.has_work() && needs_key(&part.proposal.plan, base)) {
                base.keys.sealing_key()?;
            }
            reviewer.review(ApprovalRequest::Estate(&project_plan)).await?;
            if project_plan.has_work() && self.ledger().await?.is_none() {
                self.create_ledger().await?;
            }
            Ok(self.run_stacks(&project_plan, apply_options, tell).await)
        })
        .await
    }

    /// The stacks to recover first. What would be refused anyway is refused before recovery changes
    /// anything, but a refusal that rests on a stack's state may be cured by it.
    async fn unsettled(&self, planned: &Result<ProjectPlan>) -> Result<Vec<State>> {
        let mut states = Vec::new();
        match (planned, self.ledger().await?) {
            (Ok(project_plan), _) => {
                let all = project_plan.parts.iter().map(|part| &part.proposal.state);
                states.extend(all.filter(|state| state.needs_recovery()).cloned());
            }
            (Err(EngineError::InStacks(errors)), Some(ledger)) => {
                for (stack, error) in errors {
                    match (error, ledger.load(stack).await?) {
                        (EngineError::Refused(_), Some((state, _))) if state.needs_recovery() => {
                            states.push(state)
                        }
                        _ => return Ok(Vec::new()),
                    }
                }
                states.dedup();
            }
            _ => {}
        }
        Ok(states)
    }

    async fn recover_all(
        &self,
        project_request: &ProjectRequest,
        base: &Arc<Context>,
        unsettled: &[State],
        apply_options: &ApplyOptions,
    ) -> Result<()> {
        let names: BTreeSet<&String> = unsettled.iter().map(|state| &state.head.stack_ref.stack).collect();
        let (tasks, _) = self.assignments(project_request, base).await?;
        let recover = async |task: &StackRequest| {
            let engine = self.for_stack(task, MemberTask::Recover);
            let session = engine.lease_existing(&task.request.stack, apply_options.wait).await?;
            let outcome = async {
                session.refuse_if_frozen()?;
                session.recover(apply_options, &Agreed).await
            }
            .await;
            session.close(outcome).await
        };
        let recoveries =
            stream::iter(tasks.iter().filter(|task| names.contains(&task.request.stack))).map(recover);
        // None is abandoned for another's failure, which would leave its calls in doubt again.
        let outcomes: Vec<Result<()>> =
            recoveries.buffer_unordered(apply_options.concurrency).collect().await;
        outcomes.into_iter().collect()
    }

    /// What would stop a stack at its turn stops them all now.
    async fn refuse_if_guarded(
        &self,
        project_plan: &ProjectPlan,
        apply_options: &ApplyOptions,
    ) -> Result<()> {
        let Some(ledger) = self.ledger().await? else { return Ok(()) };
        let mut errors = Vec::new();
        let busy = if apply_options.wait.is_zero() { ledger.holders().await? } else { Default::default() };
        for part in project_plan.parts.iter().filter(|part| part.has_work()) {
            let stack = part.stack().to_owned();
            let obstacle = match busy.get(&stack).cloned() {
                Some(holder) => Err(LedgerError::Busy { stack: stack.clone(), holder }.into()),
                None => check_protection(&part.proposal.state.head, part.task.destroys()),
            };
            errors.extend(obstacle.err().map(|error| (stack, error)));
        }
        none_of(errors)
    }

    async fn run_stacks(
        &self,
        project_plan: &ProjectPlan,
        apply_options: &ApplyOptions,
        tell: &dyn Fn(&str, &StackOutcome),
    ) -> Vec<(String, StackOutcome)> {
        let [slots, turns] = [(); 2].map(|()| Arc::new(Semaphore::new(apply_options.concurrency)));
        let stages = project_plan.parts.iter().map(|_| watch::Sender::default()).collect();
        let field = &ProjectRun { project_plan, apply_options, stages, slots, turns };
        let runs = project_plan.parts.iter().enumerate().map(|(at, part)| async move {
            let fate = self.take_turn(field, at).await;
            let succeeded = fate.is_success();
            field.stages[at].send_modify(|stage| {
                *stage = StackProgress { published: stage.published || succeeded, succeeded: Some(succeeded) }
            });
            tell(part.stack(), &fate);
            (at, fate)
        });
        let mut fates: Vec<(usize, StackOutcome)> = runs.collect::<FuturesUnordered<_>>().collect().await;
        fates.sort_by_key(|(at, _)| *at);
        fates.into_iter().map(|(at, fate)| (project_plan.parts[at].stack().to_owned(), fate)).collect()
    }

    async fn take_turn(&self, field: &ProjectRun<'_>, at: usize) -> StackOutcome {
        let part = &field.project_plan.parts[at];
        let is_interrupted = || self.interrupt.load(Ordering::Relaxed);
        let waits = part
            .needs
            .iter()
            .map(|other| (*other, false))
            .chain(part.after.iter().map(|other| (*other, true)));
        for (other, to_its_end) in waits {
            let is_enough = |stage: &StackProgress| {
                if to_its_end { stage.succeeded == Some(true) } else { stage.published }
            };
            let mut stage = field.stages[other].subscribe();
            let reached = stage
                .wait_for(|stage| is_enough(stage) || stage.succeeded.is_some())
                .await
                .is_ok_and(|stage| is_enough(&stage));
            if !reached && !is_interrupted() {
                return StackOutcome::Skipped {
                    because_of: field.project_plan.parts[other].stack().to_owned(),
                };
            }
        }
        let slot = field.slots.clone().acquire_owned().await.ok();
        if is_interrupted() {
            return StackOutcome::NotStarted;
        }
        let relay = StackSignals {
            own: field.stages[at].clone(),
            importers: part.importers.iter().map(|other| field.stages[*other].subscribe()).collect(),
            slot: Mutex::new(slot),
            turns: field.turns.clone(),
        };
        let engine = self.for_stack(&part.task, MemberTask::Apply(relay));
        Box::pin(engine.carry_out(part, field.apply_options)).await.unwrap_or_else(StackOutcome::Stopped)
    }

    async fn carry_out(&self, part: &StackPlan, apply_options: &ApplyOptions) -> Result<StackOutcome> {
        if part.has_work() {
            let mut apply_options = apply_options.clone();
            if part.task.destroys() {
                apply_options.provenance.overrides.retain(|flag| flag == "--allow-data-loss");
            }
            let conclusion =
                self.change(&part.task.request, &apply_options, &Approved(&part.proposal)).await?;
            return Ok(StackOutcome::Ran(Box::new(conclusion)));
        }
        // A stack that has passed to this project must not be pruned by the one that it left.
        let head = &part.proposal.state.head;
        if head.membership.is_some()
            && !part.task.destroys()
            && head.membership != part.task.membership
            && !head.protection.frozen
        {
            let session = self.lease_existing(part.stack(), apply_options.wait).await?;
            let joined = session.join_project(None).map_err(EngineError::from);
            session.close(joined).await?;
        }
        Ok(StackOutcome::Unchanged)
    }
}
