//! Durable writes under a lease, through a broken connection if need be.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::lease::Lease;
use super::{Batch, EventRow, Ledger, LedgerError, Result, Tx};
use crate::state::cells;

/// How long a Postgres server may be away, as in a restart or a failover, before a deployment stops.
const OUTAGE: Duration = Duration::from_secs(30);
/// A commit that takes longer than this is on a connection that died without a word.
const SILENCE: Duration = Duration::from_secs(60);
/// An unreleased lease runs out by itself, so giving it up is not worth a long wait.
const RELEASE_PATIENCE: Duration = Duration::from_secs(10);

/// Where a journal's batches go. Tests put faults in front of the real one.
#[async_trait]
pub trait Store: Send + Sync {
    /// Makes a batch durable and renews the lease; an empty batch is a heartbeat. Returns who has
    /// asked the writer to stop, if anyone has.
    async fn commit(&self, batch: &Batch) -> Result<Option<String>>;

    async fn release(&self) -> Result<()>;

    /// The store behind any that tests have put in front.
    fn leased(&self) -> &LeasedStore;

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

    /// Returns who has asked the writer to stop, if anyone has.
    async fn append(&self, tx: &mut Tx, batch: &Batch) -> Result<Option<String>> {
        // This waits for the lease's row, so an earlier attempt has committed or aborted by now.
        let cancelled_by = self.lease.renew(tx).await?;
        if let Some((first, last)) = batch.events.first().zip(batch.events.last())
            && !is_written(tx, first, last).await?
        {
            if let Some(terms) = &batch.terms {
                let conflicts = terms.secure(tx).await?;
                if !conflicts.is_empty() {
                    return Err(LedgerError::Conflicts(conflicts));
                }
            }
            batch.write(tx, &last.stack_id).await?;
        }
        Ok(cancelled_by)
    }

    async fn attempt(&self, batch: &Batch) -> Result<Option<String>> {
        let mut tx = self.ledger.write().await?;
        match self.append(&mut tx, batch).await {
            refused @ Err(LedgerError::Conflicts(_)) => tx.commit().await.and(refused),
            appended => {
                let cancelled_by = appended?;
                tx.commit().await.map(|()| cancelled_by)
            }
        }
    }

    /// Appends to two stacks in one transaction, which locks them in name order.
    pub(super) async fn commit_together(mut parts: [(&Self, &Batch); 2]) -> Result<()> {
        parts.sort_by_key(|(store, _)| &store.lease.stack);
        let [(first, _), _] = parts;
        let attempt = || async {
            let mut tx = first.ledger.write().await?;
            tracing::debug!("committing");
            for (store, batch) in parts {
                store.append(&mut tx, batch).await?;
                tracing::debug!(stack = store.lease.stack, "one stack is written");
            }
            tx.commit().await.inspect(|()| tracing::debug!("committed"))
        };
        first.ledger.through_outage(|| first.within(SILENCE, attempt())).await
    }

    /// Bounds the wait for a server. SQLite bounds its own.
    async fn within<T>(&self, limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        if !self.ledger.location().is_postgres() {
            return work.await;
        }
        let silent = |_| Err(LedgerError::Disconnected("the server does not answer".into()));
        tokio::time::timeout(limit, work).await.unwrap_or_else(silent)
    }
}

/// Whether the log ends with these events, by a commit whose answer was lost. Otherwise it must end just
/// before them: a server that came back without its last commits would take them and leave a gap.
async fn is_written(tx: &mut Tx, first: &EventRow, last: &EventRow) -> Result<bool> {
    let newest = "SELECT seq, hash FROM events WHERE stack_id = $1 ORDER BY seq DESC LIMIT 1";
    let found = match tx.fetch_first(newest, cells![&last.stack_id]).await? {
        Some(row) if row.get::<&str>("hash")? == last.hash => return Ok(true),
        Some(row) => row.get("seq")?,
        None => 0,
    };
    let expected = first.seq - 1;
    if found == expected { Ok(false) } else { Err(LedgerError::Diverged { expected, found }) }
}

impl Ledger {
    /// Repeats work that is safe to repeat for as long as a Postgres server may be away.
    pub(super) async fn through_outage<T, F: Future<Output = Result<T>>>(
        &self,
        work: impl Fn() -> F,
    ) -> Result<T> {
        let mut give_up_at = None;
        loop {
            match work().await {
                Err(error @ (LedgerError::Disconnected(_) | LedgerError::Open { .. }))
                    if self.location.is_postgres() =>
                {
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
}

#[async_trait]
impl Store for LeasedStore {
    async fn commit(&self, batch: &Batch) -> Result<Option<String>> {
        self.ledger.through_outage(|| self.within(SILENCE, self.attempt(batch))).await
    }

    fn leased(&self) -> &LeasedStore {
        self
    }

    async fn release(&self) -> Result<()> {
        self.within(RELEASE_PATIENCE, self.lease.release(&self.ledger)).await
    }
}
