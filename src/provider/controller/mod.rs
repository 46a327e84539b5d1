//! Read, compare, apply: makes a provider of a few small functions, for services that have no tokens.
//!
//! A name is checked to be free before a create's intent is recorded. So whatever has that name after a
//! crash, and looks as it should, is ours, and settling a call only has to do what is still missing.

mod sub_items;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

pub use sub_items::{Item, SubItems};

use super::{Call, ErrorCode, Outcome, Provider, ProviderError, Subject};
use crate::schema::{Rules, Schema};
use crate::state::{Record, Verb};
use crate::value::{Map, Unrevealable, Value};

pub type Result<T, E = ProviderError> = std::result::Result<T, E>;

/// One resource type. An error with the code `NetworkFailure` says that a change may have been made.
#[async_trait]
pub trait Kind: Rules + 'static {
    /// What the provider's types share, such as clients or connections.
    type Service: Send + Sync + 'static;

    fn schema(&self) -> &'static str;

    /// The object, as a message names it.
    fn label(&self, record: &Record) -> String;

    /// Why this process may not touch the object, if it may not.
    fn objection(&self, _record: &Record) -> Option<String> {
        None
    }

    /// The models, without sub-items, of the objects that the record could mean.
    async fn candidates(&self, service: &Self::Service, record: &Record) -> Result<Vec<Map>>;

    /// Whether a record says what a property is, itself or through another that stands in for it.
    fn governs(&self, record: &Record, property: &str) -> bool {
        record.properties.contains_key(property)
    }

    /// Tells several candidates apart.
    fn matches(&self, _record: &Record, _candidate: &Map) -> bool {
        true
    }

    /// Refuses a create that could not succeed, for a reason other than a candidate.
    async fn check_room(&self, _service: &Self::Service, _record: &Record) -> Result<()> {
        Ok(())
    }

    /// Makes the object without its sub-items. It must fail with `AlreadyExists` rather than overwrite.
    async fn create(&self, service: &Self::Service, job: &Job<'_>) -> Result<()>;

    /// Whether what is found under the name of an interrupted create is what that create would leave.
    fn is_made_by(&self, job: &Job<'_>, found: &Map) -> bool {
        let is_sub_item = |name: &str| self.sub_items().iter().any(|items| items.property() == name);
        job.wanted
            .keys()
            .all(|name| is_sub_item(name) || !found.contains_key(name) || !job.differs(name, found))
    }

    /// Brings what was found in line with what is wanted. Doing so twice must be harmless.
    async fn modify(&self, service: &Self::Service, job: &Job<'_>, found: &Map) -> Result<()>;

    async fn remove(&self, service: &Self::Service, record: &Record) -> Result<()>;

    /// In the order in which they are added. They are removed in the reverse.
    fn sub_items(&self) -> &[&dyn SubItems<Self::Service>] {
        &[]
    }
}

/// A create or an update.
pub struct Job<'a> {
    pub call: Call<'a>,
    /// The properties, with what an undo puts back and the defaults of what a create leaves out or an
    /// update drops.
    pub wanted: Map,
}

impl<'a> Job<'a> {
    fn new(call: Call<'a>, defaults: Map) -> Self {
        let mut job = Self { call, wanted: call.intent.record.properties.clone() };
        if let Some(previous) = call.previous.filter(|_| call.intent.undoing) {
            for (name, found) in &previous.overwritten {
                job.wanted.entry(name.clone()).or_insert_with(|| found.clone());
            }
        }
        for (name, value) in defaults {
            if call.intent.verb == Verb::Create || job.drops(&name) {
                job.wanted.entry(name).or_insert(value);
            }
        }
        job
    }

    pub fn record(&self) -> &'a Record {
        &self.call.intent.record
    }

    /// What an update may take away: the earlier value of a property, unless it is to remove nothing.
    pub fn removable(&self, name: &str) -> Option<&'a Value> {
        self.call.previous.filter(|_| !self.call.intent.additive)?.properties.get(name)
    }

    /// Whether a property goes back to its default. An undo does not guess that for an imported object.
    pub fn drops(&self, name: &str) -> bool {
        self.removable(name).is_some()
            && !self.wanted.contains_key(name)
            && !(self.call.intent.undoing && self.record().imported)
    }

    /// Whether a property is wanted, and is not so in a model.
    pub fn differs(&self, name: &str, model: &Map) -> bool {
        self.wanted.get(name).is_some_and(|value| !self.call.schema.same(name, Some(value), model.get(name)))
    }

    /// Whether a write-only property has to be sent, as no read can tell.
    pub fn resends(&self, name: &str) -> bool {
        self.wanted.contains_key(name)
            && self.call.previous.is_none_or(|before| before.unsure || self.differs(name, &before.properties))
    }
}

/// A scalar property's text, looking inside a secret.
pub fn optional<'m>(properties: &'m Map, name: &str) -> Result<Option<&'m str>> {
    match properties.get(name).and_then(Value::missing_key) {
        Some(key) => Err(Unrevealable::Sealed(key).into()),
        None => Ok(properties.get(name).and_then(Value::scalar)),
    }
}

pub fn required<'m>(properties: &'m Map, name: &str) -> Result<&'m str> {
    optional(properties, name)?
        .ok_or_else(|| ProviderError::new(ErrorCode::InvalidRequest, format!("{name} has no value")))
}

pub fn model<const N: usize>(entries: [(&str, Value); N]) -> Map {
    entries.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

pub fn already_exists(label: &str) -> ProviderError {
    let why = format!("{label} already exists; `stackledger import` or `deploy --additive` takes it over");
    ProviderError::new(ErrorCode::AlreadyExists, why)
}

/// A provider's service, started when the first of its types needs it.
pub struct Shared<S> {
    service: OnceCell<S>,
    start: Box<dyn Fn() -> BoxFuture<'static, Result<S>> + Send + Sync>,
}

impl<S> Shared<S> {
    pub fn new<F: Future<Output = Result<S>> + Send + 'static>(
        start: impl Fn() -> F + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { service: OnceCell::new(), start: Box::new(move || start().boxed()) })
    }
}

/// A type's schema with the provider that serves it, ready for the registry.
pub type Offer = (Schema, Arc<dyn Provider>);

pub fn offer<K: Kind>(kind: K, shared: &Arc<Shared<K::Service>>) -> Result<Offer, String> {
    let kind = Arc::new(kind);
    let schema = Schema::built_in(kind.schema(), kind.clone())?;
    Ok((schema, Arc::new(Controller { kind, shared: shared.clone() })))
}

struct Controller<K: Kind> {
    kind: Arc<K>,
    shared: Arc<Shared<K::Service>>,
}

impl<K: Kind> Controller<K> {
    async fn service(&self, record: &Record) -> Result<&K::Service> {
        match self.kind.objection(record) {
            Some(why) => Err(ProviderError::new(ErrorCode::Unavailable, why)),
            None => self.shared.service.get_or_try_init(&self.shared.start).await,
        }
    }

    async fn locate(&self, schema: &Schema, record: &Record) -> Result<Option<Map>> {
        let mut found = self.kind.candidates(self.service(record).await?, record).await?;
        if found.len() <= 1 {
            return Ok(found.pop());
        }
        let matching: Vec<&Map> = found.iter().filter(|it| self.kind.matches(record, it)).collect();
        if let [only] = matching[..] {
            return Ok(Some(only.clone()));
        }
        let ids = found.iter().filter_map(|it| Some(schema.identify(it).ok()?.physical_id.to_string()));
        let why =
            format!("{} could be any of: {}", self.kind.label(record), ids.collect::<Vec<_>>().join(", "));
        Err(ProviderError::new(ErrorCode::InvalidRequest, why))
    }

    fn gone(&self, record: &Record) -> ProviderError {
        let why = format!("{} no longer exists; `deploy --refresh` makes it again", self.kind.label(record));
        ProviderError::new(ErrorCode::NotFound, why)
    }

    /// The sub-items, then the model of what is there now.
    async fn complete(&self, job: &Job<'_>) -> Result<Map> {
        let record = job.record();
        sub_items::converge(self.kind.sub_items(), self.service(record).await?, job).await?;
        let found = self.locate(job.call.schema, record).await?.ok_or_else(|| self.gone(record))?;
        Ok(as_recorded(job.call.schema, record, found))
    }

    async fn create(&self, job: &Job<'_>, may_have_acted: bool) -> Result<Map> {
        let (schema, record) = (job.call.schema, job.record());
        let service = self.service(record).await?;
        // A read that fails says nothing of what the earlier call did.
        let unsettled = |error| ProviderError { code: ErrorCode::NetworkFailure, ..error };
        let mut found =
            if may_have_acted { self.locate(schema, record).await.map_err(unsettled)? } else { None };
        if found.is_none() {
            match self.kind.create(service, job).await {
                // The earlier call was still on its way.
                Err(error) if may_have_acted && error.code == ErrorCode::AlreadyExists => {
                    found = Some(self.locate(schema, record).await?.ok_or(error)?);
                }
                created => created?,
            }
        }
        match found {
            Some(found) if self.kind.is_made_by(job, &found) => {
                self.kind.modify(service, job, &found).await?
            }
            Some(_) => return Err(already_exists(&self.kind.label(record))),
            None => {}
        }
        let error = match self.complete(job).await {
            Ok(model) => return Ok(model),
            Err(error) => error,
        };
        // The object is there now, so a failure must either name it or leave the call to be settled.
        match self.locate(schema, record).await {
            Ok(left_behind) if !error.code.is_inconclusive() => Err(ProviderError { left_behind, ..error }),
            _ => Err(ProviderError { code: ErrorCode::NetworkFailure, ..error }),
        }
    }

    async fn update(&self, job: &Job<'_>) -> Result<Map> {
        let record = job.record();
        let found = self.locate(job.call.schema, record).await?.ok_or_else(|| self.gone(record))?;
        self.kind.modify(self.service(record).await?, job, &found).await?;
        // `Unavailable` would tell the engine that nothing has changed.
        self.complete(job).await.map_err(|error| match error.code {
            ErrorCode::Unavailable => ProviderError { code: ErrorCode::NetworkFailure, ..error },
            _ => error,
        })
    }

    async fn delete(&self, schema: &Schema, record: &Record) -> Result<Map> {
        let service = self.service(record).await?;
        let first: Vec<_> = self.kind.sub_items().iter().filter(|it| it.go_before_parent()).collect();
        if !first.is_empty() && self.locate(schema, record).await?.is_some() {
            for items in first.into_iter().rev() {
                sub_items::remove_all(*items, service, record).await?;
            }
        }
        self.kind.remove(service, record).await.map(|()| Map::new())
    }

    async fn apply(&self, call: Call<'_>, may_have_acted: bool) -> Outcome {
        let job = Job::new(call, self.kind.defaults());
        let applied = match call.intent.verb {
            Verb::Create => self.create(&job, may_have_acted).await,
            Verb::Update => self.update(&job).await,
            Verb::Delete => self.delete(call.schema, job.record()).await,
        };
        match applied {
            Ok(model) => Outcome::Done(model),
            Err(error) if error.code == ErrorCode::NetworkFailure => Outcome::Unknown(error),
            Err(error) => Outcome::Failed(error),
        }
    }
}

/// Spells what is unchanged as the record does, and keeps secret whatever has taken a secret's place.
fn as_recorded(schema: &Schema, record: &Record, mut model: Map) -> Map {
    for (name, recorded) in &record.properties {
        match model.get_mut(name) {
            Some(seen) if schema.same(name, Some(recorded), Some(seen)) => seen.clone_from(recorded),
            Some(seen) if recorded.has_secret() => *seen = std::mem::take(seen).concealed(),
            _ => {}
        }
    }
    model
}

#[async_trait]
impl<K: Kind> Provider for Controller<K> {
    fn objection(&self, record: &Record) -> Option<String> {
        self.kind.objection(record)
    }

    async fn prepare(&self, Subject { schema, record, .. }: Subject<'_>) -> Result<Map> {
        self.kind.check_room(self.service(record).await?, record).await?;
        match self.locate(schema, record).await? {
            Some(_) => Err(already_exists(&self.kind.label(record))),
            None => Ok(Map::new()),
        }
    }

    async fn overwritten(&self, subject: Subject<'_>, previous: &Record) -> Result<Map> {
        let is_new = |name: &String| {
            subject.record.properties.contains_key(name) && !self.kind.governs(previous, name)
        };
        if !subject.record.properties.keys().any(is_new) {
            return Ok(Map::new());
        }
        let found = self.read(subject).await?.unwrap_or_default();
        Ok(found.into_iter().filter(|(name, _)| is_new(name)).collect())
    }

    async fn write(&self, call: Call<'_>) -> Outcome {
        self.apply(call, false).await
    }

    async fn settle(&self, call: Call<'_>) -> Outcome {
        self.apply(call, true).await
    }

    async fn read(&self, Subject { schema, record, .. }: Subject<'_>) -> Result<Option<Map>> {
        let Some(mut found) = self.locate(schema, record).await? else { return Ok(None) };
        // An import may name another object than the template does, and the sub-items are that one's.
        let mut actual = record.clone();
        actual.properties.extend(schema.fixed_name(&found).unwrap_or_default());
        for items in self.kind.sub_items().iter().filter(|it| record.properties.contains_key(it.property())) {
            let value = sub_items::report(*items, self.service(record).await?, &actual).await?;
            found.insert(items.property().to_owned(), value);
        }
        Ok(Some(as_recorded(schema, record, found)))
    }

    /// A name that waits for a resource which is yet to be made is nobody's.
    async fn find(&self, subject: Subject<'_>) -> Result<Option<Map>> {
        let is_named = subject.schema.has_required(&subject.record.properties);
        if is_named { self.read(subject).await } else { Ok(None) }
    }
}
