//! The formats of a ledger, and which binaries may read and write each.
//!
//! A release that stores anything new has a new format: add its SQL under `migrations/`, and an entry to
//! `MIGRATIONS`. Until it is released, that entry may be edited.

use super::statement::Dialect;
use crate::ledger::{LedgerError, Location, Result, SqlRow, Tx};
use crate::model::state::{PROJECTION_VERSION, cells};

/// The step to one format from the one before.
pub struct Migration {
    sqlite: &'static str,
    postgres: &'static str,
    /// The oldest format whose binary still reads the result rightly. None allows no older one.
    pub least_reader: Option<i64>,
    /// Likewise for appending. An older binary drops the fields that it does not know from a record that
    /// it writes back, so any new version of an event rules it out.
    pub least_writer: Option<i64>,
}

/// A released one is never edited.
pub const MIGRATIONS: [Migration; 2] = [
    Migration {
        sqlite: include_str!("../../../migrations/sqlite/0001_ledger.sql"),
        postgres: include_str!("../../../migrations/postgres/0001_ledger.sql"),
        least_reader: None,
        least_writer: None,
    },
    Migration {
        sqlite: include_str!("../../../migrations/sqlite/0002_versions.sql"),
        postgres: include_str!("../../../migrations/postgres/0002_versions.sql"),
        least_reader: None,
        least_writer: None,
    },
];

/// The format that this version writes.
pub const FORMAT: i64 = MIGRATIONS.len() as i64;

/// The oldest format that has every table that this version reads. Reports bring the views that it lacks.
const READ_AS_IT_IS: i64 = 1;

impl Migration {
    pub fn sql(&self, dialect: Dialect) -> &'static str {
        match dialect {
            Dialect::Sqlite => self.sqlite,
            Dialect::Postgres => self.postgres,
        }
    }
}

/// What the table `ledger` says of a ledger's format.
#[derive(Clone, Copy, Debug)]
pub struct LedgerFormat {
    pub format: i64,
    least_reader: i64,
    least_writer: i64,
    projection_version: i64,
}

impl LedgerFormat {
    /// Of the table `ledger`, from format 2 on.
    pub const COLUMNS: &str = "format, least_reader, least_writer, projection_version";

    /// None for a database with no ledger in it.
    pub async fn find(tx: &mut Tx) -> Result<Option<Self>> {
        let has_table = if tx.is_postgres() {
            "SELECT 1 FROM pg_class WHERE relname = 'ledger' AND pg_table_is_visible(oid)"
        } else {
            "SELECT 1 FROM sqlite_master WHERE name = 'ledger'"
        };
        if tx.fetch(has_table, cells![]).await?.is_empty() {
            return Ok(None);
        }
        match ledger_row(tx, "format").await?.get::<i64>("format")? {
            1 => Ok(Some(Self { format: 1, least_reader: 1, least_writer: 1, projection_version: 1 })),
            2.. => Self::read(tx).await.map(Some),
            format => Err(LedgerError::Damaged(format!("it claims format {format}"))),
        }
    }

    /// For a ledger that is known to have format 2 or later.
    pub async fn read(tx: &mut Tx) -> Result<Self> {
        Self::in_row(&ledger_row(tx, Self::COLUMNS).await?)
    }

    pub fn in_row(row: &SqlRow) -> Result<Self> {
        let format = row.get("format")?;
        let least = |column| row.get::<Option<i64>>(column).map(|least| least.unwrap_or(format));
        Ok(Self {
            format,
            least_reader: least("least_reader")?,
            least_writer: least("least_writer")?,
            projection_version: row.get("projection_version")?,
        })
    }

    pub fn needs_rebuild(self) -> bool {
        self.projection_version < PROJECTION_VERSION
    }

    pub fn needs_migration(self) -> bool {
        self.format < FORMAT || self.needs_rebuild()
    }

    /// Whether this version's queries work on it before it is migrated.
    pub fn reads_as_it_is(self) -> bool {
        self.format >= READ_AS_IT_IS && !self.needs_rebuild()
    }

    /// Fails if this version is too old to read the ledger.
    pub fn admit_reader(self) -> Result<()> {
        if self.least_reader > FORMAT {
            Err(LedgerError::Newer { found: self.format, known: FORMAT })
        } else if self.projection_version > PROJECTION_VERSION {
            Err(LedgerError::Refused(
                "a later version wrote the ledger's projections; upgrade stackledger".into(),
            ))
        } else {
            Ok(())
        }
    }

    /// Fails if this version is too old to change the ledger.
    pub fn admit_writer(self) -> Result<()> {
        self.admit_reader()?;
        if self.least_writer > FORMAT {
            return Err(LedgerError::Newer { found: self.format, known: FORMAT });
        }
        Ok(())
    }

    pub fn migration_needed(self, location: &Location) -> LedgerError {
        LedgerError::NeedsMigration { location: location.to_string(), found: self.format }
    }
}

pub async fn ledger_row(tx: &mut Tx, columns: &str) -> Result<SqlRow> {
    let row = tx.fetch_first(&format!("SELECT {columns} FROM ledger"), cells![]).await?;
    row.ok_or_else(empty_table)
}

pub fn empty_table() -> LedgerError {
    LedgerError::Damaged("the table `ledger` is empty".into())
}
