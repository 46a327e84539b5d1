//! A built-in type as a provider, with a schema of its own and a service that starts on first use.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use super::{Controller, ResourceHandler, Result};
use crate::model::schema::Schema;
use crate::model::state::Record;
use crate::model::value::Map;
use crate::provider::{ErrorCode, HandlerError, ResourceProvider, Subject, WriteCall, WriteOutcome};

pub trait BuiltIn: ResourceHandler {
    fn schema(&self) -> &'static str;
}

/// A provider's service, started when the first of its types needs it.
pub struct LazyService<S> {
    service: OnceCell<S>,
    start: Box<dyn Fn() -> BoxFuture<'static, Result<S>> + Send + Sync>,
}

impl<S> LazyService<S> {
    pub fn new<F: Future<Output = Result<S>> + Send + 'static>(
        start: impl Fn() -> F + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { service: OnceCell::new(), start: Box::new(move || start().boxed()) })
    }
}

/// A type's schema with the provider that serves it, ready for the registry.
pub type Registration = (Schema, Arc<dyn ResourceProvider>);

pub fn offer<K: BuiltIn>(kind: K, shared: &Arc<LazyService<K::Service>>) -> Result<Registration, String> {
    let kind = Arc::new(kind);
    let schema = Schema::built_in(kind.schema(), kind.clone())?;
    Ok((schema, Arc::new(RegisteredHandler { kind, shared: shared.clone() })))
}

struct RegisteredHandler<K: ResourceHandler> {
    kind: Arc<K>,
    shared: Arc<LazyService<K::Service>>,
}

impl<K: ResourceHandler> RegisteredHandler<K> {
    async fn controller(&self, record: &Record) -> Result<Controller<'_, K::Service>> {
        if let Some(why) = self.kind.objection(record) {
            return Err(HandlerError::new(ErrorCode::Unavailable, why));
        }
        let service = self.shared.service.get_or_try_init(&self.shared.start).await?;
        Ok(Controller { kind: self.kind.as_ref(), service })
    }

    async fn apply(&self, call: WriteCall<'_>, may_have_acted: bool) -> WriteOutcome {
        match self.controller(&call.intent.record).await {
            Ok(controller) => controller.apply(call, may_have_acted).await,
            Err(error) => error.into(),
        }
    }
}

#[async_trait]
impl<K: ResourceHandler> ResourceProvider for RegisteredHandler<K> {
    fn objection(&self, record: &Record) -> Option<String> {
        self.kind.objection(record)
    }

    async fn prepare(&self, subject: Subject<'_>) -> Result<Map> {
        self.controller(subject.record).await?.check_free(subject).await.map(|()| Map::new())
    }

    async fn overwritten(&self, subject: Subject<'_>, previous: &Record) -> Result<Map> {
        self.controller(subject.record).await?.overwritten(subject, previous).await
    }

    async fn write(&self, call: WriteCall<'_>) -> WriteOutcome {
        self.apply(call, false).await
    }

    async fn settle(&self, call: WriteCall<'_>) -> WriteOutcome {
        self.apply(call, true).await
    }

    async fn read(&self, subject: Subject<'_>) -> Result<Option<Map>> {
        self.controller(subject.record).await?.read(subject).await
    }

    async fn find(&self, subject: Subject<'_>) -> Result<Option<Map>> {
        self.controller(subject.record).await?.find(subject).await
    }
}
