//! Where reads go: to the ledger itself or, until an older SQLite ledger is migrated, to a migrated copy.

use std::sync::{Arc, MutexGuard, PoisonError};

use tempfile::TempDir;

use super::format::LedgerFormat;
use super::pool::{Pool, TxMode};
use crate::ledger::{Ledger, Result, Tx};

#[derive(Clone, Default)]
pub enum ReadSource {
    /// The ledger, which may need a migration before it is changed.
    #[default]
    Unmigrated,
    /// The ledger, which needs none.
    Current,
    /// A copy of the ledger as it was when it was opened.
    MigratedCopy { pool: Arc<Pool>, _folder: Arc<TempDir> },
}

impl Ledger {
    /// A snapshot. It neither waits for writers nor holds them up.
    pub(in crate::ledger) async fn read(&self) -> Result<Tx> {
        Tx::begin(&self.reading_pool().await?, TxMode::Read).await
    }

    pub(in crate::ledger) async fn reading_pool(&self) -> Result<Arc<Pool>> {
        let source = self.read_source().clone();
        if let ReadSource::MigratedCopy { pool, .. } = source {
            if self.stored_format().await?.is_some_and(LedgerFormat::needs_migration) {
                return Ok(pool);
            }
            // Another process has migrated the ledger itself.
            self.read_from(ReadSource::Current);
        }
        Ok(self.pool.clone())
    }

    /// Of the ledger itself, never of a copy.
    pub(in crate::ledger) async fn stored_format(&self) -> Result<Option<LedgerFormat>> {
        let mut tx = Tx::begin(&self.pool, TxMode::Read).await?;
        let found = LedgerFormat::find(&mut tx).await?;
        tx.commit().await.map(|()| found)
    }

    pub(in crate::ledger) fn read_from(&self, source: ReadSource) {
        *self.read_source() = source;
    }

    pub(in crate::ledger) fn is_known_current(&self) -> bool {
        matches!(*self.read_source(), ReadSource::Current)
    }

    fn read_source(&self) -> MutexGuard<'_, ReadSource> {
        self.read_source.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
