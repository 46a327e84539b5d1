//! The passes that turn changes into an action DAG.

pub mod cleanup;
pub mod companion;
pub mod data;
pub mod delete_first;
pub mod forward;
pub mod guards;
pub mod names;
pub mod renames;
pub mod restrictions;
