//! Records what became of an intent. A step and the recovery after a crash both end here.

use std::sync::Arc;

use super::calls::Answer;
use super::run::{FailureKind, Run};
use super::schedule::Ending;
use crate::ledger::Result;
use crate::model::schema::{Schema, insert_dotted, overlay};
use crate::model::state::{
    Displaced, Event, Gone, Intent, ObjectId, Phase, Placed, Policy, Reason, Record, Standing, Tracked, Verb,
};
use crate::model::value::{Map, Value};
use crate::provider::{ErrorCode, ProviderError, Served};

/// The record with what a model says of its object: identifier, Ref and attributes.
pub fn with_model(
    schema: &Schema,
    mut record: Record,
    generated: &Map,
    model: Map,
) -> Result<Record, String> {
    let mut reported = std::mem::take(&mut record.attributes);
    reported.retain(|name, _| !record.properties.contains_key(name));
    overlay(&mut reported, generated);
    reported.extend(model);
    let mut whole = Map::new();
    let lasting = record.identifier.iter().filter(|(name, _)| !schema.is_changeable(name));
    lasting.for_each(|(name, value)| insert_dotted(&mut whole, name, value.clone()));
    overlay(&mut whole, &record.properties);
    overlay(&mut whole, &reported);
    let identity = schema.identify(&whole)?;
    reported.retain(|name, value| record.properties.get(name).is_none_or(|sent| !reads_alike(sent, value)));
    Ok(Record {
        physical_id: identity.physical_id,
        reference: identity.reference,
        identifier: identity.identifier,
        attributes: reported,
        ..record
    })
}

fn reads_alike(one: &Value, other: &Value) -> bool {
    one == other || one.clone().exposed() == other.clone().exposed()
}

fn has_same_id(one: &Record, other: &Record) -> bool {
    reads_alike(&one.physical_id, &other.physical_id)
}

/// A custom resource has only the attributes of its latest answer.
fn answered(schema: &Schema, intent: &Intent, model: Map) -> Result<Record, String> {
    let mut record = Record::clone(&intent.record);
    if schema.is_custom_resource() && model.contains_key("PhysicalResourceId") {
        record.attributes.clear();
    }
    with_model(schema, record, &intent.generated, model)
}

impl Run<'_> {
    pub async fn conclude(&self, served: &Served, intent: &Intent, answer: Answer) -> Result<Ending> {
        let record = intent.record.as_ref();
        match (intent.verb, answer) {
            (Verb::Delete, Answer::Done(_)) => self.removed(intent),
            (_, Answer::Done(model)) => match answered(&served.schema, intent, model) {
                Ok(done) if intent.verb == Verb::Create => self.added(intent, done),
                Ok(done) if self.is_another_object(served, &done) => self.replaced(intent, done),
                Ok(done) => self.modified(done, Some(intent), None),
                Err(why) => {
                    let error = ProviderError::new(
                        ErrorCode::InternalFailure,
                        format!("the provider reported success, but {why}"),
                    );
                    self.fail(record, Some(intent), &error, FailureKind::InDoubt)
                }
            },
            (_, Answer::Unknown(error)) => self.fail(record, Some(intent), &error, FailureKind::InDoubt),
            (verb, Answer::Failed(mut error)) => {
                match verb {
                    Verb::Create => self.track_leftover(served, intent, error.left_behind.take())?,
                    Verb::Update => self.track_partial_update(served, intent, &error).await?,
                    Verb::Delete => {}
                }
                self.fail(record, Some(intent), &error, FailureKind::Final)
            }
        }
    }

    pub fn removed(&self, intent: &Intent) -> Result<Ending> {
        let deposed = self
            .tracked(intent.record.object)
            .is_some_and(|tracked| matches!(tracked.standing, Standing::Deposed(_)));
        let reason =
            if self.notes().undoing { Some(Reason::Undone) } else { deposed.then_some(Reason::Replacement) };
        self.record(Event::Removed(Gone::of(&intent.record, Some(intent.token), reason)))
            .map(|()| Ending::Done)
    }

    /// Records a new record for a tracked object, which keeps its standing.
    pub fn modified(
        &self,
        record: Record,
        intent: Option<&Intent>,
        reason: Option<Reason>,
    ) -> Result<Ending> {
        let standing = self.tracked(record.object).map_or(Standing::Live, |tracked| tracked.standing);
        let reason = reason.or(self.notes().undoing.then_some(Reason::Undone));
        self.note_holder(&record);
        let token = intent.map(|intent| intent.token);
        self.record(Event::Modified(Placed {
            record: Arc::new(record),
            standing,
            token,
            reason,
            ..Placed::default()
        }))
        .map(|()| Ending::Done)
    }

    /// A custom resource's handler makes a replacement of an update by answering with a new physical id.
    fn is_another_object(&self, served: &Served, updated: &Record) -> bool {
        served.schema.is_custom_resource()
            && self.tracked(updated.object).is_some_and(|before| {
                before.standing == Standing::Live && !has_same_id(&before.record, updated)
            })
    }

    fn replaced(&self, intent: &Intent, updated: Record) -> Result<Ending> {
        let displaces = Some(Displaced { object: updated.object, policy: updated.replace_policy });
        let object = ObjectId(self.session.engine.ambient.uuid());
        self.added(&Intent { displaces, ..intent.clone() }, Record { object, imported: false, ..updated })
    }

    /// An earlier object of a custom resource, to which its handler gave the same id. A delete of that one
    /// would be a delete of this.
    fn namesake_of(&self, record: &Record) -> Option<Tracked> {
        let handler = record.properties.get("ServiceToken")?;
        self.session.journal.with_state(|state| {
            let mut earlier = state.objects.all().filter(|it| it.standing != Standing::Live);
            let same = earlier.find(|Tracked { record: other, .. }| {
                other.address == record.address
                    && other.properties.get("ServiceToken") == Some(handler)
                    && has_same_id(other, record)
            });
            same.cloned()
        })
    }

    fn added(&self, intent: &Intent, record: Record) -> Result<Ending> {
        let live = self.live_at(&record.address);
        let holder = self.holder_of(&record);
        let may_take = |holder: &Tracked| {
            let notes = self.notes();
            notes.recovering
                || notes.leaving.contains(&holder.record.object)
                || live.as_ref() == Some(&holder.record)
        };
        if let Some(holder) = holder.as_ref().filter(|holder| !may_take(holder)) {
            let why = format!(
                "the provider answered with {}, which {} already manages",
                record.physical_id, holder.record.address
            );
            return self.fail(
                &intent.record,
                Some(intent),
                &ProviderError::new(ErrorCode::AlreadyExists, why),
                FailureKind::Final,
            );
        }

        // A create that is settled after its deployment has moved on must not push aside what serves now.
        let is_current = self.session.journal.with_state(|state| {
            let opened = state.intents.get(&intent.token).map_or(0, |open| open.seq);
            state
                .open_deployment()
                .is_some_and(|deployment| opened > deployment.phase_seq && deployment.phase != Phase::Cleanup)
        });
        let steps_aside = !is_current
            && live.as_ref().is_some_and(|live| holder.as_ref().is_none_or(|holder| holder.record != *live));
        let policy = intent.displaces.map_or(Policy::Delete, |displaced| displaced.policy);
        let displaces = live.filter(|_| !steps_aside).map(|live| Displaced { object: live.object, policy });
        let reason = (record.lineage != record.object).then_some(Reason::Replacement);
        let namesake = self.namesake_of(&record);
        self.note_holder(&record);
        self.record(Event::Added(Placed {
            record: Arc::new(record),
            standing: if steps_aside { Standing::Deposed(Policy::Delete) } else { Standing::Live },
            displaces,
            token: Some(intent.token),
            reason: if self.notes().undoing { Some(Reason::Undone) } else { reason },
            ..Placed::default()
        }))?;
        self.notes().leaving.extend(displaces.map(|displaced| displaced.object));
        if let Some(holder) = holder.or(namesake) {
            self.record(Event::Discarded(Gone::of(&holder.record, None, Some(Reason::Obsolete))))?;
        }
        Ok(Ending::Done)
    }

    fn track_leftover(&self, served: &Served, intent: &Intent, model: Option<Map>) -> Result<()> {
        let leftover = model.and_then(|model| {
            with_model(&served.schema, Record::clone(&intent.record), &intent.generated, model).ok()
        });
        let Some(record) = leftover.filter(|record| self.holder_of(record).is_none()) else { return Ok(()) };
        let record = Arc::new(record);
        self.record(Event::Added(Placed {
            record,
            standing: Standing::Tainted,
            reason: Some(Reason::Partial),
            ..Placed::default()
        }))
    }

    /// Reads an object. None if it is gone.
    pub async fn read(&self, served: &Served, record: &Record) -> Result<Option<Map>, ProviderError> {
        let crate::engine::session::Session { engine, site, context, .. } = self.session;
        if !served.readable {
            return Err(ProviderError::new(
                ErrorCode::Unavailable,
                format!("{} cannot be read", record.resource_type),
            ));
        }
        engine.read(served, site, record, context).await
    }

    /// A failed update may have been applied in part. Whatever a read shows of that is recorded, so that
    /// the undo takes it back; where no read can tell, the record is marked unsure.
    pub async fn track_partial_update(
        &self,
        served: &Served,
        intent: &Intent,
        error: &ProviderError,
    ) -> Result<()> {
        let never_began =
            matches!(error.code, ErrorCode::Unavailable | ErrorCode::NotFound | ErrorCode::NotUpdatable);
        let Some(Tracked { record: before, .. }) =
            self.tracked(intent.record.object).filter(|_| !never_began)
        else {
            return Ok(());
        };
        let (schema, sent) = (&served.schema, &intent.record.properties);
        let found = self.read(served, &before).await.ok().flatten();
        let mut now = Record::clone(&before);
        for name in before.properties.keys().chain(sent.keys()) {
            let (old, new) = (before.properties.get(name), sent.get(name));
            if schema.same(name, old, new) {
                continue;
            }
            let alone = |value: Option<&_>| -> Map {
                value.map(|value| (name.clone(), Clone::clone(value))).into_iter().collect()
            };
            let is_visible =
                [old, new].into_iter().all(|value| schema.without_write_only(alone(value)) == alone(value));
            match found.as_ref().filter(|_| is_visible).map(|model| model.get(name)) {
                Some(seen) if schema.same(name, old, seen) => {}
                Some(seen) if schema.same(name, new, seen) => {
                    now.properties.remove(name);
                    now.properties.extend(alone(new));
                    now.attributes.remove(name);
                }
                _ => now.unsure = true,
            }
        }
        // A custom resource's handler is told what to undo by the old properties of its next request.
        if schema.is_custom_resource() && now.unsure {
            now.properties.clone_from(sent);
        }
        if now != *before {
            // What it now holds may refer to the objects that the update was pointing it to.
            now.overwritten.clone_from(&intent.record.overwritten);
            now.dependencies.extend(&intent.record.dependencies);
            self.modified(now, None, Some(Reason::Partial))?;
        }
        Ok(())
    }
}
