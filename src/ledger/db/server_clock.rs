//! A Postgres server's time, as the holder of a lease learns it with each renewal.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use chrono::{DateTime, Utc};

/// The last time that the server gave, and when that was on this machine's steady clock.
#[derive(Default)]
pub struct ServerClock(Mutex<Option<(DateTime<Utc>, Instant)>>);

impl ServerClock {
    pub fn set(&self, millis: i64) {
        let reading = DateTime::from_timestamp_millis(millis).map(|time| (time, Instant::now()));
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = reading;
    }

    /// None until it is set.
    pub fn now(&self) -> Option<DateTime<Utc>> {
        let reading = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reading.map(|(time, read_at)| time + read_at.elapsed())
    }
}
