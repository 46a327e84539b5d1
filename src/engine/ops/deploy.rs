//! A deploy, rollback or destroy from start to end: lease, recover, plan, ask, run.

use std::sync::Arc;

use tracing::Instrument;

use crate::engine::apply::run::Run;
use crate::engine::artifacts::templates;
use crate::engine::planning::account::Purpose;
use crate::engine::session::{Session, check_protection};
use crate::engine::{
    ApplyOptions, ApprovalRequest, ChangeRequest, Context, DeploymentOutcome, Engine, EngineError, Proposal,
    RequestKind, Result, Reviewer,
};
use crate::model::plan::{ActionPlan, BoundGoal};
use crate::model::state::{PlanOptions, Provenance, StackEvent, Started, State, Status, StoredTemplate};
use crate::model::value::Value;

impl Engine {
    pub async fn change(
        &self,
        request: &ChangeRequest,
        apply_options: &ApplyOptions,
        reviewer: &dyn Reviewer,
    ) -> Result<DeploymentOutcome> {
        // With no ledger yet, the plan comes first, so that a bad template leaves nothing behind.
        let (ledger, first) = match self.ledger().await? {
            Some(ledger) => (ledger, None),
            None => {
                let first = self.plan_for(Purpose::Apply, request).await?;
                (self.create_ledger().await?.0, Some(first))
            }
        };
        let new_stack = first.as_ref().map(|first| State::new_stack(first.plan.stack_ref.clone()));
        let start = |found: Option<State>| self.starting_state(request, found.or(new_stack));
        let mut session = self.lease(ledger, &request.stack, apply_options.wait, start).await?;
        let outcome = session.change(request, first, apply_options, reviewer).await;
        session.close(outcome).await
    }
}

impl Session<'_> {
    async fn change(
        &mut self,
        request: &ChangeRequest,
        first: Option<Proposal>,
        apply_options: &ApplyOptions,
        reviewer: &dyn Reviewer,
    ) -> Result<DeploymentOutcome> {
        self.refuse_if_frozen()?;
        let state = self.state();
        let mut proposed = match first.filter(|first| first.plan.base_seq == state.seq) {
            Some(first) => Ok(first),
            None => self.engine.propose(Purpose::Apply, request, state, &self.context).await,
        };
        if self.journal.with_state(State::needs_recovery) {
            // What would be refused anyway is refused before recovery changes anything. A refusal that
            // rests on the state may be cured by it.
            match &proposed {
                Ok(proposal) => self.refuse_if_protected(&proposal.plan)?,
                Err(EngineError::Refused(_)) if matches!(request.kind, RequestKind::Deploy { .. }) => {}
                Err(_) => return proposed.map(|_| self.conclusion(false)),
            }
            self.recover(apply_options, reviewer).await?;
            proposed = self.engine.propose(Purpose::Apply, request, self.state(), &self.context).await;
        }
        let proposal = proposed?;
        self.refuse_if_protected(&proposal.plan)?;

        // A plain `rollback` is recorded even so, or the next one could never go further back.
        if proposal.changes_nothing()
            && !proposal.follows_move
            && !matches!(request.kind, RequestKind::Rollback(None))
        {
            let error = blocked_by_doubt(&proposal.plan, &proposal.state);
            let status = if error.is_some() { Status::Failed } else { Status::Succeeded };
            return Ok(DeploymentOutcome { status, error, ..self.conclusion(false) });
        }
        if needs_key(&proposal.plan, &self.context) {
            self.context.keys.sealing_key()?;
        }
        reviewer.review(ApprovalRequest::Plan(&proposal)).await?;
        self.stack_ref = proposal.plan.stack_ref.clone();
        self.apply(proposal, apply_options).await
    }

    fn refuse_if_protected(&self, plan: &ActionPlan) -> Result<()> {
        self.journal.with_state(|state| check_protection(&state.head, plan.inputs.is_none()))
    }

    async fn apply(&self, proposal: Proposal, apply_options: &ApplyOptions) -> Result<DeploymentOutcome> {
        let Proposal { operation, restores, mut plan, state, caller, reservation, .. } = proposal;
        self.prepare_target()?;
        self.upload_assets(&plan).await?;
        let files = self.store_contents(&plan, operation).await?;
        if let (BoundGoal::Template(desired_stack), Some(inputs)) = (&plan.aim, &mut plan.inputs) {
            let (stored, blobs) = templates::store(desired_stack, &self.context.keys)?;
            inputs.template = StoredTemplate { files, ..stored };
            blobs.into_iter().for_each(|(hash, body)| self.journal.attach(hash, body));
        }
        let inputs = plan.inputs.clone().map(Arc::new);
        let number = self.begin(Started {
            operation,
            provenance: Provenance {
                plan_digest: Some(plan.digest()),
                aws_caller: caller,
                ..apply_options.provenance.clone()
            },
            restores,
            inputs: inputs.clone(),
            // The renames commit with this event, so a resume has none left to make.
            options: PlanOptions {
                moves: Default::default(),
                accept_moves: false,
                refresh: false,
                ..plan.options.clone()
            },
            on_failure: apply_options.on_failure,
            approved: None,
            steps: plan.summary(),
        })?;
        self.record_observed(number, &plan.changes.observed)?;
        self.join_project(Some(number))?;
        let run = Run::new(self, number, apply_options);
        run.reserve_exports(reservation)?;
        let span = tracing::info_span!(
            "deployment",
            stack = self.stack_ref.stack,
            number,
            operation = operation.name()
        );
        run.forward(plan, state.objects, apply_options.on_failure).instrument(span).await?;
        Ok(DeploymentOutcome { inputs, ..self.conclusion(true) })
    }
}

/// Whether something will have to be sealed. It is better to learn of a missing key now than halfway.
pub fn needs_key(plan: &ActionPlan, context: &Context) -> bool {
    let unsealed = |value: &Value| {
        value.any_leaf(&mut |leaf| matches!(leaf, Value::Secret(secret) if secret.sealed().is_none()))
    };
    let answers_in_secret =
        |kind: &str| context.registry.catalog.get(kind).is_some_and(|schema| schema.has_secret_attributes());
    matches!(&plan.aim, BoundGoal::Template(desired_stack) if desired_stack.holds_secret())
        || plan.inputs.iter().flat_map(|inputs| inputs.values()).any(unsealed)
        || plan.changes.observed.events().iter().flat_map(StackEvent::values).any(unsealed)
        || plan.changes.outputs.values().any(|output| unsealed(&output.value))
        || plan.changes.resources.iter().any(|change| {
            change.desired.iter().flat_map(|desired| desired.values()).any(unsealed)
                || (change.may_call() && answers_in_secret(&change.resource_type))
        })
}

/// Why a plan cannot reach its goal, if a call in doubt keeps it from that.
pub fn blocked_by_doubt(plan: &ActionPlan, state: &State) -> Option<String> {
    let mut blocked = plan.blocked();
    if plan.inputs.is_none() {
        blocked.extend(state.intents.values().map(|open| open.intent.record.address.as_str()));
    }
    (!blocked.is_empty())
        .then(|| format!("left as they are, because a call is in doubt: {}", blocked.join(", ")))
}
