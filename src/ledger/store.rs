//! Durable writes under a lease, through a broken connection if need be.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::lease::Lease;
use super::{Batch, Ledger, LedgerError, Result};
use crate::state::cells;

/// How long a Postgres server may be away, as in a restart or a failover, before a deployment stops.
const OUTAGE: Duration = Duration::from_secs(30);
/// A commit that takes longer than this is on a connection that died without a word.
const SILENCE: Duration = Duration::from_secs(60);

/// Where a journal's batches go. Tests put faults in front of the real one.
#[async_trait]
pub trait Store: Send + Sync {
    /// Makes a batch durable and renews the lease; an empty batch is a heartbeat. Returns who has
    /// asked the writer to stop, if anyone has.
    async fn commit(&self, batch: &Batch) -> Result<Option<String>>;

    async fn release(&self) -> Result<()>;

    /// How long the writer may go without a commit. None if its lease cannot run out.
    fn heartbeat(&self) -> Option<Duration> {
        Some(Duration::from_secs(1))
    }
}

pub struct LeasedStore {
    ledger: Ledger,
    lease: Lease,
}

impl LeasedStore {
    pub async fn acquire(ledger: &Ledger, stack: &str, holder: &str) -> Result<Self> {
        Ok(Self { ledger: ledger.clone(), lease: ledger.acquire(stack, holder).await? })
    }

    async fn attempt(&self, batch: &Batch, may_be_written: bool) -> Result<Option<String>> {
        let mut tx = self.ledger.write().await?;
        // This waits for the lease's row, so an earlier attempt has committed or aborted by now.
        let cancelled_by = self.lease.renew(&mut tx).await?;
        if let Some(last) = batch.events.last() {
            let find = "SELECT 1 FROM events WHERE stack_id = $1 AND seq = $2 AND hash = $3";
            let written = may_be_written
                && !tx.fetch(find, cells![&last.stack_id, last.seq, &last.hash]).await?.is_empty();
            if !written {
                batch.write(&mut tx, &last.stack_id).await?;
            }
        }
        tx.commit().await.map(|()| cancelled_by)
    }
}

#[async_trait]
impl Store for LeasedStore {
    async fn commit(&self, batch: &Batch) -> Result<Option<String>> {
        if !self.ledger.location().is_postgres() {
            return self.attempt(batch, false).await;
        }
        let mut give_up_at = None;
        loop {
            let attempt = tokio::time::timeout(SILENCE, self.attempt(batch, give_up_at.is_some())).await;
            match attempt
                .unwrap_or_else(|_| Err(LedgerError::Disconnected("the server does not answer".into())))
            {
                Err(error @ (LedgerError::Disconnected(_) | LedgerError::Open { .. })) => {
                    if give_up_at.is_none() {
                        tracing::warn!("{error}; trying again for {} s", OUTAGE.as_secs());
                    }
                    if Instant::now() > *give_up_at.get_or_insert_with(|| Instant::now() + OUTAGE) {
                        return Err(error);
                    }
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
                settled => return settled,
            }
        }
    }

    async fn release(&self) -> Result<()> {
        self.lease.release(&self.ledger).await
    }
}
