//! Providers in the caller's own process.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value as Json;

use crate::model::value::{Map, Value, number};
use crate::provider::{self as inner, ErrorCode, Subject, WriteOutcome, protocol};

/// Makes the objects of one resource type real.
///
/// The rules are a plugin's. Above all, a call that comes again with the same [`Call::token`], as it does
/// after a crash, must give the same result without a second effect. Calls run side by side on threads of
/// their own, so they may block. After a panic the outcome counts as unknown, and the call is made again.
pub trait Provider: Send + Sync + 'static {
    /// The type's CloudFormation resource schema, as JSON text.
    fn schema(&self) -> String;

    /// Returns the new object's model: its properties, with its primary identifier and other attributes.
    fn create(&self, call: &Call) -> Result<Json, ProviderError>;

    /// Returns the object's model, or `None` if it is gone.
    fn read(&self, call: &Call) -> Result<Option<Json>, ProviderError>;

    /// Returns the object's new model.
    fn update(&self, call: &Call) -> Result<Json, ProviderError>;

    /// An object that is gone already counts as deleted.
    fn delete(&self, call: &Call) -> Result<(), ProviderError>;
}

/// What a provider is asked. Secrets are in the clear. A number that a 64-bit integer or float cannot hold
/// comes as a string of its digits, and a model may give it back that way.
#[non_exhaustive]
pub struct Call {
    /// The idempotency token, which is in the ledger before a changing call is made.
    pub token: String,
    /// The resource's logical id.
    pub logical_id: String,
    /// Its properties. Once the object exists they include its primary identifier, and a read gets only that.
    pub properties: Json,
    /// In an update, the properties before it. Otherwise null.
    pub previous: Json,
}

/// Why a provider's call did not succeed.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ProviderError(inner::HandlerError);

impl ProviderError {
    /// `code` is one of CloudFormation's handler error codes, such as `AlreadyExists` or `InvalidRequest`.
    /// `Throttling`, `NetworkFailure`, `ResourceConflict` and `ServiceInternalError` are retried.
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self(inner::HandlerError::new(ErrorCode::parse(code), message))
    }
}

pub(super) struct Linked(pub Arc<dyn Provider>);

impl Linked {
    /// Answers a request of the plugins' protocol. None is an object that is gone.
    async fn answer(&self, request: protocol::HandlerRequest<'_>) -> Result<Option<Map>, WriteOutcome> {
        let call = Call {
            token: request.token.to_string(),
            logical_id: request.record.address.clone(),
            properties: request.properties.to_masked_json(),
            previous: request.previous.unwrap_or_default().to_masked_json(),
        };
        let (provider, action) = (self.0.clone(), request.action);
        let answered = tokio::task::spawn_blocking(move || match action {
            "CREATE" => provider.create(&call).map(Some),
            "UPDATE" => provider.update(&call).map(Some),
            "DELETE" => provider.delete(&call).map(|()| None),
            _ => provider.read(&call),
        });
        let unknown =
            |why: &str| WriteOutcome::Unknown(inner::HandlerError::new(ErrorCode::InternalFailure, why));
        let model_of = |json| {
            let mut model = Value::from_json(json);
            number::restore_echoes(&Value::Map(request.record.properties.clone()), &mut model);
            model
        };
        match answered.await.map_err(|_| unknown("the provider panicked"))?.map(|json| json.map(model_of)) {
            Ok(None) => Ok(None),
            Ok(Some(Value::Map(model))) => Ok(Some(protocol::model(model))),
            Ok(Some(_)) => Err(unknown("the provider's model is not a JSON object")),
            Err(ProviderError(error)) => Err(WriteOutcome::Failed(error)),
        }
    }
}

#[async_trait]
impl inner::ResourceProvider for Linked {
    async fn write(&self, call: inner::WriteCall<'_>) -> WriteOutcome {
        match protocol::write_request(call) {
            Ok(request) => self
                .answer(request)
                .await
                .map_or_else(|end| end, |it| WriteOutcome::Done(it.unwrap_or_default())),
            Err(error) => WriteOutcome::Failed(error.into()),
        }
    }

    async fn read(&self, subject: Subject<'_>) -> Result<Option<Map>, inner::HandlerError> {
        match self.answer(protocol::read_request(subject, uuid::Uuid::new_v4(), None)?).await {
            Err(WriteOutcome::Failed(error) | WriteOutcome::Unknown(error))
                if error.code != ErrorCode::NotFound =>
            {
                Err(error)
            }
            found => Ok(found.ok().flatten()),
        }
    }
}
