//! Appends: a stack's journal gathers events into batches, which a store commits under its lease.

mod batch;
mod committed;
mod journal;
mod store;
#[cfg(test)]
mod tests;

pub use batch::Batch;
pub use committed::Committed;
pub use journal::{Author, Journal, Observer};
#[cfg(test)]
pub use store::Begun;
pub use store::{LeasedStore, Store};
