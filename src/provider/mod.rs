//! One trait, and the providers behind it.

mod contract;
mod plugin;
mod registry;
mod sandbox;

pub use contract::*;
pub use registry::{Registry, Served, Setup};
pub use sandbox::ACCOUNT as SANDBOX_ACCOUNT;
