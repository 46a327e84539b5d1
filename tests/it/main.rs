//! Every test that runs the real binary, in one executable so that it is linked once.

// Its `#[test]` takes the place of Rust's own, so that a test which lacks a tool can be left out.
#[macro_use]
extern crate stackledger_test_attribute;

#[macro_use]
mod support;

mod audit;
#[cfg(feature = "aws")]
mod aws;
mod aws_spellings;
mod builtin;
mod cli;
mod delete_first;
mod drift;
mod engine;
mod estate;
mod examples;
mod exports;
mod fixtures;
mod gate;
mod holds_data;
mod layers;
mod leases;
mod ledger;
mod library;
mod local;
mod moves;
mod nested;
mod numbers;
mod outages;
mod outages_postgres;
mod parameters;
mod planner;
mod postgres_types;
mod prompts;
mod proof;
mod provenance;
mod readme;
mod recovery;
mod retained;
mod review_calls;
mod review_diff;
mod review_merger;
mod review_plan;
mod review_saved;
mod rollback;
mod rollback_state;
mod sandbox;
mod secrets;
mod statistics;
mod surface;
mod templates;
mod unharmed;
mod upgrades;

fn main() -> std::process::ExitCode {
    support::harness::main()
}
