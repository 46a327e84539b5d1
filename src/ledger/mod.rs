//! Append, read, lease and project, on SQLite and Postgres.
//!
//! Each folder uses only those before it: `db`, `read`, `write`, `integrity`.

mod db;
mod error;
mod integrity;
mod read;
mod write;

use std::sync::Arc;

use tokio::sync::Mutex;

pub use db::chain::{EventRow, Tip};
pub use db::location::{Location, stop_counting_memory, tuned};
pub use db::migrate::FORMAT;
pub use db::sql::{SqlRow, THIS_STACK, Tx};
pub use db::wal;
pub use error::LedgerError;
pub use integrity::{Checkpoint, CopyPurpose, Finding, IntegrityReport};
pub use read::{Conflict, DeploymentRow, ExportPreconditions, Sink, StackSummary, audit};
#[cfg(test)]
pub use write::Begun;
pub use write::{Author, Batch, Committed, Journal, LeasedStore, Observer, Store};

use crate::model::state::Cell;
use db::sql::Connection;

pub type Result<T, E = LedgerError> = std::result::Result<T, E>;

/// A handle on one ledger. Clones share its connection, which is made again if it breaks.
#[derive(Clone)]
pub struct Ledger {
    location: Arc<Location>,
    connection: Arc<Mutex<Option<Connection>>>,
    backlog: Arc<wal::Backlog>,
}

impl Ledger {
    /// Opens a ledger, migrating an older one. None if there is no ledger; nothing is created.
    pub async fn open(location: &Location) -> Result<Option<Self>> {
        if location.is_missing_file() {
            return Ok(None);
        }
        let ledger = Self::connect(location, false).await?;
        match ledger.format().await? {
            0 => return Ok(None),
            FORMAT => {}
            _ => drop(ledger.migrate().await?),
        }
        Ok(Some(ledger))
    }

    /// Opens a ledger, creating or migrating it. Also returns the format that it had: 0 if it is new.
    pub async fn create(location: &Location) -> Result<(Self, i64)> {
        let ledger = Self::connect(location, true).await?;
        let found = match ledger.format().await? {
            FORMAT => FORMAT,
            _ => ledger.migrate().await?,
        };
        Ok((ledger, found))
    }

    async fn connect(location: &Location, create: bool) -> Result<Self> {
        let connection = location.connect(create).await?;
        Ok(Self {
            location: Arc::new(location.clone()),
            connection: Arc::new(Mutex::new(Some(connection))),
            backlog: Arc::default(),
        })
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Stores blobs ahead of the event that names them. `sealing_key` is the id of the key that sealed them.
    pub async fn store_blobs(
        &self,
        blobs: std::collections::BTreeMap<String, String>,
        sealing_key: Option<String>,
    ) -> Result<()> {
        if blobs.is_empty() {
            return Ok(());
        }
        let mut tx = self.write().await?;
        Batch { blobs, sealing_key, ..Batch::default() }.write(&mut tx, "").await?;
        tx.commit().await
    }

    /// Runs one query on a snapshot.
    pub async fn fetch(&self, sql: &str, parameters: Vec<Cell>) -> Result<Vec<SqlRow>> {
        self.through_outage(|| async {
            let mut tx = self.read().await?;
            let rows = tx.fetch(sql, parameters.clone()).await?;
            tx.commit().await.map(|()| rows)
        })
        .await
    }

    /// Runs one statement durably, and returns how many rows it changed.
    pub async fn execute(&self, sql: &str, parameters: Vec<Cell>) -> Result<u64> {
        let mut tx = self.write().await?;
        let changed = tx.execute(sql, parameters).await?;
        tx.commit().await.map(|()| changed)
    }

    fn note_appended(&self, events: usize) {
        let home = self.connection.clone();
        if self.location.file().is_some() {
            self.backlog.add(events, async move {
                if let Some(Connection::Sqlite(connection)) = home.lock().await.as_mut() {
                    wal::fold(connection).await;
                }
            });
        }
    }

    /// Closes the connection in good order, which lets SQLite fold its write-ahead log into the file.
    pub async fn close(&self) {
        if let Some(connection) = self.connection.lock().await.take() {
            connection.close().await;
        }
    }
}
