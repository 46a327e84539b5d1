//! A connection to either database, and its rows, so that each query is written once.

use futures_util::stream::Stream;
use futures_util::{StreamExt, TryStreamExt};
use sqlx::postgres::PgRow;
use sqlx::query::Query;
use sqlx::sqlite::SqliteRow;
use sqlx::{
    Arguments, AssertSqlSafe, Connection as _, Database, Either, Encode, Executor, IntoArguments,
    PgConnection, Row as _, SqliteConnection, Type,
};

use crate::ledger::{LedgerError, Result};
use crate::model::state::Cell;

pub enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

/// A row, or the end of a statement with the number of rows that it changed.
pub type SqlReply = Either<u64, SqlRow>;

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

    /// Returns how many rows the statement changed.
    pub async fn execute(&mut self, sql: &str, parameters: Vec<Cell>) -> Result<u64> {
        let add = |changed: Option<u64>, reply: SqlReply| {
            std::future::ready(Ok(reply.left().map(|more| changed.unwrap_or(0) + more).or(changed)))
        };
        // If SQLite's thread dies, its driver ends the replies with no error.
        let changed = self.send(sql, parameters)?.try_fold(None, add).await?;
        changed.ok_or_else(|| LedgerError::Database("the driver stopped before the statement's end".into()))
    }

    /// `sql` is always the program's own text; users' text goes in `parameters`. Postgres statements
    /// are unnamed, so that they work behind a transaction pooler.
    pub fn send(
        &mut self,
        sql: &str,
        parameters: Vec<Cell>,
    ) -> Result<impl Stream<Item = sqlx::Result<SqlReply>> + use<'_>> {
        Ok(match self {
            Self::Sqlite(on) => on
                .fetch_many(bound(sql, parameters)?)
                .map_ok(|reply| reply.map_either(|done| done.rows_affected(), SqlRow::Sqlite))
                .left_stream(),
            Self::Postgres(on) => on
                .fetch_many(bound(sql, parameters)?.persistent(false))
                .map_ok(|reply| reply.map_either(|done| done.rows_affected(), SqlRow::Postgres))
                .right_stream(),
        })
    }
}

fn bound<'q, D: Database>(sql: &str, parameters: Vec<Cell>) -> Result<Query<'q, D, D::Arguments>>
where
    D::Arguments: IntoArguments<D>,
    Option<i64>: Encode<'q, D> + Type<D>,
    Option<String>: Encode<'q, D> + Type<D>,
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
    Ok(sqlx::query_with(AssertSqlSafe(sql.to_owned()), arguments))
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
