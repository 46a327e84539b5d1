//! Every test that runs the real binary, in one executable so that it is linked once.

#[macro_use]
mod support;

mod audit;
mod cli;
mod drift;
mod engine;
mod ledger;
mod parameters;
mod planner;
mod proof;
mod sandbox;
mod secrets;
mod templates;
