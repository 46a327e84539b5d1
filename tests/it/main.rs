//! Every test that runs the real binary, in one executable so that it is linked once.

#[macro_use]
mod support;

mod drift;
mod engine;
