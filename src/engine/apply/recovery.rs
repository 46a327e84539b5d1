//! Settles the calls that a crash or an interruption left open. Each was approved when it was first made.

use futures_util::{StreamExt, stream};

use super::calls::CallResult;
use super::run::{FailureKind, Run};
use crate::engine::config::ApplyOptions;
use crate::engine::error::Result;
use crate::engine::gate::Approved;
use crate::engine::session::Session;
use crate::ledger;
use crate::ledger::Committed;
use crate::model::state::{Intent, Phase, State, Verb};
use crate::provider::{ErrorCode, HandlerError};

impl Session {
    /// Intents that were open together do not depend on each other, so they are settled together.
    pub async fn settle_open_intents(
        &self,
        approved: &Approved,
        state: &State,
        apply_options: &ApplyOptions,
    ) -> Result<()> {
        self.prepare_target()?;
        self.engine.learn_recorded_types(state, &self.context).await;
        let mut runs = std::collections::BTreeMap::new();
        for number in state.intents.values().map(|open| open.deployment.unwrap_or_default()) {
            let run = runs.entry(number).or_insert_with(|| Run::new(self, approved, number, apply_options));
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
        let served = match self.session.context.registry.served(self.session.stack_ref.target, record) {
            Ok(served) => served,
            Err(error) => return self.fail(record, Some(intent), &error, FailureKind::InDoubt).map(drop),
        };
        let answer = match self.call(&served, intent, true).await? {
            // The object of an update or a delete is tracked, so no twin can come of giving such a call
            // up. Left open for ever, it would block the very deployment that repairs it.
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
