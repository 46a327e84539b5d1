//! The ledger.

mod committed;

pub use committed::Committed;
