//! Changes as people and policies read them: reasons, security tables, renames and change sets.

mod change_set;
mod entries;
mod history;
mod merger;
mod offline;
mod reasons;
mod renames;
mod security;

pub use change_set::change_set;
pub use entries::{Drifted, Effect, Impact, PropertyReview, Review, ReviewEntry, Schemas, schemas_of};
pub use history::between_states;
pub use merger::RealChangeSet;
pub use offline::{as_if_deployed, review_open_conditions};
pub use reasons::{Chain, ChangeReason};
pub use renames::renames;
pub use security::{AccessChange, AccessKind};
