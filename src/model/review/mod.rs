//! Changes as people and policies read them: reasons, security tables, renames and change sets.

mod change_set;
mod entries;
mod from_changes;
mod history;
mod merger;
mod offline;
mod reason_finder;
mod reasons;
mod renames;
mod schemas;
mod security;

pub use change_set::change_set;
pub use entries::{Drifted, Effect, Impact, PropertyReview, Review, ReviewEntry};
pub use history::between_states;
pub use merger::RealChangeSet;
pub use offline::{as_if_deployed, review_open_conditions};
pub use reasons::{Chain, ChangeReason};
pub use renames::renames;
pub use schemas::{Schemas, schemas_of};
pub use security::{AccessChange, AccessKind};
