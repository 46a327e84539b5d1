//! Every test that runs the real binary, in one executable so that it is linked once.

#[macro_use]
mod support;

mod cli;
mod drift;
mod engine;
mod ledger;
mod parameters;
mod planner;
mod review_calls;
mod review_diff;
mod review_merger;
mod review_plan;
mod review_saved;
mod sandbox;
mod templates;
