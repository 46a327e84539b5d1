//! Streams one query on a connection of its own, where the database lets it do nothing but read.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ops::ControlFlow;
use std::ptr;

use futures_util::TryStreamExt;
use libsqlite3_sys as ffi;
use serde_json::Value as Json;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{
    AssertSqlSafe, Column, Executor, PgConnection, Row, SqlSafeStr, SqliteConnection, Statement, TypeInfo,
    ValueRef,
};

use crate::ledger::db::connection::Connection;
use crate::ledger::{Ledger, LedgerError, Result};
use crate::model::value::exact;

/// Takes a result as it arrives. Each value is null, a string, or a number as `exact::number` gives it.
pub trait Sink {
    fn columns(&mut self, names: Vec<String>);
    fn row(&mut self, values: Vec<Json>) -> ControlFlow<()>;
}

/// A read-only transaction lets a superuser call functions that write files or end sessions, so a
/// superuser steps down to a role that can only read. The search path is pinned first, as it names the role.
const POSTGRES_SETUP: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; \
    SET LOCAL standard_conforming_strings = on; SET LOCAL bytea_output = hex; SET LOCAL timezone = 'UTC'; \
    SET LOCAL datestyle = ISO; SET LOCAL cursor_tuple_fraction = 1; \
    SELECT set_config('search_path', string_agg(quote_ident(name), ','), true) \
    FROM unnest(current_schemas(false)) AS name; \
    SELECT set_config('role', 'pg_read_all_data', true) WHERE current_setting('is_superuser') = 'on'";
const FETCH: &str = "FETCH 1000 FROM answer";

const DESCRIBING_PRAGMAS: [&str; 6] =
    ["table_info", "table_xinfo", "table_list", "index_list", "index_info", "index_xinfo"];

impl Ledger {
    pub async fn query(&self, sql: &str, sink: &mut dyn Sink) -> Result<()> {
        let mut connection = self.reading_pool().await?.location().connect(false).await?;
        let answered = match &mut connection {
            Connection::Sqlite(on) => on_sqlite(on, sql, sink).await,
            Connection::Postgres(on) => on_postgres(on, sql, sink).await,
        };
        // Nothing is ever committed.
        connection.close().await;
        answered.map_err(|error| match error {
            LedgerError::Database(reason) => LedgerError::Query(reason),
            other => other,
        })
    }
}

fn names(columns: &[impl Column]) -> Vec<String> {
    columns.iter().map(|column| column.name().to_owned()).collect()
}

/// A cursor takes only a query, so not COPY, SET or DO; and a prepared statement is only ever one.
/// Fetching without preparing gives values of every type as text.
async fn on_postgres(on: &mut PgConnection, sql: &str, sink: &mut dyn Sink) -> Result<()> {
    on.execute(POSTGRES_SETUP).await?;
    let declare = format!("DECLARE answer NO SCROLL CURSOR FOR {sql}");
    sqlx::query(AssertSqlSafe(declare)).persistent(false).execute(&mut *on).await?;
    sink.columns(names(on.prepare(FETCH.into_sql_str()).await?.columns()));
    loop {
        let (mut rows, mut exhausted) = (on.fetch(FETCH), true);
        while let Some(row) = rows.try_next().await? {
            exhausted = false;
            if sink.row((0..row.len()).map(|at| postgres_value(&row, at)).collect::<Result<_>>()?).is_break()
            {
                return Ok(());
            }
        }
        if exhausted {
            return Ok(());
        }
    }
}

fn postgres_value(row: &PgRow, at: usize) -> Result<Json> {
    let Some(text) = row.try_get_unchecked::<Option<&str>, _>(at)? else { return Ok(Json::Null) };
    Ok(match row.try_column(at)?.type_info().name() {
        "BOOL" => Json::from(i64::from(text == "t")),
        "INT2" | "INT4" | "INT8" | "OID" | "FLOAT4" | "FLOAT8" | "NUMERIC" => number(text),
        _ => Json::from(text),
    })
}

/// Without the trailing zeros, on which the databases differ. Infinity and NaN stay text.
fn number(digits: &str) -> Json {
    let has_fraction = digits.contains('.') && !digits.contains('e');
    let short = if has_fraction { digits.trim_end_matches('0').trim_end_matches('.') } else { digits };
    exact::number(short)
}

async fn on_sqlite(on: &mut SqliteConnection, sql: &str, sink: &mut dyn Sink) -> Result<()> {
    on.execute("PRAGMA query_only = ON").await?;
    confine(on, sql).await?;
    sink.columns(names(on.prepare(AssertSqlSafe(sql).into_sql_str()).await?.columns()));
    let mut rows = on.fetch(AssertSqlSafe(sql));
    while let Some(row) = rows.try_next().await? {
        if sink.row((0..row.len()).map(|at| sqlite_value(&row, at)).collect::<Result<_>>()?).is_break() {
            break;
        }
    }
    Ok(())
}

fn sqlite_value(row: &SqliteRow, at: usize) -> Result<Json> {
    let value = row.try_get_raw(at)?;
    if value.is_null() {
        return Ok(Json::Null);
    }
    let bytes = || row.try_get_unchecked::<&[u8], _>(at);
    Ok(match value.type_info().name() {
        "INTEGER" => Json::from(row.try_get_unchecked::<i64, _>(at)?),
        "REAL" => number(&row.try_get_unchecked::<f64, _>(at)?.to_string().replace("inf", "Infinity")),
        "BLOB" => Json::from(format!("\\x{}", const_hex::encode(bytes()?))),
        _ => Json::from(String::from_utf8_lossy(bytes()?)),
    })
}

/// Installs the authorizer, and has SQLite's own parser confirm that `sql` is one statement that only reads.
async fn confine(on: &mut SqliteConnection, sql: &str) -> Result<()> {
    let refuse = |why: &str| Err(LedgerError::Query(why.to_owned()));
    let Ok(text) = CString::new(sql) else { return refuse("it holds a NUL character") };
    let mut handle = on.lock_handle().await?;
    let db = handle.as_raw_handle().as_ptr();
    // SAFETY: the lock keeps the connection open and its worker thread out. `rest` always points into
    // `text`, which ends in NUL, and each statement is finalised once.
    unsafe {
        ffi::sqlite3_limit(db, ffi::SQLITE_LIMIT_ATTACHED, 0);
        ffi::sqlite3_set_authorizer(db, Some(authorize), ptr::null_mut());
        let (mut rest, mut found) = (text.as_ptr(), false);
        while *rest != 0 {
            let mut statement = ptr::null_mut();
            let failed = ffi::sqlite3_prepare_v2(db, rest, -1, &mut statement, &mut rest) != ffi::SQLITE_OK;
            let reason = CStr::from_ptr(ffi::sqlite3_errmsg(db)).to_string_lossy().into_owned();
            let (is_blank, reads) = (statement.is_null(), ffi::sqlite3_stmt_readonly(statement) != 0);
            ffi::sqlite3_finalize(statement);
            match () {
                () if found && (failed || !is_blank) => return refuse("it holds more than one statement"),
                () if failed => return refuse(&reason),
                () if !reads => return refuse("attempt to write a readonly database"),
                () => found |= !is_blank,
            }
        }
        if found { Ok(()) } else { refuse("it holds no statement") }
    }
}

unsafe extern "C" fn authorize(
    _: *mut c_void,
    action: c_int,
    subject: *const c_char,
    _: *const c_char,
    _: *const c_char,
    _: *const c_char,
) -> c_int {
    let allowed = match action {
        ffi::SQLITE_SELECT | ffi::SQLITE_READ | ffi::SQLITE_FUNCTION | ffi::SQLITE_RECURSIVE => true,
        ffi::SQLITE_PRAGMA if !subject.is_null() => {
            // SAFETY: SQLite passes the pragma's name as a NUL-terminated string.
            let name = unsafe { CStr::from_ptr(subject) }.to_string_lossy();
            DESCRIBING_PRAGMAS.iter().any(|pragma| pragma.eq_ignore_ascii_case(&name))
        }
        _ => false,
    };
    if allowed { ffi::SQLITE_OK } else { ffi::SQLITE_DENY }
}
