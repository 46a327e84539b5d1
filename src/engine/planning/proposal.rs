//! The impure half of planning: answers the planner's questions, and checks a plan against other stacks.

use super::account::Purpose;
use super::loader::TemplateLoader;
use super::request::PlanInput;
use crate::engine::exports::reservation::ExportReservation;
use crate::engine::{ChangeRequest, Context, Engine, EngineError, RequestKind, Result};
use crate::model::diff::{MoveKind, Observed, missed_moves};
use crate::model::plan::{ActionPlan, Planner, Unplanned};
use crate::model::state::{Operation, State};

/// Each round answers all that is open, so only a lookup built from another's answer needs a further one.
/// Each level of nested stacks takes one too.
pub const LOOKUP_ROUNDS: usize = 400;
pub const READS_AT_ONCE: usize = 32;

/// A plan with the state that it was made from, which already holds what was observed of the world.
pub struct Proposal {
    pub operation: Operation,
    /// The deployment that a rollback goes back to.
    pub restores: Option<i64>,
    pub plan: ActionPlan,
    pub state: State,
    /// The ARN of the AWS identity at hand, for a stack on AWS.
    pub caller: Option<String>,
    pub reservation: ExportReservation,
    /// A `move` has outdated the stored template, so this one is recorded even if it changes nothing.
    pub follows_move: bool,
}

impl Proposal {
    /// Only a deployment ends the claims that a failed one has left.
    pub fn changes_nothing(&self) -> bool {
        self.plan.changes_nothing(&self.state)
            && (self.state.head.links.claims.is_empty() || !self.plan.held_back.is_empty())
    }
}

impl Engine {
    /// Plans without taking the lease or changing anything.
    pub async fn plan(&self, request: &ChangeRequest) -> Result<Proposal> {
        self.plan_for(Purpose::Show, request).await
    }

    pub async fn plan_for(&self, purpose: Purpose, request: &ChangeRequest) -> Result<Proposal> {
        let found = match self.ledger().await? {
            Some(ledger) => ledger.load(&request.stack).await?,
            None => None,
        };
        let state = self.starting_state(request, found.map(|(state, _)| state)).await?;
        let context = self.context().await?;
        state.values().for_each(|value| context.keys.open(value));
        let proposal = self.propose(purpose, request, state, &context).await;
        context.registry.close().await;
        proposal
    }

    /// Plans for the place that the state names.
    pub async fn propose_in_place(
        &self,
        request: &ChangeRequest,
        mut state: State,
        context: &Context,
    ) -> Result<Proposal> {
        let input = self.input(request, &state, context).await?;
        let (operation, restores) = (input.operation, input.restores);
        let mut observed = Observed::default();
        if input.options.refresh || input.options.additive {
            observed = self.survey(&state, context, READS_AT_ONCE).await.into_observed()?;
            observed.lay_drift_over(&mut state.objects);
        }
        let mut plan;
        if input.options.additive || !input.options.imports.is_empty() {
            (observed.adoptions, plan) = self.adopt(input, &mut state, context).await?;
        } else {
            plan = match self.plan_input(input, &state, context).await {
                Err(EngineError::Refused(mut reasons)) if operation == Operation::Deploy => {
                    reasons.extend(self.missed_moves_hint(&state).await?);
                    return Err(EngineError::Refused(reasons));
                }
                planned => planned?,
            };
        }
        plan.changes.note_observed(observed);
        if let RequestKind::Saved(saved) = &request.kind {
            saved.refuse_if_different(&plan)?;
        }
        let follows_move =
            operation == Operation::Deploy && self.warn_of_missed_moves(&mut plan, &state).await?;
        let reservation = self.reservation(&mut plan, &state.head).await?;
        // The other stacks of a project may be about to make way.
        let is_early = self.member.as_ref().is_some_and(|member| member.is_planning());
        self.check_against_other_stacks(&plan, if is_early { &[] } else { &reservation.conflicts }, context)
            .await?;
        Ok(Proposal { operation, restores, plan, state, caller: None, reservation, follows_move })
    }

    /// A template that has missed a `move` is refused for a fixed name before it can be warned.
    async fn missed_moves_hint(&self, state: &State) -> Result<Option<String>> {
        let Some(ledger) = self.ledger.get().filter(|_| state.has_moves()) else { return Ok(None) };
        let (id, since) =
            (state.head.stack_ref.stack_id.to_string(), state.head.inputs_seq.unwrap_or_default());
        let mut past = ledger.moves_after(&id, since).await?;
        past.retain(|moved| moved.kind != MoveKind::WithTemplate);
        let routes: Vec<String> =
            past.iter().map(|it| format!("{} was moved to {}", it.from, it.to)).collect();
        Ok((!routes.is_empty())
            .then(|| format!("if the template is from before a `move`, update it: {}", routes.join(", "))))
    }

    /// Warns of what the template has missed. Returns whether the stored one is older than a `move`.
    async fn warn_of_missed_moves(&self, plan: &mut ActionPlan, state: &State) -> Result<bool> {
        let (Some(ledger), Some(desired_stack), true) =
            (self.ledger.get(), plan.desired_stack(), state.has_moves())
        else {
            return Ok(false);
        };
        let past = ledger.moves_after(&plan.stack_ref.stack_id.to_string(), 0).await?;
        let template_seq = state.head.inputs_seq.unwrap_or_default();
        let missed = missed_moves(desired_stack, &plan.changes, &past, template_seq);
        if !missed.is_empty() {
            let others = plan.warnings.iter().flat_map(|report| report.diagnostics.clone());
            plan.warnings = Some(desired_stack.report(others.chain(missed).collect()));
        }
        Ok(past.iter().any(|moved| moved.kind != MoveKind::WithTemplate && moved.seq > template_seq))
    }

    #[tracing::instrument(name = "plan", skip_all)]
    pub async fn plan_input(
        &self,
        mut input: PlanInput,
        state: &State,
        context: &Context,
    ) -> Result<ActionPlan> {
        let (registry, stack_ref) = (&context.registry, &state.head.stack_ref);
        for _ in 0..LOOKUP_ROUNDS {
            match plan_with_answers(&input, state, context) {
                Ok(mut plan) => {
                    refuse_if_objected(&plan, context)?;
                    crate::engine::artifacts::file_data::check_marks(&mut plan, self.ledger.get()).await?;
                    return Ok(plan);
                }
                Err(Unplanned::Faults(report)) => return Err(EngineError::Faults(report)),
                Err(Unplanned::Refused(reasons)) => return Err(EngineError::Refused(reasons)),
                Err(Unplanned::Templates(wanted)) => {
                    TemplateLoader(Some((stack_ref, registry, &self.ambient)))
                        .supply(wanted, &mut input.goal)
                        .await?;
                }
                Err(Unplanned::Questions(questions)) => {
                    let record = |object| state.objects.get(object).map(|tracked| tracked.record.clone());
                    input.answers.extend(self.answer_all(questions, stack_ref, &record, context).await);
                }
            }
        }
        Err(EngineError::refused(format!(
            "lookups that depend on lookups pass the limit of {LOOKUP_ROUNDS} levels"
        )))
    }
}

/// Plans with the answers that the brief has, and asks for no others.
pub fn plan_with_answers(
    input: &PlanInput,
    state: &State,
    context: &Context,
) -> Result<ActionPlan, Unplanned> {
    Planner {
        state,
        catalog: &context.registry.catalog,
        providers: &|need| context.registry.provider_name(&state.head.stack_ref, need),
        options: &input.options,
        answers: &input.answers,
        offline: false,
    }
    .plan(&input.goal)
}

/// Refuses a plan that would change an object which its provider cannot reach from here.
fn refuse_if_objected(plan: &ActionPlan, context: &Context) -> Result<()> {
    let changing = plan.changes.resources.iter().filter(|change| change.may_call());
    let changed =
        changing.flat_map(|change| change.live.as_deref().into_iter().chain(change.desired.as_deref()));
    let deleted = plan.changes.removals.iter().filter(|removal| !removal.policy.retains());
    let objection = changed.chain(deleted.map(|removal| removal.record.as_ref())).find_map(|record| {
        let why = context.registry.objection(plan.stack_ref.target, record)?;
        Some(EngineError::refused(format!("{} cannot be changed: {why}", record.address)))
    });
    objection.map_or(Ok(()), Err)
}
