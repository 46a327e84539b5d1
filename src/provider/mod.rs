//! One trait, and the providers behind it.

mod contract;
mod controller;
mod local;
mod plugin;
mod postgres;
mod process;
mod registry;
mod sandbox;

pub use contract::*;
pub use local::{Contents, describe_machine, hash_source, read_source};
pub use registry::{Registry, Served, Setup};
pub use sandbox::ACCOUNT as SANDBOX_ACCOUNT;
