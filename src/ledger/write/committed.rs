//! Proof that something is durably in the ledger.

use std::ops::Deref;

/// Only the ledger can make one, and a provider's `write` demands one: no effect without an intent.
#[derive(Debug)]
pub struct Committed<T>(T);

impl<T> Committed<T> {
    pub(super) fn new(durable: T) -> Self {
        Self(durable)
    }

    #[cfg(test)]
    pub fn for_test(value: T) -> Self {
        Self(value)
    }
}

impl<T> Deref for Committed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
