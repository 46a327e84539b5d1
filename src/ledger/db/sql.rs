//! One transaction type over both databases, so that each query is written once.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::stream::Stream;
use futures_util::{StreamExt, TryStreamExt};
use sqlx::postgres::PgRow;
use sqlx::query::Query;
use sqlx::sqlite::SqliteRow;
use sqlx::{
    Arguments, AssertSqlSafe, Connection as _, Database, Either, Encode, Executor, IntoArguments,
    PgConnection, Row as _, SqliteConnection, Type,
};
use tokio::sync::OwnedMutexGuard;

use super::script::{Dialect, Script, Trip};
use crate::ledger::{Ledger, LedgerError, Result};
use crate::model::state::Cell;

/// Stands for `$1` in a query that joins one stack's rows. Shown an id that is newer than its statistics,
/// Postgres expects one row on each side, and compares every pair. A subquery hides the id from it,
/// and from SQLite, which would prepare a query on `events` anew for each id.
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
    /// On SQLite, the `BEGIN` that will travel with the first statement.
    unsent: Option<&'static str>,
}

/// A row, or the end of a statement with the number of rows that it changed.
type Reply = Either<u64, SqlRow>;

impl Ledger {
    /// A snapshot. It neither waits for writers nor holds them up.
    pub async fn read(&self) -> Result<Tx> {
        self.begin("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await
    }

    pub async fn write(&self) -> Result<Tx> {
        self.begin("BEGIN IMMEDIATE", POSTGRES_WRITE).await
    }

    pub(in crate::ledger) async fn begin(
        &self,
        on_sqlite: &'static str,
        on_postgres: &'static str,
    ) -> Result<Tx> {
        let mut home = self.connection.clone().lock_owned().await;
        let mut kept = home.take();
        loop {
            let was_kept = kept.is_some();
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => self.location.connect(false).await?,
            };
            if matches!(connection, Connection::Sqlite(_)) {
                return Ok(Tx { connection, home, unsent: Some(on_sqlite) });
            }
            match connection.script(on_postgres).await {
                // The server may have closed it while it lay idle.
                Err(LedgerError::Disconnected(_)) if was_kept => {}
                begun => return begun.map(|()| Tx { connection, home, unsent: None }),
            }
        }
    }
}

fn bound<'q, D: Database>(sql: Cow<'_, str>, parameters: Vec<Cell>) -> Result<Query<'q, D, D::Arguments>>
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
            Cell::Text(text) => arguments.add(text.map(Arc::<str>::from)),
        };
        added.map_err(sqlx::Error::Encode)?;
    }
    Ok(sqlx::query_with(AssertSqlSafe(sql.into_owned()), arguments))
}

impl Tx {
    pub fn is_postgres(&self) -> bool {
        matches!(self.connection, Connection::Postgres(_))
    }

    pub fn dialect(&self) -> Dialect {
        if self.is_postgres() { Dialect::Postgres } else { Dialect::Sqlite }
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
        if let Some(begin) = self.unsent.take() {
            self.connection.script(begin).await?;
        }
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
    fn send(
        &mut self,
        sql: Cow<'_, str>,
        parameters: Vec<Cell>,
    ) -> Result<impl Stream<Item = sqlx::Result<Reply>> + use<'_>> {
        Ok(match &mut self.connection {
            Connection::Sqlite(on) => {
                let begin = self.unsent.take();
                let sql = begin.map(|begin| format!("{begin}; {sql}").into()).unwrap_or(sql);
                let mut ends_begin = begin.is_some();
                on.fetch_many(bound(sql, parameters)?)
                    .map_ok(|reply| reply.map_either(|done| done.rows_affected(), SqlRow::Sqlite))
                    .try_filter(move |_| std::future::ready(!std::mem::take(&mut ends_begin)))
                    .left_stream()
            }
            Connection::Postgres(on) => on
                .fetch_many(bound(sql, parameters)?.persistent(false))
                .map_ok(|reply| reply.map_either(|done| done.rows_affected(), SqlRow::Postgres))
                .right_stream(),
        })
    }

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
        let (mut replies, mut all) = (self.send(sql.into(), parameters)?, Vec::new());
        while let Some(reply) = replies.try_next().await? {
            all.extend(reply.right().map(&read).transpose()?);
        }
        Ok(all)
    }

    pub async fn fetch_first(&mut self, sql: &str, parameters: Vec<Cell>) -> Result<Option<SqlRow>> {
        Ok(self.fetch(sql, parameters).await?.into_iter().next())
    }

    /// Returns how many rows the statement changed.
    pub async fn execute(&mut self, sql: &str, parameters: Vec<Cell>) -> Result<u64> {
        let add = |changed, reply: Reply| std::future::ready(Ok(changed + reply.left().unwrap_or(0)));
        Ok(self.send(sql.into(), parameters)?.try_fold(0, add).await?)
    }

    /// Stops at the first statement that fails.
    pub async fn run(&mut self, script: Script) -> Result<()> {
        self.run_noting(script, &mut Vec::new()).await
    }

    /// As `run`, noting the first row of each statement that ends, even if a later one fails.
    pub async fn run_noting(&mut self, script: Script, firsts: &mut Vec<Option<SqlRow>>) -> Result<()> {
        for Trip { sql, parameters, statements } in script.trips {
            let (mut replies, mut first) = (self.send(sql.into(), parameters)?, None);
            let expected = firsts.len() + statements;
            while let Some(reply) = replies.try_next().await? {
                match reply {
                    Either::Left(_) => firsts.push(first.take()),
                    Either::Right(row) => first = first.or(Some(row)),
                }
            }
            if firsts.len() != expected {
                return Err(LedgerError::Database("the driver stopped before the last statement".into()));
            }
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        let nothing = Script::new(self.dialect());
        self.commit_after(nothing).await
    }

    pub async fn commit_after(mut self, mut script: Script) -> Result<()> {
        if self.is_postgres() {
            self.run(script).await?;
            // As a simple query, it takes one round trip instead of two.
            self.script("COMMIT").await?;
        } else {
            script.push("COMMIT", Vec::new());
            self.run(script).await?;
        }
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

    pub fn text(&self, column: &str) -> Result<String> {
        self.get::<&str>(column).map(String::from)
    }
}
