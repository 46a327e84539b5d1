//! The library's public surface. Everything that is `pub` here is a promise.

mod client;
mod provider;
mod reports;
mod request;

pub use client::Client;
pub use provider::{Call, Provider, ProviderError};
pub use reports::{Deployment, Event, Outcome, Plan};
pub use request::Request;

use crate::engine;
pub use crate::engine::ErrorKind;

/// Why nothing, or nothing more, was done. A deployment that ran and failed is an [`Outcome`] instead.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// What sort of obstacle it was.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

fn public(error: engine::EngineError) -> Error {
    Error { kind: error.kind(), message: error.to_string() }
}
