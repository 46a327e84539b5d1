//! Stops tracking an object, or a call in doubt, without touching the world.

use std::sync::Arc;

use uuid::Uuid;

use crate::engine::apply::run::Run;
use crate::engine::session::Session;
use crate::engine::{
    ApplyOptions, ApprovalRequest, DeploymentOutcome, Engine, EngineError, Result, Reviewer,
};
use crate::model::state::{
    NESTED_STACK, ObjectDropped, ObjectStatus, Operation, PlanOptions, Reason, Record, StackEvent, Started,
    State, Status, Verb,
};

/// What `id` names, as a logical or a physical id, each with its open intent. Where a logical id has
/// several objects the least established go first: a create in doubt, then deposed objects, then the live one.
/// A nested stack goes with all that is in it.
fn named(state: &State, id: &str) -> Vec<(Arc<Record>, Option<Uuid>)> {
    let is_named = |record: &Record| record.address == id || record.physical_id.scalar() == Some(id);
    let nested = state.objects.live().find(|it| it.resource_type == NESTED_STACK && is_named(it));
    let inside = nested.map(|stack| format!("{}/", stack.address));
    let matches = |record: &Record| {
        is_named(record) || inside.as_ref().is_some_and(|inside| record.address.starts_with(inside))
    };
    let creates = state
        .intents
        .values()
        .map(|open| &open.intent)
        .filter(|intent| intent.verb == Verb::Create && matches(&intent.record));
    let tracked = |live: bool| {
        let found = state.objects.all().filter(|tracked| {
            matches(&tracked.record) && (tracked.object_status == ObjectStatus::Live) == live
        });
        let token = |record: &Record| {
            state
                .intents
                .values()
                .find(|open| open.intent.record.object == record.object)
                .map(|open| open.intent.token)
        };
        found.map(|tracked| (tracked.record.clone(), token(&tracked.record))).collect()
    };
    let classes: [Vec<_>; 3] = [
        creates.map(|intent| (intent.record.clone(), Some(intent.token))).collect(),
        tracked(false),
        tracked(true),
    ];
    if nested.is_some() {
        return classes.concat();
    }
    classes.into_iter().find(|class| !class.is_empty()).unwrap_or_default()
}

impl Engine {
    pub async fn discard(
        &self,
        stack: &str,
        id: &str,
        apply_options: &ApplyOptions,
        reviewer: &dyn Reviewer,
    ) -> Result<DeploymentOutcome> {
        let session = self.lease_existing(stack, apply_options.wait).await?;
        let outcome = session.discard(id, apply_options, reviewer).await;
        session.close(outcome).await
    }
}

impl Session<'_> {
    async fn discard(
        &self,
        id: &str,
        apply_options: &ApplyOptions,
        reviewer: &dyn Reviewer,
    ) -> Result<DeploymentOutcome> {
        self.refuse_if_frozen()?;
        let stack = &self.stack_ref.stack;
        let meant = self.journal.with_state(|state| named(state, id));
        if meant.is_empty() {
            return Err(EngineError::refused(format!("stack {stack} tracks no resource {id}")));
        }
        self.recover(apply_options, reviewer).await?;
        // Recovery may have settled what was meant. Nothing else is ever discarded in its place.
        let targets: Vec<_> = self.journal.with_state(|state| {
            let still_there = meant.iter().filter_map(|(record, token)| {
                let token = token.filter(|token| state.intents.contains_key(token));
                let tracked = state.objects.get(record.object).map(|tracked| tracked.record.clone());
                Some((tracked.or(token.map(|_| record.clone()))?, token))
            });
            still_there.collect()
        });
        if targets.is_empty() {
            return Ok(self.conclusion(false));
        }
        let records: Vec<_> = targets.iter().map(|(record, _)| record.clone()).collect();
        reviewer.review(ApprovalRequest::Discard { stack, records: &records }).await?;
        let number = self.begin(Started {
            operation: Operation::Discard,
            provenance: apply_options.provenance.clone(),
            restores: None,
            inputs: self.journal.with_state(|state| state.head.inputs.clone()),
            options: PlanOptions::default(),
            on_failure: apply_options.on_failure,
            approved: None,
            steps: [("discard".to_owned(), records.iter().map(|record| record.address.clone()).collect())]
                .into(),
        })?;
        let run = Run::new(self, number, apply_options);
        for (record, token) in targets {
            run.record(StackEvent::Discarded(ObjectDropped::of(&record, token, Some(Reason::Forgotten))))?;
        }
        run.finish(Status::Succeeded, None)?;
        Ok(self.conclusion(true))
    }
}
