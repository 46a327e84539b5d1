//! Keeps a SQLite file's write-ahead log short, at moments when no commit waits for that.
//!
//! Once the log is folded into the file, commits write over it from the start. That takes half the time of
//! growing it, and leaves little to do when the file is closed.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt;
use sqlx::{Executor, SqliteConnection};

/// A megabyte or two of log.
const ROWS_A_FOLD: usize = 384;

/// The rows that were committed since the log was last folded.
#[derive(Default)]
pub struct Backlog(AtomicUsize);

impl Backlog {
    /// Counts a commit's rows. If enough have gathered, starts `folding`, which goes on in the background.
    pub fn add(&self, rows: usize, folding: impl Future<Output = ()> + Send + 'static) {
        if self.0.fetch_add(rows, Ordering::Relaxed) + rows >= ROWS_A_FOLD {
            self.0.store(0, Ordering::Relaxed);
            start(folding);
        }
    }
}

/// Spawns work for a driver's thread. Polled here, it is under way before the steps that are ready go on.
pub fn start(work: impl Future<Output = ()> + Send + 'static) {
    let mut work = Box::pin(work);
    if (&mut work).now_or_never().is_none() {
        tokio::spawn(work);
    }
}

/// A failure loses nothing: the log stays as it is, and SQLite folds it when it grows long.
pub async fn fold(connection: &mut SqliteConnection) {
    if let Err(error) = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").await {
        tracing::debug!(%error, "the write-ahead log is not folded");
    }
}
