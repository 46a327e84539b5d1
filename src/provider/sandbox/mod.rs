//! A rehearsal target: any type deploys offline, driven by its schema.

mod change;
mod invent;
mod lookups;
mod object;
mod store;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;

use super::{ErrorCode, HandlerError, ResourceProvider, Subject, WriteCall, WriteOutcome, names, random};
use crate::model::schema::insert_dotted;
use crate::model::seal::Keyring;
use crate::model::value::{Map, Value, at_dotted};
use change::SandboxChange;
use invent::Inventor;
use object::{Object, Shelf};
use store::SandboxStore;

/// The account that a stack in the sandbox is bound to.
pub const ACCOUNT: &str = "123456789012";

/// Keeps its objects in a file of its own, apart from the ledger.
pub struct Sandbox {
    store: SandboxStore,
    keys: Keyring,
    latency: Duration,
}

impl Sandbox {
    /// The file is opened when it is first needed, and created for the first write.
    pub fn new(path: PathBuf, keys: Keyring) -> Self {
        Self { store: SandboxStore::new(Some(path)), keys, latency: Duration::ZERO }
    }

    #[cfg(test)]
    pub fn in_memory(keys: Keyring) -> Self {
        Self { store: SandboxStore::new(None), keys, latency: Duration::ZERO }
    }

    /// Delays each write, as a real service would.
    pub fn with_latency(self, latency: Duration) -> Self {
        Self { latency, ..self }
    }

    pub async fn close(&self) {
        self.store.close().await;
    }

    async fn object(&self, key: &str) -> Result<Option<Object>, HandlerError> {
        self.store.get(key).await?.map(|text| Object::decode(&text, &self.keys)).transpose()
    }

    async fn find(&self, subject: Subject<'_>) -> Result<Option<Object>, HandlerError> {
        let shelf = Shelf { stack_ref: subject.stack_ref, type_name: subject.schema.type_name() };
        self.object(&shelf.object_key(&subject.record.physical_id)?).await
    }
}

#[async_trait]
impl ResourceProvider for Sandbox {
    async fn prepare(&self, subject: Subject<'_>) -> Result<Map, HandlerError> {
        let Subject { stack_ref, schema, record } = subject;
        Ok(names::generate(stack_ref, schema, &record.address, record.object.0, &record.properties))
    }

    async fn write(&self, call: WriteCall<'_>) -> WriteOutcome {
        if !self.latency.is_zero() {
            tokio::time::sleep(self.latency).await;
        }
        let change = match SandboxChange::of(call) {
            Ok(change) => change,
            Err(error) => return WriteOutcome::Failed(error),
        };
        let keys = self.keys.clone();
        match self.store.change(change.reads(), move |entries| change.apply(entries, &keys)).await {
            Ok(Ok(object)) => {
                WriteOutcome::Done(object.map(|object| object.model(call.schema)).unwrap_or_default())
            }
            Ok(Err(error)) | Err(error @ HandlerError { code: ErrorCode::Unavailable, .. }) => {
                WriteOutcome::Failed(error)
            }
            Err(error) => WriteOutcome::Unknown(error),
        }
    }

    /// A sandbox that cannot be reached says nothing of what an earlier call did.
    async fn settle(&self, call: WriteCall<'_>) -> WriteOutcome {
        match self.write(call).await {
            WriteOutcome::Failed(error) if error.code == ErrorCode::Unavailable => {
                WriteOutcome::Unknown(error)
            }
            settled => settled,
        }
    }

    async fn read(&self, subject: Subject<'_>) -> Result<Option<Map>, HandlerError> {
        Ok(self.find(subject).await?.map(|object| object.model(subject.schema)))
    }

    async fn attribute(
        &self,
        subject: Subject<'_>,
        name: &str,
        as_list: bool,
    ) -> Result<Option<Value>, HandlerError> {
        let Subject { stack_ref, schema, .. } = subject;
        let Some(object) = self.find(subject).await? else { return Ok(None) };
        let whole = object.whole();
        if let Some(value) = at_dotted(&whole, name) {
            return Ok(Some(value.clone()));
        }
        // The address is left out because it changes with a move.
        let invented =
            Inventor::new(stack_ref, schema, schema.noun(), object.seed, &whole).attribute(name, as_list);
        let mut model = Map::new();
        insert_dotted(&mut model, name, invented);
        Ok(at_dotted(&schema.conceal_model(model), name).cloned())
    }
}
