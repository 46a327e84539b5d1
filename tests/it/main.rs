//! Every test that runs the real binary, in one executable so that it is linked once.

#[macro_use]
mod support;

mod drift;
mod engine;
mod review_calls;
mod review_diff;
mod review_merger;
mod review_plan;
mod review_saved;
