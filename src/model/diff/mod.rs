//! Desired against recorded: what a goal changes in a stack, and why.

mod causes;
mod changes;
mod compare;
mod drift;
mod moves;
mod properties;
mod record_set;
mod removals;
mod scope;
mod sections;

pub use changes::*;
pub use compare::{Comparison, ProviderQuery, Providers, in_place_action};
pub use drift::{Adoption, Drift, Observed, as_found};
pub use moves::{MoveKind, PastMove, apply_moves, missed_moves};
pub use properties::{can_become, keep_unnamed, property_changes, record_changes, value_of};
pub use record_set::RecordSet;
pub use removals::{RemovalContext, disposal, is_stateful};
pub use sections::sections;
