//! Connections, transactions and the tables that the rest of the ledger builds on.

pub mod chain;
pub mod identity;
pub mod lease;
pub mod location;
pub mod migrate;
mod outage;
pub mod script;
pub mod sql;
pub mod wal;
