//! The sandbox's SQLite file: texts by key, changed in shared durable transactions.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{Connection, QueryBuilder, Sqlite, SqliteConnection};
use tokio::sync::{Mutex, oneshot};

use crate::ledger::tuned;
use crate::provider::{ErrorCode, HandlerError};

const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
const OPEN_ATTEMPTS: u32 = 200;
const OPEN_PAUSE: Duration = Duration::from_millis(25);
/// Well under SQLite's limit on the parameters of a statement.
const ROWS_PER_STATEMENT: usize = 1000;

/// The entries that a transaction asked for, with its changes so far.
#[derive(Default)]
pub(super) struct SandboxEntries {
    stored: HashMap<String, String>,
    changed: BTreeMap<String, Option<String>>,
}

impl SandboxEntries {
    pub fn get(&self, key: &str) -> Option<&str> {
        match self.changed.get(key) {
            Some(changed) => changed.as_deref(),
            None => self.stored.get(key).map(String::as_str),
        }
    }

    pub fn put(&mut self, key: String, value: String) {
        self.changed.insert(key, Some(value));
    }

    pub fn remove(&mut self, key: String) {
        self.changed.insert(key, None);
    }
}

/// Tells a caller how the commit went.
type CommitReply = Box<dyn FnOnce(Result<(), HandlerError>) + Send>;

struct SandboxJob {
    reads: Vec<String>,
    run: Box<dyn FnOnce(&mut SandboxEntries) -> CommitReply + Send>,
}

pub(super) struct SandboxStore {
    /// `None` keeps everything in memory.
    path: Option<PathBuf>,
    connection: Mutex<Option<SqliteConnection>>,
    waiting: std::sync::Mutex<Vec<SandboxJob>>,
}

impl SandboxStore {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, connection: Mutex::default(), waiting: std::sync::Mutex::default() }
    }

    pub async fn get(&self, key: &str) -> Result<Option<String>, HandlerError> {
        let mut slot = self.connection.lock().await;
        if slot.is_none() && self.path.as_ref().is_some_and(|path| !path.exists()) {
            return Ok(None);
        }
        let connection =
            self.take_or_open(&mut slot).await.map_err(|it| self.fault(ErrorCode::Unavailable, &it))?;
        let connection = slot.insert(connection);
        let query = sqlx::query_scalar("SELECT value FROM entries WHERE key = ?").bind(key);
        query.fetch_optional(connection).await.map_err(|error| self.fault(ErrorCode::InternalFailure, &error))
    }

    /// Runs `change` on the entries named in `reads`, and answers once its effect is durable.
    /// Only an `Unavailable` error promises that nothing was stored.
    pub async fn change<T: Send + 'static>(
        &self,
        reads: Vec<String>,
        change: impl FnOnce(&mut SandboxEntries) -> T + Send + 'static,
    ) -> Result<T, HandlerError> {
        let (sender, mut receiver) = oneshot::channel();
        let run = Box::new(move |entries: &mut SandboxEntries| -> CommitReply {
            let answer = change(entries);
            Box::new(move |committed| drop(sender.send(committed.map(|()| answer))))
        });
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push(SandboxJob { reads, run });
        // Lets the other calls of this tick join the transaction.
        tokio::task::yield_now().await;
        let answer = tokio::select! {
            biased;
            answer = &mut receiver => answer,
            mut slot = self.connection.lock() => {
                self.commit_waiting(&mut slot).await;
                drop(slot);
                receiver.await
            }
        };
        answer
            .unwrap_or_else(|_| Err(HandlerError::new(ErrorCode::InternalFailure, "the call was cut short")))
    }

    pub async fn close(&self) {
        if let Some(connection) = self.connection.lock().await.take()
            && let Err(error) = connection.close().await
        {
            tracing::debug!(%error, "the sandbox did not close cleanly");
        }
    }

    /// The connection goes back to its slot only after the commit: dropping it rolls back.
    async fn commit_waiting(&self, slot: &mut Option<SqliteConnection>) {
        let connection = self.take_or_open(slot).await;
        let jobs = std::mem::take(&mut *self.waiting.lock().unwrap_or_else(PoisonError::into_inner));
        let reads: Vec<_> = jobs.iter().flat_map(|job| job.reads.iter().map(String::as_str)).collect();
        let mut entries = SandboxEntries::default();
        let begun = async {
            let mut connection = connection?;
            entries.stored = begin(&mut connection, &reads).await?;
            Ok(connection)
        };
        let begun = begun.await;
        let replies: Vec<_> = jobs.into_iter().map(|job| (job.run)(&mut entries)).collect();
        let outcome = match begun {
            Err(error) => Err(self.fault(ErrorCode::Unavailable, &error)),
            Ok(mut connection) => match commit(&mut connection, entries.changed).await {
                Ok(()) => {
                    *slot = Some(connection);
                    Ok(())
                }
                Err(error) => Err(self.fault(ErrorCode::InternalFailure, &error)),
            },
        };
        replies.into_iter().for_each(|reply| reply(outcome.clone()));
    }

    async fn take_or_open(&self, slot: &mut Option<SqliteConnection>) -> sqlx::Result<SqliteConnection> {
        match slot.take() {
            Some(connection) => Ok(connection),
            None => open_patiently(self.path.as_deref()).await,
        }
    }

    fn fault(&self, code: ErrorCode, error: &sqlx::Error) -> HandlerError {
        let place = self.path.as_ref().map_or("in memory".into(), |path| path.to_string_lossy());
        HandlerError::new(code, format!("cannot use the sandbox {place}: {error}"))
    }
}

/// SQLite does not wait by itself while another process switches a new file to WAL.
async fn open_patiently(path: Option<&Path>) -> sqlx::Result<SqliteConnection> {
    for _ in 1..OPEN_ATTEMPTS {
        match open(path).await {
            Err(error) if is_busy(&error) => tokio::time::sleep(OPEN_PAUSE).await,
            settled => return settled,
        }
    }
    open(path).await
}

async fn open(path: Option<&Path>) -> sqlx::Result<SqliteConnection> {
    let options = match path {
        Some(path) => SqliteConnectOptions::new().filename(path).journal_mode(SqliteJournalMode::Wal),
        None => SqliteConnectOptions::new(),
    };
    let options = tuned(options).create_if_missing(true).synchronous(SqliteSynchronous::Full);
    let mut connection = SqliteConnection::connect_with(&options.busy_timeout(BUSY_TIMEOUT)).await?;
    let table = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY NOT NULL, value TEXT NOT NULL)";
    sqlx::query(table).execute(&mut connection).await?;
    Ok(connection)
}

fn is_busy(error: &sqlx::Error) -> bool {
    const SQLITE_BUSY: u32 = 5;
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
    code.is_some_and(|extended| extended & 0xff == SQLITE_BUSY)
}

/// `{statement} WHERE key IN (…)`
fn with_keys(statement: &'static str, keys: &[&str]) -> QueryBuilder<Sqlite> {
    let mut query = QueryBuilder::new(statement);
    let mut list = query.push(" WHERE key IN (").separated(",");
    for key in keys {
        list.push_bind(*key);
    }
    query.push(")");
    query
}

/// Begins a transaction, and reads the entries that it is about.
async fn begin(connection: &mut SqliteConnection, keys: &[&str]) -> sqlx::Result<HashMap<String, String>> {
    sqlx::query("BEGIN IMMEDIATE").execute(&mut *connection).await?;
    let mut stored = HashMap::new();
    for keys in keys.chunks(ROWS_PER_STATEMENT) {
        let mut select = with_keys("SELECT key, value FROM entries", keys);
        stored.extend(select.build_query_as::<(String, String)>().fetch_all(&mut *connection).await?);
    }
    Ok(stored)
}

async fn commit(
    connection: &mut SqliteConnection,
    changed: BTreeMap<String, Option<String>>,
) -> sqlx::Result<()> {
    let (mut removed, mut written) = (Vec::new(), Vec::new());
    for (key, value) in &changed {
        match value {
            None => removed.push(key.as_str()),
            Some(value) => written.push((key, value)),
        }
    }
    for keys in removed.chunks(ROWS_PER_STATEMENT) {
        with_keys("DELETE FROM entries", keys).build().execute(&mut *connection).await?;
    }
    for entries in written.chunks(ROWS_PER_STATEMENT) {
        let mut insert = QueryBuilder::<Sqlite>::new("INSERT OR REPLACE INTO entries (key, value) ");
        insert.push_values(entries, |mut row, (key, value)| _ = row.push_bind(*key).push_bind(*value));
        insert.build().execute(&mut *connection).await?;
    }
    // A driver that stops early reports no error, so only the row shows that the commit was made.
    sqlx::query("COMMIT; SELECT 1").fetch_one(connection).await.map(drop)
}
