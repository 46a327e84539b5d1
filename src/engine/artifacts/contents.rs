//! The contents of `Source` files: hashed when planning, sealed into the ledger before a deployment
//! starts, and read back one at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::sync::LazyLock;

use async_trait::async_trait;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::engine::session::Session;
use crate::engine::{EngineError, Result};
use crate::ledger::{Ledger, LedgerError};
use crate::model::diff::ResourceChange;
use crate::model::lookup::Lookup;
use crate::model::plan::ActionPlan;
use crate::model::seal::{Keyring, sha256};
use crate::model::state::{Inputs, Operation, StackRef, Target};
use crate::model::value::Value;
use crate::provider::{Contents, hash_source, read_source};

/// Small files share a commit until their sealed bodies reach this size.
const BATCH_BYTES: usize = 2 << 20;

pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    spawn_blocking(work).await.map_err(|error| EngineError::Failed(error.to_string()))?
}

/// For work that holds a whole content. The allocator keeps a thread's buffers until that thread runs again,
/// so in the shared pool each idle thread would hold on to a file.
async fn on_contents_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    static POOL: LazyLock<io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_current_thread().max_blocking_threads(1).build());
    let pool = POOL.as_ref().map_err(|error| EngineError::Failed(error.to_string()))?;
    pool.spawn_blocking(work).await.map_err(|error| EngineError::Failed(error.to_string()))?
}

/// The answer to `Lookup::FileHash`.
pub async fn hash(path: &str) -> Result<Value, String> {
    let path = path.to_owned();
    let hashed =
        off_thread(move || hash_source(&path).map_err(|error| EngineError::refused(error.to_string())));
    hashed.await.map(Value::Text).map_err(|error| error.to_string())
}

/// Which blob holds which content, learnt from a stack's deployments, newest first and only as far back
/// as is needed.
#[derive(Default)]
pub(super) struct ContentIndex {
    blobs: HashMap<String, String>,
    starts_read: BTreeSet<i64>,
}

impl ContentIndex {
    pub(super) async fn blob_of(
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
        let (body, keys) = (self.ledger.blob(&blob).await?, self.keys.clone());
        let copy = on_contents_thread(move || {
            let sealed =
                serde_json::from_str(&body).map_err(|error| LedgerError::Damaged(error.to_string()))?;
            drop(body);
            into.write_all(&keys.open_bytes(&sealed)?).map_err(|error| EngineError::Failed(error.to_string()))
        });
        copy.await
    }
}

#[async_trait]
impl Contents for StoredContents {
    async fn copy(&self, stack_ref: &StackRef, sha256: &str, into: File) -> Result<(), String> {
        self.write_out(stack_ref, sha256, into).await.map_err(|error| error.to_string())
    }
}

/// A file as a blob's hash and body, if it is still what the plan saw.
fn seal_file(path: &str, content: &str, keys: &Keyring) -> Result<(String, String)> {
    let bytes =
        read_source(path).map_err(|error| EngineError::refused(format!("cannot read {path}: {error}")))?;
    if sha256(&bytes) != content {
        return Err(EngineError::Stale(format!("{path} has changed since the plan was made; plan again")));
    }
    let sealed = keys.seal_bytes(&bytes)?;
    drop(bytes);
    let body = serde_json::to_string(&sealed).map_err(|error| EngineError::Failed(error.to_string()))?;
    Ok((sha256(&body), body))
}

/// The files that a plan overwrites whose present content no record or earlier `Source` holds.
fn overwritten_unrecorded(plan: &ActionPlan, current: Option<&Inputs>) -> Vec<String> {
    let drifted: BTreeSet<_> =
        plan.changes.observed.drift.iter().map(|drift| drift.recorded.object).collect();
    let files =
        plan.changes.resources.iter().filter(|change| {
            plan.stack_ref.target == Target::Live && change.resource_type == "Local::FS::File"
        });
    let at_risk = |change: &ResourceChange| {
        let old = change.subject.as_ref()?;
        let rewritten = change
            .changed_properties()
            .any(|property| ["Content", "Sha256"].contains(&&*property.name) && property.after.is_some());
        let is_held = match old.properties.get("Content") {
            Some(content) => content.as_map().is_none(),
            None => {
                let content = old.properties.get("Sha256").and_then(Value::scalar);
                content
                    .zip(current)
                    .is_some_and(|(content, inputs)| inputs.template.files.contains_key(content))
                    && !old.imported
                    && !drifted.contains(&old.object)
            }
        };
        let path = old
            .physical_id
            .scalar()
            .filter(|path| std::fs::symlink_metadata(path).is_ok_and(|about| about.is_file()))?;
        (rewritten && !is_held).then(|| path.to_owned())
    };
    files.filter_map(at_risk).collect()
}

impl Session<'_> {
    /// Makes each content that a plan's template names durable. Returns the blobs' hashes by content.
    pub async fn store_contents(
        &self,
        plan: &ActionPlan,
        operation: Operation,
    ) -> Result<BTreeMap<String, String>> {
        let lookups = plan.inputs.iter().flat_map(|inputs| &inputs.lookups);
        let sources = lookups.filter_map(|(lookup, hash)| match lookup {
            Lookup::FileHash { path } => Some((hash.scalar()?.to_owned(), path.clone())),
            _ => None,
        });
        let mut sources: BTreeMap<String, String> = sources.collect();
        let current = self.journal.with_state(|state| state.head.inputs.clone());
        // The undo needs a copy of what is overwritten. A file that is too large or unreadable has none.
        for path in overwritten_unrecorded(plan, current.as_deref()) {
            if let Ok(Value::Text(content)) = hash(&path).await {
                sources.entry(content).or_insert(path);
            }
        }
        // What is about to be written is sealed anew, in case the key of its earlier copy is lost.
        let changing = plan.changes.resources.iter().filter(|change| change.may_call());
        let changing: BTreeSet<&str> = changing
            .filter_map(|change| change.desired.as_ref()?.properties.get("Sha256")?.scalar())
            .collect();

        let (mut files, mut index) = (BTreeMap::new(), ContentIndex::default());
        let (mut batch, mut bytes) = (BTreeMap::new(), 0);
        for (content, path) in sources {
            let stored = match &current {
                _ if operation == Operation::Rollback => {
                    index.blob_of(self.ledger, &self.stack_ref, &content).await?
                }
                Some(inputs) if !changing.contains(&*content) => inputs.template.files.get(&content).cloned(),
                _ => None,
            };
            if let Some(blob) = stored {
                files.insert(content, blob);
                continue;
            }
            let (keys, expected) = (self.context.keys.clone(), content.clone());
            let (blob, body) = on_contents_thread(move || seal_file(&path, &expected, &keys)).await?;
            bytes += body.len();
            batch.insert(blob.clone(), body);
            files.insert(content, blob);
            if bytes >= BATCH_BYTES {
                self.commit_blobs(std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
        }
        self.commit_blobs(batch).await.map(|()| files)
    }

    async fn commit_blobs(&self, blobs: BTreeMap<String, String>) -> Result<()> {
        Ok(self.ledger.store_blobs(blobs, self.context.keys.key_in_use()).await?)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::{thread, time::Duration};

    #[tokio::test]
    async fn contents_that_come_at_once_pass_through_one_thread() {
        let work = || {
            thread::sleep(Duration::from_millis(5));
            Ok(thread::current().id())
        };
        let ran = futures_util::future::try_join_all((0..8).map(|_| super::on_contents_thread(work))).await;
        let threads = HashSet::<_>::from_iter(ran.unwrap());
        assert_eq!(threads.len(), 1);
        assert!(!threads.contains(&thread::current().id()));
    }
}
