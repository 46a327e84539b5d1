//! A plan for programs.

use serde_json::{Value as Json, json};

use crate::engine::Proposal;

pub fn plan_json(proposal: &Proposal) -> Json {
    let site = &proposal.plan.site;
    json!({"stack": site.stack, "target": site.target.name(), "has_changes": !proposal.changes_nothing(), "summary": proposal.plan.summary()})
}
