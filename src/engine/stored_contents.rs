//! Reads the contents of `Source` files back from the ledger, one at a time.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Write;

use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::error::{EngineError, Result};
use crate::ledger::{Ledger, LedgerError};
use crate::model::seal::Keyring;
use crate::model::state::StackRef;
use crate::provider::Contents;

pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    spawn_blocking(work).await.map_err(|error| EngineError::Failed(error.to_string()))?
}

/// Which blob holds which content, learnt from a stack's deployments, newest first and only as far back
/// as is needed.
#[derive(Default)]
pub struct ContentIndex {
    blobs: HashMap<String, String>,
    starts_read: BTreeSet<i64>,
}

impl ContentIndex {
    pub async fn blob_of(
        &mut self,
        ledger: &Ledger,
        stack_ref: &StackRef,
        content: &str,
    ) -> Result<Option<String>> {
        if !self.blobs.contains_key(content) {
            let stack_id = stack_ref.stack_id.to_string();
            for seq in ledger.deployment_starts(&stack_id).await? {
                if self.starts_read.contains(&seq) {
                    continue;
                }
                let started = ledger.start_at(&stack_id, seq).await?;
                for (content, blob) in started.inputs.iter().flat_map(|inputs| &inputs.template.files) {
                    self.blobs.entry(content.clone()).or_insert_with(|| blob.clone());
                }
                self.starts_read.insert(seq);
                if self.blobs.contains_key(content) {
                    break;
                }
            }
        }
        Ok(self.blobs.get(content).cloned())
    }
}

pub struct StoredContents {
    ledger: Ledger,
    keys: Keyring,
    /// By stack. The lock is held through each copy, so that only one content is in memory.
    indexes: Mutex<HashMap<uuid::Uuid, ContentIndex>>,
}

impl StoredContents {
    pub fn new(ledger: Ledger, keys: Keyring) -> Self {
        Self { ledger, keys, indexes: Mutex::default() }
    }

    async fn write_out(&self, stack_ref: &StackRef, content: &str, mut into: File) -> Result<()> {
        let mut indexes = self.indexes.lock().await;
        let blob =
            indexes.entry(stack_ref.stack_id).or_default().blob_of(&self.ledger, stack_ref, content).await?;
        let blob = blob.ok_or_else(|| {
            EngineError::Failed(format!(
                "the ledger holds only the hash of that content ({content}), not a copy"
            ))
        })?;
        let body = self.ledger.blob(&blob).await?;
        let sealed = serde_json::from_str(&body).map_err(|error| LedgerError::Damaged(error.to_string()))?;
        drop(body);
        // Not in the pool of threads, where the allocator would keep a file's buffers for each.
        into.write_all(&self.keys.open_bytes(&sealed)?)
            .map_err(|error| EngineError::Failed(error.to_string()))
    }
}

#[async_trait]
impl Contents for StoredContents {
    async fn copy(&self, stack_ref: &StackRef, sha256: &str, into: File) -> Result<(), String> {
        self.write_out(stack_ref, sha256, into).await.map_err(|error| error.to_string())
    }
}
