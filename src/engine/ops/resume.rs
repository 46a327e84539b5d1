//! After a crash or an interruption: settles the open intents, then goes on with the deployment or closes it.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use tracing::Instrument;

use crate::engine::apply::calls::CallResult;
use crate::engine::apply::run::{FailureKind, Run};
use crate::engine::planning::request::PlanInput;
use crate::engine::session::Session;
use crate::engine::{
    ApplyOptions, ApprovalRequest, DeploymentOutcome, Engine, EngineError, Result, Reviewer,
};
use crate::ledger;
use crate::ledger::{Committed, LedgerError};
use crate::model::state::{
    DeploymentState, Intent, Objects, Phase, PhaseCause, PlanOptions, StackEvent, Started, State, Status,
    Verb,
};
use crate::provider::{ErrorCode, HandlerError};

impl Engine {
    /// Finishes a stack's interrupted work, in the phase that it was in.
    pub async fn resume(
        &self,
        stack: &str,
        apply_options: &ApplyOptions,
        reviewer: &dyn Reviewer,
    ) -> Result<DeploymentOutcome> {
        let session = self.lease_existing(stack, apply_options.wait).await?;
        let outcome = session.resume(apply_options, reviewer).await;
        session.close(outcome).await
    }

    /// Asks a stack's running deployment to stop and undo. Returns it, or None if none is running.
    pub async fn cancel(&self, stack: &str) -> Result<Option<DeploymentState>> {
        let (ledger, _) = self.find_stack(stack).await?;
        let state = self.state_at(stack, None).await?;
        let is_held = ledger.held_stacks().await?.iter().any(|held| held == stack);
        let Some(open) = state.open_deployment().filter(|_| is_held) else { return Ok(None) };
        let asked = ledger.request_cancel(&state.head.stack_ref, open.number, &self.config.actor).await?;
        Ok(asked.then(|| open.clone()))
    }
}

impl Session<'_> {
    /// Readies the stack for another command: settles what is open and closes the deployment.
    pub async fn recover(&self, apply_options: &ApplyOptions, reviewer: &dyn Reviewer) -> Result<()> {
        let state = self.state();
        if !state.needs_recovery() {
            return Ok(());
        }
        self.check_account().await?;
        reviewer.review(ApprovalRequest::Recovery { state: &state, resuming: false }).await?;
        self.settle_open_intents(&state, apply_options).await?;
        if let Some(open) = state.open_deployment() {
            Run::new(self, open.number, apply_options).finish(Status::Interrupted, None)?;
        }
        Ok(self.journal.flush().await?)
    }

    async fn resume(
        &self,
        apply_options: &ApplyOptions,
        reviewer: &dyn Reviewer,
    ) -> Result<DeploymentOutcome> {
        let state = self.state();
        if !state.needs_recovery() {
            return Ok(self.conclusion(false));
        }
        self.refuse_if_frozen()?;
        let Some(open) = state.open_deployment() else {
            self.recover(apply_options, reviewer).await?;
            let settled = self.conclusion(false);
            let error = (!settled.in_doubt.is_empty()).then(|| "a call could not be settled".to_owned());
            return Ok(DeploymentOutcome {
                status: if error.is_some() { Status::Failed } else { Status::Succeeded },
                error,
                ..settled
            });
        };
        let StackEvent::DeploymentStarted(started) =
            self.ledger.event_at(&self.stack_ref.stack_id.to_string(), open.started_seq).await?
        else {
            return Err(LedgerError::Damaged(format!("deployment {} has no start", open.number)).into());
        };
        self.check_account().await?;
        if open.phase == Phase::Forward && open.error.is_none() {
            // A missing key or plugin is refused now, before anything changes.
            self.plan_the_rest(&started, &state).await?;
        }
        reviewer.review(ApprovalRequest::Recovery { state: &state, resuming: true }).await?;
        let run = Run::new(self, open.number, apply_options);
        run.record(StackEvent::DeploymentResumed(Default::default()))?;
        let span = tracing::info_span!(
            "deployment",
            stack = self.stack_ref.stack,
            number = open.number,
            resumed = true
        );
        async {
            self.settle_open_intents(&state, apply_options).await?;
            self.journal.flush().await?;
            self.go_on(&run, open, &started).await
        }
        .instrument(span)
        .await?;
        Ok(DeploymentOutcome { inputs: started.inputs.clone(), ..self.conclusion(true) })
    }

    async fn plan_the_rest(
        &self,
        started: &Started,
        state: &State,
    ) -> Result<crate::model::plan::ActionPlan> {
        let options = PlanOptions { resuming: true, ..started.options.clone() };
        let input = PlanInput::from_inputs(
            started.operation,
            started.inputs.as_deref(),
            options,
            self.ledger,
            &self.context,
        )
        .await?;
        let mut plan = self.engine.plan_input(input, state, &self.context).await?;
        if let Some((inputs, recorded)) = plan.inputs.as_mut().zip(started.inputs.as_ref()) {
            inputs.template = recorded.template.clone();
        }
        let approved: BTreeSet<&str> = started.steps.values().flatten().map(String::as_str).collect();
        match plan.data_at_risk().into_iter().find(|address| !approved.contains(address)) {
            Some(address) => Err(EngineError::refused(format!(
                "going on would now delete the data of {address}, which was not approved; run the deployment again to review it"
            ))),
            None => Ok(plan),
        }
    }

    async fn go_on(&self, run: &Run<'_>, open: &DeploymentState, started: &Started) -> Result<()> {
        run.follow(&started.options);
        let stack_id = self.stack_ref.stack_id.to_string();
        let state = self.state();
        if open.phase == Phase::Cleanup {
            let StackEvent::CleanupStarted(to_release) =
                self.ledger.event_at(&stack_id, open.phase_seq).await?
            else {
                return Err(LedgerError::Damaged(format!(
                    "deployment {} has no start of clean-up",
                    open.number
                ))
                .into());
            };
            let blocked = (!state.intents.is_empty()).then(|| "a call is in doubt".to_owned());
            return run
                .clean_up(&to_release.objects.into_iter().collect(), started.inputs.is_none(), blocked)
                .await;
        }
        let start: Objects = self.ledger.objects_at(&stack_id, open.baseline_seq).await?;
        start
            .all()
            .flat_map(|tracked| tracked.record.values())
            .for_each(|value| self.context.keys.open(value));
        if open.phase == Phase::Undo {
            run.undo(start).await
        } else if state.open_deployment().is_some_and(|open| open.error.is_some()) {
            run.after_failure(start, started.on_failure).await
        } else {
            let mut plan = self.plan_the_rest(started, &state).await?;
            run.hold_new_imports(&mut plan).await;
            run.forward(plan, start, started.on_failure).await
        }
    }

    /// Intents that were open together do not depend on each other, so they are settled together.
    async fn settle_open_intents(&self, state: &State, apply_options: &ApplyOptions) -> Result<()> {
        self.prepare_target()?;
        let mut runs = std::collections::BTreeMap::new();
        for number in state.intents.values().map(|open| open.deployment.unwrap_or_default()) {
            let run = runs.entry(number).or_insert_with(|| Run::new(self, number, apply_options));
            let mut run_state = run.run_state();
            run_state.recovering = true;
            run_state.undoing = state
                .open_deployment()
                .is_some_and(|open| open.number == number && open.phase == Phase::Undo);
            run_state.secrets =
                state.head.inputs.iter().flat_map(|inputs| inputs.values()).cloned().collect();
        }
        let intents = self.journal.open_intents().await?;
        let settling = intents.iter().filter_map(|intent| {
            let open = state.intents.get(&intent.token)?;
            Some(runs.get(&open.deployment.unwrap_or_default())?.settle(intent, open.doubt.is_some()))
        });
        let settled: Vec<_> = stream::iter(settling.collect::<Vec<_>>())
            .buffer_unordered(apply_options.concurrency.max(1))
            .collect()
            .await;
        Ok(settled.into_iter().collect::<ledger::Result<()>>()?)
    }
}

impl Run<'_> {
    #[tracing::instrument(name = "step", skip_all, fields(address = intent.record.address, recovered = true))]
    async fn settle(&self, intent: &Committed<Intent>, was_in_doubt: bool) -> ledger::Result<()> {
        let record = intent.record.as_ref();
        let served = match self
            .session
            .context
            .registry
            .served(self.session.stack_ref.target, &record.resource_type)
        {
            Ok(served) => served,
            Err(error) => return self.fail(record, Some(intent), &error, FailureKind::InDoubt).map(drop),
        };
        let answer = match self.call(&served, intent, true).await? {
            // The object of an update or a delete is tracked, so no twin can come of giving such a call
            // up. Left open for ever, it would block the very deployment that mends it.
            CallResult::Unknown(error)
                if was_in_doubt && intent.verb != Verb::Create && !error.code.is_inconclusive() =>
            {
                match (intent.verb, self.read(&served, record).await) {
                    (Verb::Delete, Ok(None)) => CallResult::Done(Default::default()),
                    (Verb::Delete, Err(_)) => CallResult::Unknown(error),
                    _ => CallResult::Failed(HandlerError { code: ErrorCode::InternalFailure, ..error }),
                }
            }
            answer => answer,
        };
        self.conclude(&served, intent, answer).await.map(drop)
    }
}
