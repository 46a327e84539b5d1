//! Old against new: what a goal changes in a stack, and why.

mod blueprint;
mod causes;
mod compare;
mod drift;
mod foresight;
mod implied;
mod model;
mod moves;
mod properties;
mod removals;
mod secrecy;
mod sections;
mod snapshot;
mod world;

pub use blueprint::{Blueprint, Resolved, Settings};
pub use compare::{Comparison, Providers};
pub use drift::{Adoption, Drift, Observed, as_found};
pub use model::*;
pub use moves::apply_moves;
pub use properties::{can_become, keep_unnamed, property_changes, record_changes};
pub use removals::disposal;
pub use sections::sections;
pub use snapshot::Snapshot;
pub use world::{Answers, Question, Settled, World};
