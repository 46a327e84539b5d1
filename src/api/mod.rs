//! The library's public surface. Everything that is `pub` here is a promise.

mod client;
mod provider;
mod reports;
mod request;

pub use client::Client;
pub use provider::{Call, Provider, ProviderError};
pub use reports::{Deployment, Event, Outcome, Plan};
pub use request::Request;

use crate::engine::{self, ErrorKind};

/// Why nothing, or nothing more, was done. A deployment that ran and failed is an [`Outcome`] instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It was refused before any change: a bad template, a guard, an unknown stack, no approval.
    #[error("{0}")]
    Refused(String),
    /// Another process holds the stack.
    #[error("{0}")]
    Busy(String),
    /// The ledger or the machine failed.
    #[error("{0}")]
    Failed(String),
}

fn public(error: engine::Error) -> Error {
    match error.kind() {
        ErrorKind::Refused => Error::Refused(error.to_string()),
        ErrorKind::Busy => Error::Busy(error.to_string()),
        ErrorKind::Failed => Error::Failed(error.to_string()),
    }
}
