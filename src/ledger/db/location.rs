//! Where a ledger is, and how to connect to it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, SqliteConnection};

use super::connection::Connection;
use super::tls::{postgres_options, tls_advice};
use crate::ledger::{LedgerError, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// SQLite has one writer at a time, whatever the stack.
const SQLITE_PATIENCE: Duration = Duration::from_secs(30);

/// The settings for many small commits of many rows, which the sandbox's file shares.
pub fn tuned(options: SqliteConnectOptions) -> SqliteConnectOptions {
    options
        // A small cache is no slower: reading a page again costs about as much as fresh memory does.
        .pragma("cache_size", "-512")
        // A large transaction still keeps the pages that it has changed, rather than write them twice.
        .pragma("cache_spill", "4000")
        // A statement of many rows would otherwise spill its own journal to a file.
        .pragma("temp_store", "MEMORY")
}

#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
    /// Lives for as long as a connection to it does.
    #[cfg(test)]
    Memory(String),
}

impl Location {
    /// Takes a path or a `postgres://` URL. An error never repeats the URL, which may hold a password.
    pub fn parse(address: &str) -> Result<Self> {
        let bad = |why: &str| LedgerError::BadAddress(why.to_owned());
        match address.trim_start().split_once("://") {
            Some((scheme, _)) if ["postgres", "postgresql"].contains(&scheme.to_lowercase().as_str()) => {
                let options = postgres_options(address).map_err(|_| {
                    bad("expected postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, \
                         with special characters percent-encoded")
                })?;
                // PgBouncer refuses the start-up parameter extra_float_digits.
                let options = options.extra_float_digits(None).application_name("stackledger");
                Ok(Self::Postgres(Box::new(options.statement_cache_capacity(0).disable_statement_logging())))
            }
            Some(_) => Err(bad("expected the path of a SQLite file, or a postgres:// URL")),
            None if address.contains("password=") => Err(bad("give a Postgres ledger as a postgres:// URL")),
            None if ["", ":memory:"].contains(&address.trim()) => Err(bad("a ledger must be a file")),
            // SQLite would read a name that starts with `file:` as a URI.
            None if address.starts_with("file:") => Ok(Self::Sqlite(Path::new(".").join(address))),
            None => Ok(Self::Sqlite(address.into())),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(path) => Some(path),
            _ => None,
        }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// Waits for the database. For the simulation's it blocks, so that no simulated time passes and no
    /// other task runs inside a transaction.
    pub(super) async fn wait_for<T>(&self, work: impl Future<Output = T>) -> T {
        #[cfg(test)]
        if let Self::Memory(_) = self {
            return futures_executor::block_on(tokio::task::coop::unconstrained(work));
        }
        work.await
    }

    pub fn is_missing_file(&self) -> bool {
        self.file().is_some_and(|path| matches!(path.try_exists(), Ok(false)))
    }

    pub(in crate::ledger) fn cannot_open(&self, error: LedgerError) -> LedgerError {
        LedgerError::Open { location: self.to_string(), cause: error.cause() }
    }

    pub(in crate::ledger) async fn connect(&self, create: bool) -> Result<Connection> {
        let sqlite = tuned(SqliteConnectOptions::new())
            .create_if_missing(create)
            .synchronous(SqliteSynchronous::Full)
            .pragma("fullfsync", "ON")
            .busy_timeout(SQLITE_PATIENCE)
            .statement_cache_capacity(32)
            .row_buffer_size(1024)
            .disable_statement_logging();
        let connected = match self {
            Self::Sqlite(path) => {
                let options = sqlite.filename(path);
                match open_read_only_backup(path, &options).await {
                    Some(connection) => Ok(Connection::Sqlite(connection)),
                    None => options.connect().await.map(Connection::Sqlite),
                }
            }
            #[cfg(test)]
            Self::Memory(name) => {
                let options = sqlite.filename(format!("/{name}")).vfs("memdb");
                self.wait_for(options.connect()).await.map(Connection::Sqlite)
            }
            Self::Postgres(options) => match tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await {
                Ok(connected) => connected.map(Connection::Postgres),
                Err(_) => Err(sqlx::Error::Io(std::io::ErrorKind::TimedOut.into())),
            },
        };
        connected.map_err(|error| {
            let advice = if let Self::Postgres(options) = self { tls_advice(options, &error) } else { "" };
            LedgerError::Open { location: self.to_string(), cause: LedgerError::from(error).cause() + advice }
        })
    }
}

/// In write-ahead mode SQLite makes files beside the ledger, even to read it. Where it cannot, a backup that
/// nobody has open is read as a fixed file. A ledger in use never is, as it may change during the read.
async fn open_read_only_backup(path: &Path, options: &SqliteConnectOptions) -> Option<SqliteConnection> {
    let path = path.canonicalize().ok()?;
    if rustix::fs::access(path.parent()?, rustix::fs::Access::WRITE_OK).is_ok() {
        return None;
    }
    let is_open = |suffix: &str| {
        let mut name = path.clone().into_os_string();
        name.push(suffix);
        Path::new(&name).metadata().is_ok_and(|file| file.len() > 0)
    };
    if is_open("-wal") || is_open("-journal") {
        return None;
    }
    let options = options.clone().create_if_missing(false).read_only(true).immutable(true);
    let mut connection = options.connect().await.ok()?;
    let is_backup = sqlx::query("SELECT 1 FROM ledger WHERE dormant = 'backup'");
    is_backup.fetch_optional(&mut connection).await.ok()?.map(|_| connection)
}

/// Never shows a password.
impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(out, "{}", path.display()),
            Self::Postgres(options) => {
                let (user, host, port) = (options.get_username(), options.get_host(), options.get_port());
                write!(out, "postgres://{user}@{host}:{port}/{}", options.get_database().unwrap_or_default())
            }
            #[cfg(test)]
            Self::Memory(name) => out.write_str(name),
        }
    }
}
