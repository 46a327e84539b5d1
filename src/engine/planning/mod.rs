//! From a request to a proposal: gathers what the pure planner needs, and changes nothing.

pub mod account;
pub mod adopt;
pub mod loader;
pub mod lookups;
pub mod offline;
pub mod proposal;
pub mod request;
pub mod rollback;
pub mod saved;
pub mod takeover;
