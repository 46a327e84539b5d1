//! Every test that runs the real binary, in one executable so that it is linked once.

#[macro_use]
mod support;

mod cli;
mod drift;
mod engine;
mod ledger;
mod parameters;
mod planner;
mod sandbox;
mod templates;
