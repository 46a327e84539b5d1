//! Connections, transactions and the tables that the rest of the ledger builds on.

pub mod chain;
pub mod connection;
pub mod identity;
pub mod lease;
pub mod location;
pub mod migrate;
mod outage;
pub mod pool;
pub mod statement;
pub mod transaction;
