//! Reads every object of a stack and holds it against its record.

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use crate::engine::apply::calls::read_retrying;
use crate::engine::apply::run::Run;
use crate::engine::apply::settle::with_model;
use crate::engine::session::Session;
use crate::engine::{ApplyOptions, ApprovalRequest, Context, Engine, EngineError, Result, Reviewer};
use crate::model::diff::{Drift, Observed, as_found};
use crate::model::schema::Schema;
use crate::model::seal::SealError;
use crate::model::state::{
    Operation, PlanOptions, Record, StackEvent, StackRef, Started, State, Status, WorldRead,
};
use crate::model::value::{Map, Scrubber};
use crate::provider::{HandlerError, ResolvedProvider, Subject};

/// What a read of a whole stack found.
#[derive(Default)]
pub struct DriftReport {
    pub stack_ref: StackRef,
    pub read: usize,
    pub drift: Vec<Drift>,
    /// The addresses that cannot be compared, each with the reason.
    pub skipped: Vec<(String, String)>,
    /// The addresses whose read failed, each with the error.
    pub failed: Vec<(String, String)>,
    /// The deployment that recorded this. None if there was nothing to record, or it could not be.
    pub deployment: Option<i64>,
}

impl Context {
    /// A provider's model as it may be kept: secret attributes and echoed secrets concealed.
    pub fn concealed(&self, served: &ResolvedProvider, requests: &[&Record], mut model: Map) -> Map {
        model.values().for_each(|value| self.keys.open(value));
        let scrubber = Scrubber::of(requests.iter().flat_map(|record| record.values()));
        model.iter_mut().for_each(|(_, value)| *value = scrubber.value(std::mem::take(value)));
        served.schema.conceal_model(model)
    }
}

impl Engine {
    /// An object's model. None if it is gone.
    pub async fn read(
        &self,
        served: &ResolvedProvider,
        stack_ref: &StackRef,
        record: &Record,
        context: &Context,
    ) -> Result<Option<Map>, HandlerError> {
        let subject = Subject { stack_ref, schema: &served.schema, record };
        let model = read_retrying(&self.ambient, || served.provider.read(subject)).await?;
        Ok(model.map(|model| context.concealed(served, &[record], model)))
    }

    /// Only the differences are kept, so memory does not grow with what the objects hold.
    pub async fn survey(&self, state: &State, context: &Context, concurrency: usize) -> DriftReport {
        let stack_ref = &state.head.stack_ref;
        let look = async |record: &Arc<Record>| -> Result<Result<Option<Drift>, &str>, String> {
            let served = context
                .registry
                .served(stack_ref.target, &record.resource_type)
                .map_err(|error| error.message)?;
            if !served.readable {
                return Ok(Err("its type cannot be read"));
            }
            if state.intents.values().any(|open| open.intent.record.object == record.object) {
                return Ok(Err("a call for it is not settled"));
            }
            let mut visible =
                record.properties.iter().filter_map(|(name, set)| served.schema.visible(name, set));
            if let Some(key) = visible.find_map(|set| set.missing_key()) {
                return Err(SealError::MissingKey(key).to_string());
            }
            let masked = |error: HandlerError| Scrubber::of(record.values()).text(&error.to_string());
            let Some(model) = self.read(&served, stack_ref, record, context).await.map_err(masked)? else {
                return Ok(Ok(Some(Drift {
                    recorded: record.clone(),
                    found: None,
                    differences: Vec::new(),
                })));
            };
            let is_loose = served.provider.reads_loosely(record);
            let trusted = is_loose.then(|| served.schema.trust_fixed(&record.properties, model.clone()));
            let (properties, differences) =
                as_found(&served.schema, &record.properties, trusted.as_ref().unwrap_or(&model));
            if differences.is_empty() {
                return Ok(Ok(None));
            }
            let found = found_record(
                &served.schema,
                &Record { properties, ..Record::clone(record) },
                model,
                &record.properties,
            )?;
            Ok(Ok(Some(Drift { recorded: record.clone(), found: Some(Arc::new(found)), differences })))
        };
        let records: Vec<Arc<Record>> = state.objects.live().cloned().collect();
        let look = &look;
        let mut looks = stream::iter(records)
            .map(|record| async move { (look(&record).await, record) })
            .buffer_unordered(concurrency.max(1));
        let mut survey = DriftReport { stack_ref: stack_ref.clone(), ..DriftReport::default() };
        while let Some((outcome, record)) = looks.next().await {
            match outcome {
                Ok(Ok(drift)) => {
                    survey.read += 1;
                    survey.drift.extend(drift);
                }
                Ok(Err(why)) => survey.skipped.push((record.address.clone(), why.to_owned())),
                Err(error) => survey.failed.push((record.address.clone(), error)),
            }
        }
        survey.drift.sort_by(|a, b| a.recorded.address.cmp(&b.recorded.address));
        survey.skipped.sort();
        survey.failed.sort();
        survey
    }

    /// Compares a stack with the world and records any drift. With `accept`, the records are changed to
    /// what is there.
    pub async fn drift(
        &self,
        stack: &str,
        accept: bool,
        apply_options: &ApplyOptions,
        reviewer: &dyn Reviewer,
    ) -> Result<DriftReport> {
        let session = self.lease_existing(stack, apply_options.wait).await?;
        let outcome = session.drift(accept, apply_options, reviewer).await;
        session.close(outcome).await
    }
}

/// A record with a model's attributes. The properties in `compared` have been taken from the model
/// already, and must not come back as attributes that would hide them.
pub fn found_record(
    schema: &Schema,
    record: &Record,
    mut model: Map,
    compared: &Map,
) -> Result<Record, String> {
    let identifies =
        |name: &String| schema.identifier_names().iter().any(|part| part.split('.').next() == Some(name));
    model.retain(|name, _| !compared.contains_key(name) || identifies(name));
    with_model(schema, record.clone(), &Map::new(), model)
}

impl DriftReport {
    pub fn into_observed(self) -> Result<Observed> {
        if self.failed.is_empty() {
            return Ok(Observed { drift: self.drift, adoptions: Vec::new() });
        }
        let failures: Vec<String> =
            self.failed.iter().map(|(address, error)| format!("cannot read {address}: {error}")).collect();
        Err(EngineError::Failed(failures.join("\n")))
    }
}

impl Session<'_> {
    /// Records what was read of the world, as the point that an undo goes back to.
    pub fn record_observed(&self, number: i64, observed: &Observed) -> Result<()> {
        if !observed.is_empty() {
            let read = WorldRead { drifted: observed.drift.len(), imported: observed.adoptions.len() };
            for event in observed.events().into_iter().chain([StackEvent::WorldRead(read)]) {
                self.journal.record(Some(number), event)?;
            }
        }
        Ok(())
    }

    async fn drift(
        &self,
        accept: bool,
        apply_options: &ApplyOptions,
        reviewer: &dyn Reviewer,
    ) -> Result<DriftReport> {
        if accept {
            self.refuse_if_frozen()?;
            self.recover(apply_options, reviewer).await?;
        }
        let state = self.state();
        let mut survey = self.engine.survey(&state, &self.context, apply_options.concurrency).await;
        if survey.drift.is_empty() || state.open_deployment().is_some() {
            return Ok(survey);
        }
        let observed = Observed { drift: survey.drift.clone(), adoptions: Vec::new() };
        observed
            .events()
            .iter()
            .flat_map(StackEvent::values)
            .try_for_each(|value| self.context.keys.seal(value))?;
        if accept {
            reviewer.review(ApprovalRequest::Drift(&survey)).await?;
        }
        let addresses = survey.drift.iter().map(|drift| drift.recorded.address.clone()).collect();
        let number = self.begin(Started {
            operation: Operation::Drift,
            provenance: apply_options.provenance.clone(),
            restores: None,
            inputs: None,
            options: PlanOptions::default(),
            on_failure: apply_options.on_failure,
            approved: None,
            steps: [(if accept { "accept" } else { "drift" }.to_owned(), addresses)].into(),
        })?;
        let run = Run::new(self, number, apply_options);
        if accept {
            self.record_observed(number, &observed)?;
        } else {
            survey.drift.iter().try_for_each(|drift| run.record(drift.seen()))?;
        }
        run.finish(Status::Succeeded, None)?;
        survey.deployment = Some(number);
        Ok(survey)
    }
}
