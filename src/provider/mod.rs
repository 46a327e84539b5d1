//! Providers.

mod contract;
mod sandbox;

pub use contract::*;
