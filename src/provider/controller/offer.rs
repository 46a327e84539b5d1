//! A built-in type as a provider, with a schema of its own and a service that starts on first use.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use super::{Controller, Kind, Result};
use crate::model::schema::Schema;
use crate::model::state::Record;
use crate::model::value::Map;
use crate::provider::{Call, ErrorCode, Outcome, Provider, ProviderError, Subject};

pub trait BuiltIn: Kind {
    fn schema(&self) -> &'static str;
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

pub fn offer<K: BuiltIn>(kind: K, shared: &Arc<Shared<K::Service>>) -> Result<Offer, String> {
    let kind = Arc::new(kind);
    let schema = Schema::built_in(kind.schema(), kind.clone())?;
    Ok((schema, Arc::new(Offered { kind, shared: shared.clone() })))
}

struct Offered<K: Kind> {
    kind: Arc<K>,
    shared: Arc<Shared<K::Service>>,
}

impl<K: Kind> Offered<K> {
    async fn controller(&self, record: &Record) -> Result<Controller<'_, K::Service>> {
        if let Some(why) = self.kind.objection(record) {
            return Err(ProviderError::new(ErrorCode::Unavailable, why));
        }
        let service = self.shared.service.get_or_try_init(&self.shared.start).await?;
        Ok(Controller { kind: self.kind.as_ref(), service })
    }

    async fn apply(&self, call: Call<'_>, may_have_acted: bool) -> Outcome {
        match self.controller(&call.intent.record).await {
            Ok(controller) => controller.apply(call, may_have_acted).await,
            Err(error) => error.into(),
        }
    }
}

#[async_trait]
impl<K: Kind> Provider for Offered<K> {
    fn objection(&self, record: &Record) -> Option<String> {
        self.kind.objection(record)
    }

    async fn prepare(&self, subject: Subject<'_>) -> Result<Map> {
        self.controller(subject.record).await?.check_free(subject).await.map(|()| Map::new())
    }

    async fn overwritten(&self, subject: Subject<'_>, previous: &Record) -> Result<Map> {
        self.controller(subject.record).await?.overwritten(subject, previous).await
    }

    async fn write(&self, call: Call<'_>) -> Outcome {
        self.apply(call, false).await
    }

    async fn settle(&self, call: Call<'_>) -> Outcome {
        self.apply(call, true).await
    }

    async fn read(&self, subject: Subject<'_>) -> Result<Option<Map>> {
        self.controller(subject.record).await?.read(subject).await
    }

    async fn find(&self, subject: Subject<'_>) -> Result<Option<Map>> {
        self.controller(subject.record).await?.find(subject).await
    }
}
