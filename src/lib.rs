//! An event-sourced deployment engine for CloudFormation templates.
//!
//! A [`Client`] plans and deploys a [`Request`], and reads a stack's history. A [`Provider`] adds a resource
//! type. The ledger is the one that the `stackledger` command uses, so that command does all the rest.
//!
//! ```no_run
//! use stackledger::{Client, Request};
//!
//! let client = Client::new(".stackledger/ledger.db", "release-bot")?;
//! let request = Request::new("web", "web.yaml").parameter("Env", "prod").in_sandbox();
//! let outcome = client.deploy(&request, |plan| plan.data_at_risk.is_empty())?;
//! println!("{}: {:?}", outcome.status, outcome.outputs);
//! # Ok::<(), stackledger::Error>(())
//! ```

#![warn(missing_docs)]
// Some fields of the providers' contract are read by the AWS provider alone.
#![cfg_attr(not(feature = "aws"), allow(dead_code, unused_imports))]

mod ambient;
mod api;
#[cfg(feature = "cli")]
mod cli;
mod engine;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod ledger;
mod model;
mod provider;
#[cfg(test)]
mod simulation;
mod source;
mod stacks;

pub use api::{
    Call, Client, Deployment, Error, ErrorKind, Event, Outcome, Plan, Provider, ProviderError, Request,
};
/// For the binary alone, and no part of the API.
#[doc(hidden)]
#[cfg(feature = "cli")]
pub use cli::main;
pub use serde_json;
