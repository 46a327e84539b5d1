//! The sandbox's SQLite file: texts by key, changed in shared durable transactions.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::PoisonError;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{Connection, QueryBuilder, Sqlite, SqliteConnection};
use tokio::sync::{Mutex, oneshot};

use crate::provider::{ErrorCode, ProviderError};

const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
const OPEN_ATTEMPTS: u32 = 200;
const OPEN_PAUSE: Duration = Duration::from_millis(25);
/// Well under SQLite's limit on the parameters of a statement.
const ROWS_PER_STATEMENT: usize = 1000;

/// The entries that a transaction asked for, with its changes so far.
#[derive(Default)]
pub(super) struct Entries {
    stored: HashMap<String, String>,
    changed: BTreeMap<String, Option<String>>,
}

impl Entries {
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
type Reply = Box<dyn FnOnce(Result<(), ProviderError>) + Send>;

struct Job {
    reads: Vec<String>,
    run: Box<dyn FnOnce(&mut Entries) -> Reply + Send>,
}

pub(super) struct Store {
    /// `None` keeps everything in memory.
    path: Option<PathBuf>,
    connection: Mutex<Option<SqliteConnection>>,
    waiting: std::sync::Mutex<Vec<Job>>,
}

impl Store {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, connection: Mutex::default(), waiting: std::sync::Mutex::default() }
    }

    pub async fn get(&self, key: &str) -> Result<Option<String>, ProviderError> {
        let mut slot = self.connection.lock().await;
        if slot.is_none() && self.path.as_ref().is_some_and(|path| !path.exists()) {
            return Ok(None);
        }
        let connection =
            self.connected(&mut slot).await.map_err(|it| self.fault(ErrorCode::Unavailable, &it))?;
        let query = sqlx::query_scalar("SELECT value FROM entries WHERE key = ?").bind(key);
        query.fetch_optional(connection).await.map_err(|error| self.fault(ErrorCode::InternalFailure, &error))
    }

    /// Runs `change` on the entries named in `reads`, and answers once its effect is durable.
    /// Only an `Unavailable` error promises that nothing was stored.
    pub async fn change<T: Send + 'static>(
        &self,
        reads: Vec<String>,
        change: impl FnOnce(&mut Entries) -> T + Send + 'static,
    ) -> Result<T, ProviderError> {
        let (sender, mut receiver) = oneshot::channel();
        let run = Box::new(move |entries: &mut Entries| -> Reply {
            let answer = change(entries);
            Box::new(move |committed| drop(sender.send(committed.map(|()| answer))))
        });
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push(Job { reads, run });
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
            .unwrap_or_else(|_| Err(ProviderError::new(ErrorCode::InternalFailure, "the call was cut short")))
    }

    pub async fn close(&self) {
        if let Some(connection) = self.connection.lock().await.take()
            && let Err(error) = connection.close().await
        {
            tracing::debug!(%error, "the sandbox did not close cleanly");
        }
    }

    async fn commit_waiting(&self, slot: &mut Option<SqliteConnection>) {
        let connection = self.connected(slot).await;
        let jobs = std::mem::take(&mut *self.waiting.lock().unwrap_or_else(PoisonError::into_inner));
        let reads: Vec<_> = jobs.iter().flat_map(|job| job.reads.iter().map(String::as_str)).collect();
        let mut entries = Entries::default();
        let begun = async {
            let mut transaction = connection?.begin_with("BEGIN IMMEDIATE").await?;
            entries.stored = load(&mut transaction, &reads).await?;
            Ok(transaction)
        };
        let begun = begun.await;
        let replies: Vec<_> = jobs.into_iter().map(|job| (job.run)(&mut entries)).collect();
        let outcome = match begun {
            Err(error) => Err(self.fault(ErrorCode::Unavailable, &error)),
            Ok(mut transaction) => {
                let saved = async {
                    save(&mut transaction, &entries).await?;
                    transaction.commit().await
                };
                saved.await.map_err(|error| self.fault(ErrorCode::InternalFailure, &error))
            }
        };
        replies.into_iter().for_each(|reply| reply(outcome.clone()));
    }

    async fn connected<'a>(
        &self,
        slot: &'a mut Option<SqliteConnection>,
    ) -> sqlx::Result<&'a mut SqliteConnection> {
        let connection = match slot.take() {
            Some(connection) => connection,
            None => self.open_patiently().await?,
        };
        Ok(slot.insert(connection))
    }

    /// SQLite does not wait by itself while another process switches a new file to WAL.
    async fn open_patiently(&self) -> sqlx::Result<SqliteConnection> {
        for _ in 1..OPEN_ATTEMPTS {
            match self.open().await {
                Err(error) if is_busy(&error) => tokio::time::sleep(OPEN_PAUSE).await,
                settled => return settled,
            }
        }
        self.open().await
    }

    async fn open(&self) -> sqlx::Result<SqliteConnection> {
        let options = match &self.path {
            Some(path) => SqliteConnectOptions::new().filename(path).journal_mode(SqliteJournalMode::Wal),
            None => SqliteConnectOptions::new(),
        };
        let options = options.create_if_missing(true).synchronous(SqliteSynchronous::Full);
        // As for the ledger: room for the index of a large stack.
        let options = options
            .pragma("cache_size", "-8000")
            .pragma("wal_autocheckpoint", "4000")
            .pragma("temp_store", "MEMORY");
        let mut connection = SqliteConnection::connect_with(&options.busy_timeout(BUSY_TIMEOUT)).await?;
        let table = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY NOT NULL, value TEXT NOT NULL)";
        sqlx::query(table).execute(&mut connection).await?;
        Ok(connection)
    }

    fn fault(&self, code: ErrorCode, error: &sqlx::Error) -> ProviderError {
        let place = self.path.as_ref().map_or("in memory".into(), |path| path.to_string_lossy());
        ProviderError::new(code, format!("cannot use the sandbox {place}: {error}"))
    }
}

fn is_busy(error: &sqlx::Error) -> bool {
    const SQLITE_BUSY: u32 = 5;
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
    code.is_some_and(|extended| extended & 0xff == SQLITE_BUSY)
}

fn with_keys(statement: &'static str, keys: &[&str]) -> QueryBuilder<Sqlite> {
    let mut query = QueryBuilder::new(statement);
    let mut list = query.push(" WHERE key IN (").separated(", ");
    for key in keys {
        list.push_bind(*key);
    }
    list.push_unseparated(")");
    query
}

async fn load(connection: &mut SqliteConnection, keys: &[&str]) -> sqlx::Result<HashMap<String, String>> {
    let mut found = HashMap::new();
    for keys in keys.chunks(ROWS_PER_STATEMENT) {
        let mut query = with_keys("SELECT key, value FROM entries", keys);
        found.extend(query.build_query_as::<(String, String)>().fetch_all(&mut *connection).await?);
    }
    Ok(found)
}

async fn save(connection: &mut SqliteConnection, entries: &Entries) -> sqlx::Result<()> {
    let (mut written, mut removed) = (Vec::new(), Vec::new());
    for (key, value) in &entries.changed {
        match value {
            Some(value) => written.push((key.as_str(), value.as_str())),
            None => removed.push(key.as_str()),
        }
    }
    for keys in removed.chunks(ROWS_PER_STATEMENT) {
        with_keys("DELETE FROM entries", keys).build().execute(&mut *connection).await?;
    }
    for rows in written.chunks(ROWS_PER_STATEMENT) {
        let mut query = QueryBuilder::<Sqlite>::new("INSERT OR REPLACE INTO entries (key, value) ");
        query.push_values(rows, |mut row, (key, value)| {
            row.push_bind(*key).push_bind(*value);
        });
        query.build().execute(&mut *connection).await?;
    }
    Ok(())
}
