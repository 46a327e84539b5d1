//! Every test that runs the real binary, in one executable so that it is linked once.

#[macro_use]
mod support;

mod builtin;
mod drift;
mod engine;
mod examples;
mod local;
mod postgres_types;
