//! One transaction type over both databases, so that each query is written once.

use std::sync::Arc;

use futures_util::TryStreamExt;
use tokio::runtime::{Handle, RuntimeFlavor};

use super::connection::{Connection, SqlRow};
use super::pool::{Pool, PoolSlot, TxMode};
use super::statement::{Dialect, SqlStatement};
use crate::ledger::{Ledger, LedgerError, Result};
use crate::model::state::Cell;

/// Stands for `$1` in a query that joins one stack's rows. Shown an id that is newer than its statistics,
/// Postgres expects one row on each side, and compares every pair. A subquery hides the id from it,
/// and from SQLite, which would prepare a query on `events` anew for each id.
pub const THIS_STACK: &str = "(SELECT $1)";

/// Well under either database's limit on parameters.
const ROWS_A_STATEMENT: usize = 128;

const POSTGRES_BY_INDEX: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; \
    SET LOCAL enable_mergejoin = off; SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off";

const POSTGRES_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// A holder that is paused inside a transaction must not keep its row locks past its lease. The settings
/// are local to the transaction, because a pooler gives the next one to another session.
const POSTGRES_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'; \
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

/// Dropped without `commit`, it closes the connection, which rolls back and frees its locks at once.
pub struct Tx {
    connection: Connection,
    slot: PoolSlot,
}

impl Ledger {
    /// Call it from a spawned task, such as `on_own_task` gives, if a deployment may be running.
    pub(in crate::ledger) async fn write(&self) -> Result<Tx> {
        Tx::begin(&self.pool, TxMode::Write).await
    }

    /// Runs a write to its end even if the caller's thread blocks, as on a full pipe. A write that stood
    /// still would keep its locks, and with them the heartbeats of other stacks.
    pub(in crate::ledger) async fn on_own_task<T, F>(&self, work: impl FnOnce(Self) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let work = work(self.clone());
        if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
            return work.await;
        }
        tokio::spawn(work).await.map_err(|error| LedgerError::Database(error.to_string()))?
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
        let sql = sql.to_owned();
        self.on_own_task(|ledger| async move {
            let mut tx = ledger.write().await?;
            let changed = tx.execute(&sql, parameters).await?;
            tx.commit().await.map(|()| changed)
        })
        .await
    }
}

impl Tx {
    pub async fn begin(pool: &Arc<Pool>, mode: TxMode) -> Result<Self> {
        let begin = match (pool.location().is_postgres(), mode) {
            (true, TxMode::Read) => POSTGRES_READ,
            (true, TxMode::Write) => POSTGRES_WRITE,
            (false, TxMode::Read) => "BEGIN",
            (false, TxMode::Write) => "BEGIN IMMEDIATE",
        };
        let (connection, slot) = pool.borrow(mode, begin).await?;
        Ok(Self { connection, slot })
    }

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
        self.slot.location().wait_for(self.connection.script(sql)).await
    }

    /// Has the rest of the transaction find rows by index. Postgres guesses a stack's current rows from
    /// those of all stacks, and on a high guess would read its whole history instead.
    pub async fn prefer_indexes(&mut self) -> Result<()> {
        if !self.is_postgres() {
            return Ok(());
        }
        self.script(POSTGRES_BY_INDEX).await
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
        let (mut replies, mut all) = (self.connection.send(sql, parameters)?, Vec::new());
        while let Some(reply) = self.slot.location().wait_for(replies.try_next()).await? {
            all.extend(reply.right().map(&read).transpose()?);
        }
        Ok(all)
    }

    /// The rows of `sql` with the values in place of its `{list}`. A long list takes several queries, so their
    /// rows are neither ordered nor distinct among each other.
    pub async fn fetch_for_list(
        &mut self,
        sql: &str,
        parameters: Vec<Cell>,
        values: &[&String],
    ) -> Result<Vec<SqlRow>> {
        const VALUES_A_QUERY: usize = 500;
        let mut rows = Vec::new();
        for chunk in values.chunks(VALUES_A_QUERY) {
            let list: Vec<String> =
                (1..=chunk.len()).map(|at| format!("${}", parameters.len() + at)).collect();
            let all = parameters.iter().cloned().chain(chunk.iter().copied().map(Cell::from));
            rows.extend(self.fetch(&sql.replace("{list}", &list.join(", ")), all.collect()).await?);
        }
        Ok(rows)
    }

    pub async fn fetch_first(&mut self, sql: &str, parameters: Vec<Cell>) -> Result<Option<SqlRow>> {
        Ok(self.fetch(sql, parameters).await?.into_iter().next())
    }

    /// Returns how many rows the statement changed.
    pub async fn execute(&mut self, sql: &str, parameters: Vec<Cell>) -> Result<u64> {
        self.slot.location().wait_for(self.connection.execute(sql, parameters)).await
    }

    /// Runs `{head} SELECT … {tail}` over rows that all differ, many to a statement.
    pub async fn execute_over(&mut self, head: &str, rows: &[Vec<&Cell>], tail: &str) -> Result<()> {
        for rows in rows.chunks(ROWS_A_STATEMENT) {
            let SqlStatement { sql, parameters } = self.dialect().over_rows(head, rows, tail);
            self.execute(&sql, parameters).await?;
        }
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.is_postgres() {
            // As a simple query, it takes one round trip instead of two.
            self.script("COMMIT").await?;
        } else {
            self.execute("COMMIT", Vec::new()).await?;
        }
        self.slot.give_back(self.connection);
        Ok(())
    }
}
