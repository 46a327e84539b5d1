//! Append, read, lease and project, on SQLite and Postgres.
//!
//! Each folder uses only those before it: `db`, `read`, `write`, `integrity`.

mod db;
mod error;
mod integrity;
mod read;
mod write;

use std::sync::Arc;

pub use db::chain::{EventRow, Tip};
pub use db::location::{Location, tuned};
pub use db::migrate::FORMAT;
pub use error::LedgerError;
pub use integrity::{Checkpoint, CopyPurpose, Finding, IntegrityReport};
pub use read::{Conflict, DeploymentRow, ExportPreconditions, Sink, StackSummary, audit};
#[cfg(test)]
pub use write::Batch;
pub use write::{Author, Committed, Journal, LeasedStore, Observer, Store};

use db::connection::SqlRow;
use db::pool::Pool;
use db::transaction::{THIS_STACK, Tx};

pub type Result<T, E = LedgerError> = std::result::Result<T, E>;

/// A handle on one ledger. Clones share its pool of connections.
#[derive(Clone)]
pub struct Ledger {
    pool: Arc<Pool>,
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
        Ok(Self { pool: Arc::new(Pool::new(location.clone(), connection)) })
    }

    pub fn location(&self) -> &Location {
        self.pool.location()
    }

    /// Closes the connections in good order, which lets SQLite fold its write-ahead log into the file.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}
