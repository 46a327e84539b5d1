//! Runs SQL on a SQLite file: with the `sqlite3` client, as an auditor would, or else with the bundled library.

use std::process::Command;

use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Row};

use super::{Ran, finish, tools};

const BUSY_TIMEOUT_MS: u64 = 30_000;

pub fn run(file: &str, statement: &str) -> Ran {
    // Only the client has commands such as `.dump`.
    if tools::find("sqlite3").is_some() || tools::runs_all() || statement.starts_with('.') {
        let timeout = format!(".timeout {BUSY_TIMEOUT_MS}");
        return finish(Command::new("sqlite3").args([
            "-batch",
            "-init",
            "/dev/null",
            "-cmd",
            &timeout,
            file,
            statement,
        ]));
    }
    match futures_executor::block_on(query(file, statement)) {
        Ok(rows) => Ran { code: 0, stdout: rows.iter().map(line).collect(), stderr: String::new() },
        Err(error) => Ran { code: 1, stdout: String::new(), stderr: error.to_string() },
    }
}

async fn query(file: &str, statement: &str) -> sqlx::Result<Vec<SqliteRow>> {
    let options = SqliteConnectOptions::new().filename(file).create_if_missing(true).foreign_keys(false);
    let mut connection =
        options.busy_timeout(std::time::Duration::from_millis(BUSY_TIMEOUT_MS)).connect().await?;
    let rows = sqlx::raw_sql(AssertSqlSafe(statement)).fetch_all(&mut connection).await;
    connection.close().await?;
    rows
}

/// A row as the client prints it.
fn line(row: &SqliteRow) -> String {
    let cell = |at| String::from_utf8_lossy(row.get_unchecked::<Option<&[u8]>, _>(at).unwrap_or_default());
    (0..row.len()).map(cell).collect::<Vec<_>>().join("|") + "\n"
}
