//! An event-sourced deployment engine for CloudFormation templates.

mod ambient;
mod eval;
mod ledger;
mod lookup;
mod provider;
mod schema;
mod seal;
mod state;
mod template;
mod value;
