//! An event-sourced deployment engine for CloudFormation templates.
//!
//! `docs/architecture.md` walks one deployment through these modules.

mod ambient;
mod audit;
mod cli;
mod diff;
mod engine;
mod eval;
mod ledger;
mod lookup;
mod package;
mod plan;
mod project;
mod provider;
mod schema;
mod seal;
mod state;
mod template;
mod value;

pub use cli::main;
