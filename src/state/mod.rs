//! The event types, and the one fold from events to a stack's state.

mod record;

pub use record::*;
