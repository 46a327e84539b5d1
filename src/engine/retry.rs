//! Backoff, and the repeating of reads.

use std::time::Duration;

use tokio::time::sleep;

use crate::ambient::Ambient;
use crate::provider::HandlerError;

pub const READS_AT_ONCE: usize = 32;
pub const RETRIES: u32 = 10;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub fn backoff(ambient: &Ambient, attempt: u32) -> Duration {
    ambient.jitter(FIRST_BACKOFF.saturating_mul(1 << attempt.min(16)).min(LONGEST_BACKOFF))
}

/// Repeats a call that has no effect for as long as its error may pass.
pub async fn read_retrying<T, F: Future<Output = Result<T, HandlerError>>>(
    ambient: &Ambient,
    read: impl Fn() -> F,
) -> Result<T, HandlerError> {
    for attempt in 0..RETRIES {
        match read().await {
            Err(error) if error.code.is_retryable() => sleep(backoff(ambient, attempt)).await,
            settled => return settled,
        }
    }
    read().await
}
