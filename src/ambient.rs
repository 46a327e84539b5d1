//! The time and the randomness, passed in so that a simulation can fix them.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use uuid::Uuid;

#[derive(Clone)]
pub struct Ambient {
    clock: fn() -> DateTime<Utc>,
    chance: Arc<Mutex<StdRng>>,
}

/// A time as the ledger stores it: UTC and of fixed width, so that text order is time order.
pub fn stamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, true)
}

impl Ambient {
    pub fn system() -> Self {
        Self { clock: Utc::now, chance: Arc::new(Mutex::new(StdRng::from_rng(&mut rand::rng()))) }
    }

    /// A clock that stands still, and randomness from a seed.
    #[cfg(test)]
    pub fn seeded(seed: u64) -> Self {
        Self { clock: || DateTime::UNIX_EPOCH, chance: Arc::new(Mutex::new(StdRng::seed_from_u64(seed))) }
    }

    pub fn time(&self) -> DateTime<Utc> {
        (self.clock)()
    }

    pub fn now(&self) -> String {
        stamp(self.time())
    }

    /// Version 7. Ids in time order land at the end of an index, so a commit writes few of its pages.
    pub fn uuid(&self) -> Uuid {
        let millis = u64::try_from((self.clock)().timestamp_millis()).unwrap_or_default();
        let bytes = self.chance.lock().unwrap_or_else(PoisonError::into_inner).random();
        uuid::Builder::from_unix_timestamp_millis(millis, &bytes).into_uuid()
    }

    /// Between half of a delay and all of it, so that callers who failed together do not retry together.
    pub fn jitter(&self, delay: Duration) -> Duration {
        delay.mul_f64(self.chance.lock().unwrap_or_else(PoisonError::into_inner).random_range(0.5..=1.0))
    }
}
