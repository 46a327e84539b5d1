//! Durable writes under a lease, through a broken connection if need be.

use std::time::Duration;

use async_trait::async_trait;

use crate::ledger::db::lease::{Lease, Renewal};
use crate::ledger::db::script::Script;
use crate::ledger::{Batch, EventRow, Ledger, LedgerError, Result, Tx};

/// A commit that takes longer than this is on a connection that died without a word.
const SILENCE: Duration = Duration::from_secs(60);
/// An unreleased lease runs out by itself, so giving it up is not worth a long wait.
const RELEASE_PATIENCE: Duration = Duration::from_secs(10);

/// Where a journal's batches go. Tests put faults in front of the real one.
#[async_trait]
pub trait Store: Send + Sync {
    /// May write a batch in a transaction that stays open, so that the database works while the events
    /// that will join it are made. It then leaves only the events in the batch.
    async fn begin(&self, batch: &mut Batch) -> Result<Option<Begun>>;

    /// Makes a batch durable and renews the lease; an empty batch is a heartbeat. Returns who has
    /// asked the writer to stop, if anyone has.
    async fn commit(&self, batch: &Batch, begun: Option<Begun>) -> Result<Option<String>>;

    async fn release(&self) -> Result<()>;

    /// The store behind any that tests have put in front.
    fn leased(&self) -> &LeasedStore;

    /// How long the writer may go without a commit. None if its lease cannot run out.
    fn heartbeat(&self) -> Option<Duration> {
        Some(Duration::from_secs(1))
    }
}

/// A transaction that holds the first events of a batch. Dropping it takes them back.
pub struct Begun {
    tx: Tx,
    events: usize,
    cancelled_by: Option<String>,
    /// What was written with them, kept until there is time to free it.
    written: Batch,
}

impl Begun {
    async fn finish(self, batch: &Batch) -> Result<Option<String>> {
        let Self { mut tx, events, cancelled_by, written } = self;
        secure_preconditions(&mut tx, batch).await?;
        let rest = batch.script(Script::new(tx.dialect()), events);
        let (committed, ()) = tokio::join!(biased; tx.commit_after(rest), async { drop(written) });
        committed.map(|()| cancelled_by)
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
        let (dialect, checks) = (tx.dialect(), self.lease.renewing(tx, batch.stack_id()));
        // This waits for the lease's row, so an earlier attempt has committed or aborted by now.
        let renewing = self.lease.renew(tx, checks, Ok);
        let scripting = async { batch.script(Script::new(dialect), 0) };
        let (renewal, script) = tokio::join!(biased; renewing, scripting);
        let renewal = renewal?;
        if is_written(&renewal, &batch.events)? {
            return Ok((Script::new(dialect), renewal.cancelled_by));
        }
        secure_preconditions(tx, batch).await.map(|()| (script, renewal.cancelled_by))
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

async fn secure_preconditions(tx: &mut Tx, batch: &Batch) -> Result<()> {
    let Some(preconditions) = &batch.preconditions else { return Ok(()) };
    let conflicts = preconditions.secure(tx).await?;
    if conflicts.is_empty() { Ok(()) } else { Err(LedgerError::Conflicts(conflicts)) }
}

fn must_precede(end: &Renewal, first: &EventRow) -> Result<()> {
    let (expected, found) = (first.seq - 1, end.seq);
    if found == expected { Ok(()) } else { Err(LedgerError::Diverged { expected, found }) }
}

/// Whether the log ends with these events, by a commit whose answer was lost. Otherwise it must end just
/// before them: a server that came back without its last commits would take them and leave a gap.
fn is_written(end: &Renewal, events: &[EventRow]) -> Result<bool> {
    let Some((first, last)) = events.first().zip(events.last()) else { return Ok(true) };
    if end.hash.as_ref() == Some(&last.hash) {
        return Ok(true);
    }
    must_precede(end, first).map(|()| false)
}

#[async_trait]
impl Store for LeasedStore {
    /// Only on SQLite: a commit to Postgres may have to be sent again, and its statements wait for each other.
    async fn begin(&self, batch: &mut Batch) -> Result<Option<Begun>> {
        let is_plain = !self.ledger.location().is_postgres() && batch.preconditions.is_none();
        let Some(first) = batch.events.first().filter(|_| is_plain) else { return Ok(None) };
        let mut tx = self.ledger.write().await?;
        let script = batch.script(self.lease.renewing(&tx, batch.stack_id()), 0);
        let vet = |end: Renewal| must_precede(&end, first).map(|()| end.cancelled_by);
        let cancelled_by = self.lease.renew(&mut tx, script, vet).await?;
        let events = std::mem::take(&mut batch.events);
        let written = std::mem::replace(batch, Batch { events, ..Batch::default() });
        Ok(Some(Begun { tx, events: batch.events.len(), cancelled_by, written }))
    }

    async fn commit(&self, batch: &Batch, begun: Option<Begun>) -> Result<Option<String>> {
        let committed = match begun {
            Some(begun) => begun.finish(batch).await,
            None => self.ledger.through_outage(|| self.within(SILENCE, self.attempt(batch))).await,
        };
        committed.inspect(|_| self.ledger.note_appended(batch.events.len()))
    }

    fn leased(&self) -> &LeasedStore {
        self
    }

    async fn release(&self) -> Result<()> {
        self.within(RELEASE_PATIENCE, self.lease.release(&self.ledger)).await
    }
}
