//! A stack's writer: folds each event in at once, and commits those that are ready together.
//!
//! Events become durable in log order. So a step may start on its dependency's result before that is
//! committed: by the time its own intent is durable, the result is too.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::ambient::Ambient;
use crate::ledger::{
    Batch, Committed, EventRow, ExportPreconditions, LeasedStore, LedgerError, Result, Store, Tip,
};
use crate::model::seal::Keyring;
use crate::model::state::{Envelope, Intent, StackEvent, State};
use crate::model::value::Value;

/// How long after its renewal a lease is taken on trust: well within its term.
const TRUSTED_FOR: Duration = Duration::from_secs(5);

/// Told of the events of each commit, once they are durable.
pub type Observer = Arc<dyn Fn(&[(EventRow, StackEvent)]) + Send + Sync>;

/// Who appends, and with what.
pub struct Author {
    pub actor: String,
    pub keys: Keyring,
    pub ambient: Ambient,
    pub observer: Observer,
}

pub struct Journal {
    shared: Arc<JournalState>,
    committer: JoinHandle<()>,
    opened_at: i64,
}

struct JournalState {
    author: Author,
    store: Box<dyn Store>,
    draft: Mutex<Uncommitted>,
    work_waiting: Notify,
    durable: Mutex<Durable>,
    /// Wakes waiters in a fixed order, which a watch channel does not, so that a simulation can be repeated.
    advanced: Notify,
}

struct Uncommitted {
    state: State,
    tip: Tip,
    batch: Batch,
    events: Vec<StackEvent>,
    /// How many groups are being recorded. Nothing is committed until they are whole.
    open_groups: usize,
    closing: bool,
}

impl Uncommitted {
    fn take(&mut self) -> (Batch, Vec<StackEvent>) {
        (std::mem::take(&mut self.batch), std::mem::take(&mut self.events))
    }
}

/// A moment on both clocks: the steady one stands still while the machine sleeps.
#[derive(Clone, Copy)]
struct Moment(Instant, SystemTime);

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn age(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

struct Durable {
    seq: i64,
    /// When the last commit that renewed the lease began.
    renewed: Moment,
    /// Once set, nothing more is appended.
    failure: Option<LedgerError>,
    cancelled_by: Option<String>,
}

impl Journal {
    /// `state` and `tip` must have been read while `store` held the lease.
    pub fn new(store: Box<dyn Store>, state: State, tip: Tip, author: Author) -> Self {
        let opened_at = tip.seq;
        let durable =
            Mutex::new(Durable { seq: tip.seq, renewed: Moment::now(), failure: None, cancelled_by: None });
        let draft = Mutex::new(Uncommitted {
            state,
            tip,
            batch: Batch::default(),
            events: Vec::new(),
            open_groups: 0,
            closing: false,
        });
        let shared = Arc::new(JournalState {
            author,
            store,
            draft,
            work_waiting: Notify::new(),
            durable,
            advanced: Notify::new(),
        });
        Self { committer: tokio::spawn(commit_until_closed(shared.clone())), shared, opened_at }
    }

    /// Reads the state, with every event recorded so far folded in.
    pub fn with_state<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.shared.draft().state)
    }

    /// Fails once an append has, or the lease is lost.
    pub fn check(&self) -> Result<()> {
        self.shared.durable().failure.clone().map_or(Ok(()), Err)
    }

    /// As `check`, but after a pause or an outage, in which the lease may have passed to another process
    /// unnoticed, it first waits for a renewal.
    pub async fn confirm_lease(&self) -> Result<()> {
        let asked = Instant::now();
        if self.shared.store.heartbeat().is_none() || self.shared.durable().renewed.age() <= TRUSTED_FOR {
            return self.check();
        }
        self.wait_until(|durable| durable.renewed.0 >= asked).await
    }

    /// Whether this journal has committed anything.
    pub fn has_begun(&self) -> bool {
        self.shared.durable().seq > self.opened_at
    }

    pub fn cancelled_by(&self) -> Option<String> {
        self.shared.durable().cancelled_by.clone()
    }

    /// Stores a blob with the next event.
    pub fn attach(&self, hash: String, body: String) {
        self.shared.draft().batch.blobs.insert(hash, body);
    }

    /// Makes the commit of the queued events depend on terms. If they do not hold, nothing more is appended.
    pub fn require(&self, preconditions: ExportPreconditions) {
        self.shared.draft().batch.preconditions = Some(preconditions);
    }

    /// Records a group of events that commit together or not at all. If `record` fails, nothing more is appended.
    pub fn group<T>(&self, record: impl FnOnce() -> Result<T>) -> Result<T> {
        self.shared.draft().open_groups += 1;
        let recorded = record().inspect_err(|error| self.shared.fail(error.clone()))?;
        self.shared.draft().open_groups -= 1;
        self.shared.work_waiting.notify_one();
        Ok(recorded)
    }

    /// Seals, vets and queues an event.
    pub fn record(&self, deployment: Option<i64>, event: StackEvent) -> Result<()> {
        self.check()?;
        let recorded = self.shared.append(deployment, event);
        match &recorded {
            Ok(()) => self.shared.work_waiting.notify_one(),
            Err(error) => self.shared.fail(error.clone()),
        }
        recorded
    }

    /// Waits until everything recorded so far is durable.
    pub async fn flush(&self) -> Result<()> {
        let seq = self.shared.draft().tip.seq;
        self.wait_until(|durable| durable.seq >= seq).await
    }

    /// Records one group in this and another stack's journal, and commits it in one transaction.
    pub async fn commit_group_with(&self, other: &Self, record: impl FnOnce() -> Result<()>) -> Result<()> {
        self.flush().await?;
        other.flush().await?;
        let both = [&self.shared, &other.shared];
        let [own, others] =
            self.group(|| other.group(|| record().map(|()| both.map(|shared| shared.draft().take()))))?;
        let parts = [(both[0].store.leased(), &own.0), (both[1].store.leased(), &others.0)];
        if let Err(error) = LeasedStore::commit_together(parts).await {
            both.into_iter().for_each(|shared| shared.fail(error.clone()));
            return Err(error);
        }
        for (shared, (batch, events)) in both.into_iter().zip([own, others]) {
            shared.announce(batch, events);
        }
        Ok(())
    }

    async fn wait_until(&self, holds: impl Fn(&Durable) -> bool) -> Result<()> {
        loop {
            let advanced = self.shared.advanced.notified();
            self.check()?;
            if holds(&self.shared.durable()) {
                return Ok(());
            }
            advanced.await;
        }
    }

    /// Records an intent and waits for its commit.
    pub async fn commit_intent(&self, deployment: i64, intent: Intent) -> Result<Committed<Intent>> {
        self.record(Some(deployment), StackEvent::Intent(intent.clone()))?;
        self.flush().await.map(|()| Committed::new(intent))
    }

    /// The intents that the ledger holds open, oldest first.
    pub async fn open_intents(&self) -> Result<Vec<Committed<Intent>>> {
        let mut open = self.with_state(|state| state.intents.values().cloned().collect::<Vec<_>>());
        self.flush().await?;
        open.sort_by_key(|open| open.seq);
        Ok(open.into_iter().map(|open| Committed::new(open.intent)).collect())
    }

    /// Commits what is queued and gives up the lease.
    pub async fn close(mut self) -> Result<()> {
        self.shared.draft().closing = true;
        self.shared.work_waiting.notify_one();
        let _ = (&mut self.committer).await;
        if let Err(error) = self.shared.store.release().await {
            tracing::debug!(%error, "the lease is left to run out");
        }
        self.check()
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.committer.abort();
    }
}

impl JournalState {
    fn draft(&self) -> MutexGuard<'_, Uncommitted> {
        self.draft.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn durable(&self) -> MutexGuard<'_, Durable> {
        self.durable.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn advance(&self, change: impl FnOnce(&mut Durable)) {
        change(&mut self.durable());
        self.advanced.notify_waiters();
    }

    fn fail(&self, error: LedgerError) {
        self.advance(|durable| _ = durable.failure.get_or_insert(error));
    }

    fn take(&self) -> (Batch, Vec<StackEvent>) {
        let mut draft = self.draft();
        if draft.open_groups > 0 { Default::default() } else { draft.take() }
    }

    /// With nothing queued it renews the lease, unless it was `woken` before that is due.
    async fn commit_queued(&self, woken: bool) -> Result<()> {
        let (began, (mut batch, mut events)) = (Moment::now(), self.take());
        let begun = self.store.begin(&mut batch).await?;
        // Every step that can run now adds its events first.
        tokio::task::yield_now().await;
        let (later, more) = self.take();
        batch.extend(later);
        events.extend(more);
        if !(woken && events.is_empty()) {
            let cancelled_by = self.store.commit(&batch, begun).await?;
            self.advance(|durable| (durable.renewed, durable.cancelled_by) = (began, cancelled_by));
            self.announce(batch, events);
        }
        Ok(())
    }

    /// Tells the observer, and whoever waits, that a batch is durable.
    fn announce(&self, batch: Batch, events: Vec<StackEvent>) {
        let last = batch.events.last().map(|row| row.seq);
        (self.author.observer)(&batch.events.into_iter().zip(events).collect::<Vec<_>>());
        self.advance(|durable| durable.seq = last.unwrap_or(durable.seq));
    }

    fn append(&self, deployment: Option<i64>, event: StackEvent) -> Result<()> {
        let Author { actor, keys, ambient, .. } = &self.author;
        let values = event.values();
        values.iter().try_for_each(|value| keys.seal(value))?;
        let is_sealed = values.into_iter().any(Value::has_secret);

        let mut draft = self.draft();
        let Uncommitted { state, tip, batch, events, .. } = &mut *draft;
        // Times never run backwards within a stack, whichever host's clock wrote the event before.
        let recorded_at = String::from(ambient.now()).max(tip.recorded_at.clone());
        let at = Envelope { seq: tip.seq + 1, deployment, actor: actor.clone(), recorded_at, event };
        let row =
            EventRow::new(&state.head.stack_ref, &at, &tip.hash).map_err(|error| LedgerError::BadEvent {
                stack: state.head.stack_ref.stack.clone(),
                seq: at.seq,
                cause: error.to_string(),
            })?;
        batch.project(state.apply(&at).map_err(|invalid| row.invalid(invalid))?);
        if is_sealed || !batch.blobs.is_empty() {
            batch.sealing_key = keys.key_in_use();
        }
        *tip = Tip { seq: at.seq, hash: row.hash.clone(), recorded_at: at.recorded_at };
        batch.events.push(row);
        events.push(at.event);
        Ok(())
    }
}

async fn commit_until_closed(shared: Arc<JournalState>) {
    loop {
        let work = shared.work_waiting.notified();
        let woken = match shared.store.heartbeat() {
            Some(interval) => tokio::time::timeout(interval, work).await.is_ok(),
            None => {
                work.await;
                true
            }
        };
        if let Err(error) = shared.commit_queued(woken).await {
            return shared.fail(error);
        }
        let draft = shared.draft();
        if draft.closing && (draft.events.is_empty() || draft.open_groups > 0) {
            return;
        }
    }
}
