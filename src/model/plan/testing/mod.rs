//! Generated stacks for property tests of the planner: templates, an applier, and a history of deployments.

mod applier;
mod history;
mod templates;

pub use applier::{AppliedCall, Applier, CallKind};
pub use history::{Ending, TestDeployment, for_each_deployment, new_stack, plan};
pub use templates::goal_of;
