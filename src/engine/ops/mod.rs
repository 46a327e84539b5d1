//! The operations on one stack, each from its lease to its last event.

pub mod deploy;
pub mod discard;
pub mod drift;
pub mod moves;
pub mod protect;
pub mod resume;
