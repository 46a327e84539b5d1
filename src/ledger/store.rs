//! Durable writes under a lease, through a broken connection if need be.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::lease::{Lease, Renewal};
use super::script::Script;
use super::{Batch, EventRow, Ledger, LedgerError, Result, Tx};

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

    /// Checks that a batch may be appended. Returns what is left to write and who has asked the writer to
    /// stop, if anyone has.
    async fn admit(&self, tx: &mut Tx, batch: &Batch) -> Result<(Script, Option<String>)> {
        let (dialect, stack_id) = (tx.dialect(), batch.events.first().map(|row| row.stack_id.as_str()));
        // This waits for the lease's row, so an earlier attempt has committed or aborted by now.
        let renewing = self.lease.renew(tx, stack_id);
        let scripting = async { stack_id.map(|id| batch.script(dialect, id)) };
        let (renewal, mut script) = tokio::join!(biased; renewing, scripting);
        let renewal = renewal?;
        if is_written(&renewal, &batch.events)? {
            script = None;
        } else if let Some(terms) = &batch.terms {
            let conflicts = terms.secure(tx).await?;
            if !conflicts.is_empty() {
                return Err(LedgerError::Conflicts(conflicts));
            }
        }
        Ok((script.unwrap_or(Script::new(dialect)), renewal.cancelled_by))
    }

    async fn attempt(&self, batch: &Batch) -> Result<Option<String>> {
        let mut tx = self.ledger.write().await?;
        match self.admit(&mut tx, batch).await {
            Ok((script, cancelled_by)) => tx.commit_after(script).await.map(|()| cancelled_by),
            Err(refusal @ LedgerError::Conflicts(_)) => tx.commit().await.and(Err(refusal)),
            Err(error) => Err(error),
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
                let (script, _) = store.admit(&mut tx, batch).await?;
                tx.run(script).await?;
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
fn is_written(end: &Renewal, events: &[EventRow]) -> Result<bool> {
    let Some((first, last)) = events.first().zip(events.last()) else { return Ok(true) };
    if end.hash.as_ref() == Some(&last.hash) {
        return Ok(true);
    }
    let (expected, found) = (first.seq - 1, end.seq);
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
        let committed = self.ledger.through_outage(|| self.within(SILENCE, self.attempt(batch))).await;
        committed.inspect(|_| self.ledger.note_appended(batch.events.len()))
    }

    fn leased(&self) -> &LeasedStore {
        self
    }

    async fn release(&self) -> Result<()> {
        self.within(RELEASE_PATIENCE, self.lease.release(&self.ledger)).await
    }
}
