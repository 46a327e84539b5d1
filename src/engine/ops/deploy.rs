//! A deploy, rollback or destroy from start to end: lease, recover, plan, ask, run.

use std::sync::Arc;

use tracing::Instrument;

use crate::engine::apply::run::Run;
use crate::engine::artifacts::templates;
use crate::engine::planning::account::Purpose;
use crate::engine::session::{Session, check_protection};
use crate::engine::{
    Approval, Conclusion, Conduct, Context, Engine, Error, Proposal, Request, Result, Reviewer, Wish,
};
use crate::model::plan::{Aim, Plan};
use crate::model::state::{Event, PlanOptions, Provenance, Started, State, Status, StoredTemplate};
use crate::model::value::Value;

impl Engine {
    pub async fn change(
        &self,
        request: &Request,
        conduct: &Conduct,
        reviewer: &dyn Reviewer,
    ) -> Result<Conclusion> {
        // With no ledger yet, the plan comes first, so that a bad template leaves nothing behind.
        let (ledger, first) = match self.ledger().await? {
            Some(ledger) => (ledger, None),
            None => {
                let first = self.plan_for(Purpose::Apply, request).await?;
                (self.create_ledger().await?.0, Some(first))
            }
        };
        let unborn = first.as_ref().map(|first| State::unborn(first.plan.site.clone()));
        let start = |found: Option<State>| self.starting_state(request, found.or(unborn));
        let mut session = self.lease(ledger, &request.stack, conduct.wait, start).await?;
        let outcome = session.change(request, first, conduct, reviewer).await;
        session.close(outcome).await
    }
}

impl Session<'_> {
    async fn change(
        &mut self,
        request: &Request,
        first: Option<Proposal>,
        conduct: &Conduct,
        reviewer: &dyn Reviewer,
    ) -> Result<Conclusion> {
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
                Err(Error::Refused(_)) if matches!(request.wish, Wish::Deploy { .. }) => {}
                Err(_) => return proposed.map(|_| self.conclusion(false)),
            }
            self.recover(conduct, reviewer).await?;
            proposed = self.engine.propose(Purpose::Apply, request, self.state(), &self.context).await;
        }
        let proposal = proposed?;
        self.refuse_if_protected(&proposal.plan)?;

        // A plain `rollback` is recorded even so, or the next one could never go further back.
        if proposal.changes_nothing()
            && !proposal.follows_move
            && !matches!(request.wish, Wish::Rollback(None))
        {
            let error = blocked_by_doubt(&proposal.plan, &proposal.state);
            let status = if error.is_some() { Status::Failed } else { Status::Succeeded };
            return Ok(Conclusion { status, error, ..self.conclusion(false) });
        }
        if needs_key(&proposal.plan, &self.context) {
            self.context.keys.sealing_key()?;
        }
        reviewer.review(Approval::Plan(&proposal)).await?;
        self.site = proposal.plan.site.clone();
        self.apply(proposal, conduct).await
    }

    fn refuse_if_protected(&self, plan: &Plan) -> Result<()> {
        self.journal.with_state(|state| check_protection(&state.head, plan.inputs.is_none()))
    }

    async fn apply(&self, proposal: Proposal, conduct: &Conduct) -> Result<Conclusion> {
        let Proposal { operation, restores, mut plan, state, caller, bargain, .. } = proposal;
        self.prepare_target()?;
        self.upload_assets(&plan).await?;
        let files = self.store_contents(&plan, operation).await?;
        if let (Aim::Template(blueprint), Some(inputs)) = (&plan.aim, &mut plan.inputs) {
            let (stored, blobs) = templates::store(blueprint, &self.context.keys)?;
            inputs.template = StoredTemplate { files, ..stored };
            blobs.into_iter().for_each(|(hash, body)| self.journal.attach(hash, body));
        }
        let inputs = plan.inputs.clone().map(Arc::new);
        let number = self.begin(Started {
            operation,
            provenance: Provenance {
                plan_digest: Some(plan.digest()),
                aws_caller: caller,
                ..conduct.provenance.clone()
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
            on_failure: conduct.on_failure,
            steps: plan.summary(),
        })?;
        self.record_observed(number, &plan.changes.observed)?;
        self.join_project(Some(number))?;
        let run = Run::new(self, number, conduct);
        run.tie(bargain)?;
        let span =
            tracing::info_span!("deployment", stack = self.site.stack, number, operation = operation.name());
        run.forward(plan, state.objects, conduct.on_failure).instrument(span).await?;
        Ok(Conclusion { inputs, ..self.conclusion(true) })
    }
}

/// Whether something will have to be sealed. It is better to learn of a missing key now than halfway.
pub fn needs_key(plan: &Plan, context: &Context) -> bool {
    let unsealed = |value: &Value| {
        value.any_leaf(&mut |leaf| matches!(leaf, Value::Secret(secret) if secret.sealed().is_none()))
    };
    let answers_in_secret =
        |kind: &str| context.registry.catalog.get(kind).is_some_and(|schema| schema.has_secret_attributes());
    matches!(&plan.aim, Aim::Template(blueprint) if blueprint.holds_secret())
        || plan.inputs.iter().flat_map(|inputs| inputs.values()).any(unsealed)
        || plan.changes.observed.events().iter().flat_map(Event::values).any(unsealed)
        || plan.changes.outputs.values().any(|output| unsealed(&output.value))
        || plan.changes.resources.iter().any(|change| {
            change.desired.iter().flat_map(|desired| desired.values()).any(unsealed)
                || (change.may_call() && answers_in_secret(&change.resource_type))
        })
}

/// Why a plan cannot reach its goal, if a call in doubt keeps it from that.
pub fn blocked_by_doubt(plan: &Plan, state: &State) -> Option<String> {
    let mut blocked = plan.blocked();
    if plan.inputs.is_none() {
        blocked.extend(state.intents.values().map(|open| open.intent.record.address.as_str()));
    }
    (!blocked.is_empty())
        .then(|| format!("left as they are, because a call is in doubt: {}", blocked.join(", ")))
}
