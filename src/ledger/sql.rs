//! One transaction type over both databases, so that each query is written once.

use std::fmt::Write;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use sqlx::postgres::PgRow;
use sqlx::query::Query;
use sqlx::sqlite::SqliteRow;
use sqlx::{
    Arguments, AssertSqlSafe, Connection as _, Database, Encode, Executor, IntoArguments, PgConnection,
    Row as _, SqliteConnection, Type,
};
use tokio::sync::OwnedMutexGuard;

use super::{Ledger, LedgerError, Result};
use crate::state::{Cell, Row};

/// Well under either database's limit on parameters, and few enough shapes for SQLite's statement cache.
const ROWS_A_STATEMENT: usize = 128;

/// Stands for `$1` in a query that joins one stack's rows. Shown an id that is newer than its statistics,
/// Postgres expects one row on each side, and compares every pair. A subquery hides the id from it.
pub const THIS_STACK: &str = "(SELECT $1)";

const POSTGRES_BY_INDEX: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; \
    SET LOCAL enable_mergejoin = off; SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off";

/// A holder that is paused inside a transaction must not keep its row locks past its lease. The settings
/// are local to the transaction, because a pooler gives the next one to another session.
const POSTGRES_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'; \
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

pub enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Connection {
    pub async fn close(self) {
        let closed = match self {
            Self::Sqlite(connection) => connection.close().await,
            Self::Postgres(connection) => connection.close().await,
        };
        if let Err(error) = closed {
            tracing::debug!(%error, "closing the ledger");
        }
    }

    /// Runs statements that take no parameters.
    pub async fn script(&mut self, sql: &'static str) -> Result<()> {
        match self {
            Self::Sqlite(connection) => _ = connection.execute(sql).await?,
            Self::Postgres(connection) => _ = connection.execute(sql).await?,
        }
        Ok(())
    }
}

/// Dropped without `commit`, it closes the connection, which rolls back and frees its locks at once.
pub struct Tx {
    connection: Connection,
    home: OwnedMutexGuard<Option<Connection>>,
}

impl Ledger {
    /// A snapshot. It neither waits for writers nor holds them up.
    pub async fn read(&self) -> Result<Tx> {
        self.begin("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await
    }

    pub async fn write(&self) -> Result<Tx> {
        self.begin("BEGIN IMMEDIATE", POSTGRES_WRITE).await
    }

    pub(super) async fn begin(&self, on_sqlite: &'static str, on_postgres: &'static str) -> Result<Tx> {
        let mut home = self.connection.clone().lock_owned().await;
        let mut kept = home.take();
        loop {
            let was_kept = kept.is_some();
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => self.location.connect(false).await?,
            };
            let begin = if matches!(connection, Connection::Sqlite(_)) { on_sqlite } else { on_postgres };
            match connection.script(begin).await {
                // The server may have closed it while it lay idle.
                Err(LedgerError::Disconnected(_)) if was_kept => {}
                begun => return begun.map(|()| Tx { connection, home }),
            }
        }
    }
}

fn bound<'q, D: Database>(sql: &str, parameters: Vec<Cell>) -> Result<Query<'q, D, D::Arguments>>
where
    D::Arguments: IntoArguments<D>,
    Option<i64>: Encode<'q, D> + Type<D>,
    Option<Arc<str>>: Encode<'q, D> + Type<D>,
{
    let mut arguments = D::Arguments::default();
    arguments.reserve(parameters.len(), 0);
    for cell in parameters {
        let added = match cell {
            Cell::Int(number) => arguments.add(number),
            Cell::Text(text) => arguments.add(text),
        };
        added.map_err(sqlx::Error::Encode)?;
    }
    Ok(sqlx::query_with(AssertSqlSafe(sql), arguments))
}

impl Tx {
    pub fn is_postgres(&self) -> bool {
        matches!(self.connection, Connection::Postgres(_))
    }

    /// An expression for the database's clock, in milliseconds.
    pub fn now(&self) -> &'static str {
        if self.is_postgres() {
            "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
        } else {
            "CAST(unixepoch('subsec') * 1000 AS BIGINT)"
        }
    }

    pub async fn script(&mut self, sql: &'static str) -> Result<()> {
        self.connection.script(sql).await
    }

    /// Has the rest of the transaction find rows by index. Postgres guesses a stack's current rows from
    /// those of all stacks, and on a high guess would read its whole history instead.
    pub async fn prefer_indexes(&mut self) -> Result<()> {
        if !self.is_postgres() {
            return Ok(());
        }
        self.script(POSTGRES_BY_INDEX).await
    }

    /// `sql` is always the program's own text; users' text goes in `parameters`. Postgres statements
    /// are unnamed, so that they work behind a transaction pooler.
    pub async fn fetch(&mut self, sql: &str, parameters: Vec<Cell>) -> Result<Vec<SqlRow>> {
        self.fetch_as(sql, parameters, Ok).await
    }

    /// As `fetch`, but reads each row as it arrives, so that only a few are held at a time.
    pub async fn fetch_as<T>(
        &mut self,
        sql: &str,
        parameters: Vec<Cell>,
        read: impl Fn(SqlRow) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = match &mut self.connection {
            Connection::Sqlite(on) => bound(sql, parameters)?.fetch(on).map_ok(SqlRow::Sqlite).left_stream(),
            Connection::Postgres(on) => {
                bound(sql, parameters)?.persistent(false).fetch(on).map_ok(SqlRow::Postgres).right_stream()
            }
        };
        let mut all = Vec::new();
        while let Some(row) = rows.try_next().await? {
            all.push(read(row)?);
        }
        Ok(all)
    }

    pub async fn fetch_first(&mut self, sql: &str, parameters: Vec<Cell>) -> Result<Option<SqlRow>> {
        Ok(self.fetch(sql, parameters).await?.into_iter().next())
    }

    /// Returns how many rows the statement changed.
    pub async fn execute(&mut self, sql: &str, parameters: Vec<Cell>) -> Result<u64> {
        Ok(match &mut self.connection {
            Connection::Sqlite(on) => bound(sql, parameters)?.execute(on).await?.rows_affected(),
            Connection::Postgres(on) => {
                bound(sql, parameters)?.persistent(false).execute(on).await?.rows_affected()
            }
        })
    }

    /// Runs `{head} (…), (…) {tail}` over many rows in few statements.
    pub async fn execute_rows(
        &mut self,
        head: &str,
        rows: impl IntoIterator<Item = Row>,
        tail: &str,
    ) -> Result<()> {
        let mut rows = rows.into_iter().peekable();
        while rows.peek().is_some() {
            let (mut sql, mut parameters) = (format!("{head} "), Vec::new());
            for (index, row) in rows.by_ref().take(ROWS_A_STATEMENT).enumerate() {
                sql.push_str(if index == 0 { "(" } else { ",(" });
                self.placeholders(&mut sql, parameters.len(), row.len());
                sql.push(')');
                parameters.extend(row);
            }
            self.execute(&format!("{sql} {tail}"), parameters).await?;
        }
        Ok(())
    }

    /// Appends `count` placeholders after `taken` others. SQLite takes `$1` too, but looks each one up
    /// by name, which is quadratic in a long statement.
    pub fn placeholders(&self, sql: &mut String, taken: usize, count: usize) {
        for number in taken + 1..=taken + count {
            if number > taken + 1 {
                sql.push(',');
            }
            if self.is_postgres() {
                let _ = write!(sql, "${number}");
            } else {
                sql.push('?');
            }
        }
    }

    pub async fn commit(mut self) -> Result<()> {
        self.connection.script("COMMIT").await?;
        *self.home = Some(self.connection);
        Ok(())
    }
}

pub enum SqlRow {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl SqlRow {
    /// A column as `&str`, `String` or `i64`, or as an `Option` of one.
    pub fn get<'r, T>(&'r self, column: &str) -> Result<T>
    where
        T: sqlx::Decode<'r, sqlx::Sqlite> + sqlx::Type<sqlx::Sqlite>,
        T: sqlx::Decode<'r, sqlx::Postgres> + sqlx::Type<sqlx::Postgres>,
    {
        Ok(match self {
            Self::Sqlite(row) => row.try_get(column)?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }
}
