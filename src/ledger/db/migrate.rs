//! Creates and upgrades a ledger's tables.
//!
//! sqlx's migrator takes no lock on SQLite, and on Postgres a session lock, which a transaction pooler
//! breaks. Here all pending migrations run in one transaction that excludes other migrators.

use std::time::Duration;

use super::pool::TxMode;
use crate::ledger::{Ledger, LedgerError, Result, Tx};
use crate::model::state::cells;

/// The SQLite and Postgres text of each migration. A released one is never edited.
pub(in crate::ledger) const MIGRATIONS: [(&str, &str); 1] = [(
    include_str!("../../../migrations/sqlite/0001_ledger.sql"),
    include_str!("../../../migrations/postgres/0001_ledger.sql"),
)];

/// The format that this version writes.
pub const FORMAT: i64 = MIGRATIONS.len() as i64;

/// 0 for a database with no ledger in it.
async fn format_of(tx: &mut Tx) -> Result<i64> {
    let has_table = if tx.is_postgres() {
        "SELECT 1 FROM pg_class WHERE relname = 'ledger' AND pg_table_is_visible(oid)"
    } else {
        "SELECT 1 FROM sqlite_master WHERE name = 'ledger'"
    };
    if tx.fetch(has_table, cells![]).await?.is_empty() {
        return Ok(0);
    }
    match tx.fetch_first("SELECT format FROM ledger", cells![]).await? {
        Some(row) => match row.get("format")? {
            found if found > FORMAT => Err(LedgerError::Newer { found, known: FORMAT }),
            found => Ok(found),
        },
        None => Err(LedgerError::Damaged("the table `ledger` is empty".into())),
    }
}

impl Ledger {
    pub(in crate::ledger) async fn format(&self) -> Result<i64> {
        let read = async {
            let mut tx = self.read().await?;
            let format = format_of(&mut tx).await?;
            tx.commit().await.map(|()| format)
        };
        read.await.map_err(|error| match error {
            LedgerError::Database(_) => self.location().cannot_open(error),
            other => other,
        })
    }

    /// Returns the format that the ledger had.
    pub(in crate::ledger) async fn migrate(&self) -> Result<i64> {
        let migrated = async {
            self.use_write_ahead_log().await?;
            let mut tx = self.write().await?;
            if tx.is_postgres() {
                tx.script("SELECT pg_advisory_xact_lock(hashtext('stackledger migrations'))").await?;
            }
            let found = format_of(&mut tx).await?;
            for (sqlite, postgres) in MIGRATIONS.into_iter().skip(usize::try_from(found).unwrap_or(0)) {
                tx.script(if tx.is_postgres() { postgres } else { sqlite }).await?;
            }
            if found == 0 {
                tx.execute("INSERT INTO ledger (id, format) VALUES ($1, 0)", cells![uuid::Uuid::new_v4()])
                    .await?;
            }
            tx.execute("UPDATE ledger SET format = $1", cells![FORMAT]).await?;
            tx.commit().await.map(|()| found)
        };
        migrated.await.map_err(|error| match error {
            LedgerError::Database(_) if self.location().file().is_some() => {
                self.location().cannot_open(error)
            }
            LedgerError::Database(cause) => LedgerError::MigrationRefused(cause),
            other => other,
        })
    }

    /// The switch needs the file to itself and ignores the busy timeout, so two first runs take turns here.
    async fn use_write_ahead_log(&self) -> Result<()> {
        const ATTEMPTS: u32 = 1000;
        if self.location().file().is_none() {
            return Ok(());
        }
        let mut attempt = 1;
        loop {
            match self.pool.borrow(TxMode::Write, "PRAGMA journal_mode = WAL").await {
                Err(LedgerError::Locked(_)) if attempt < ATTEMPTS => attempt += 1,
                done => return done.map(|(connection, slot)| slot.give_back(connection)),
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}
