//! A store that fails, or takes its process down, at a chosen event.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use tokio::sync::Notify;

use super::cloud::Cloud;
use crate::ledger::{Batch, LeasedStore, LedgerError, Result, Store};
use crate::model::state::{Reason, StackEvent};

/// What happens to the commit that holds the chosen event. A commit is atomic, so these are all the
/// ways in which a log can end there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommitFault {
    DiesBeforeCommit,
    DiesAfterCommit,
    AppendFails,
    /// The append reports a failure, and is there nonetheless.
    AppendLandsUnheard,
    /// No real store may do this: from the next intent on it acknowledges what it drops, and then dies.
    DropsAnIntent,
}

#[derive(Default)]
pub struct FaultInjector {
    /// Counted over all the events of a run.
    pub cut: Option<(usize, CommitFault)>,
    pub events: AtomicUsize,
    pub struck: AtomicUsize,
    pub process_died: Notify,
    /// How many processes have ended.
    pub ended: AtomicUsize,
}

pub struct FaultyStore {
    pub real: Box<dyn Store>,
    pub faults: Arc<FaultInjector>,
    pub cloud: Arc<Cloud>,
    pub dropped: AtomicUsize,
    /// How many processes had ended before this store's began.
    pub process: usize,
}

impl FaultyStore {
    async fn write(&self, batch: &Batch) -> Result<Option<String>> {
        let written = self.real.commit(batch).await?;
        self.acknowledge(batch).map(|()| written)
    }

    fn acknowledge(&self, batch: &Batch) -> Result<()> {
        let mut world = self.cloud.world();
        for row in &batch.events {
            let ids = [&row.logical_id, &row.physical_id].map(|id| id.as_deref().unwrap_or_default());
            world.trace.push(format!("  {} {} {} {}", row.seq, row.kind, ids.join(" "), &row.hash[..6]));
            let event = row.envelope()?.event;
            world.oracle.note_event(&row.stack, row.deployment, &event);
            match event {
                StackEvent::Discarded(gone) if gone.reason == Some(Reason::Retained) => {
                    world.hand_over(&gone.physical_id.to_string());
                }
                StackEvent::Added(back) if back.reason == Some(Reason::Imported) => {
                    world.foreign.remove(&back.record.physical_id.to_string());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A dead process's tasks outlive it here, and must write nothing.
    async fn stall_if_dead(&self) {
        if self.faults.ended.load(Relaxed) != self.process {
            std::future::pending::<()>().await;
        }
    }

    async fn die(&self) -> Result<Option<String>> {
        self.faults.process_died.notify_one();
        std::future::pending().await
    }
}

#[async_trait]
impl Store for FaultyStore {
    async fn commit(&self, batch: &Batch) -> Result<Option<String>> {
        self.stall_if_dead().await;
        if self.dropped.load(Relaxed) > 0 {
            return self.die().await;
        }
        let seen = self.faults.events.fetch_add(batch.events.len(), Relaxed) + batch.events.len();
        let due = self.faults.cut.filter(|(at, commit_fault)| {
            let applies = *commit_fault != CommitFault::DropsAnIntent
                || batch.events.iter().any(|row| row.kind == "intent");
            *at < seen && applies && self.faults.struck.fetch_add(1, Relaxed) == 0
        });
        let Some((_, commit_fault)) = due else { return self.write(batch).await };
        if matches!(commit_fault, CommitFault::DiesAfterCommit | CommitFault::AppendLandsUnheard) {
            self.write(batch).await?;
        }
        self.cloud.world().trace.push(format!("  {commit_fault:?}"));
        match commit_fault {
            CommitFault::DiesBeforeCommit | CommitFault::DiesAfterCommit => self.die().await,
            CommitFault::AppendFails | CommitFault::AppendLandsUnheard => {
                Err(LedgerError::Database("injected".into()))
            }
            CommitFault::DropsAnIntent => {
                self.dropped.store(1, Relaxed);
                self.acknowledge(batch).map(|()| None)
            }
        }
    }

    /// Leases run on the database's clock, which the paused one does not move.
    fn heartbeat(&self) -> Option<std::time::Duration> {
        None
    }

    fn leased(&self) -> &LeasedStore {
        self.real.leased()
    }

    async fn release(&self) -> Result<()> {
        self.stall_if_dead().await;
        self.real.release().await
    }
}
