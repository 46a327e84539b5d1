//! Holds a stack's plan, made again at its turn with every import known, to the one that was approved.

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;

use crate::engine::{ApprovalRequest, EngineError, Proposal, Result, Reviewer};
use crate::model::plan::ActionPlan;
use crate::model::state::Record;
use crate::model::value::Value;

pub struct Approved<'a>(pub &'a Proposal);

#[async_trait]
impl Reviewer for Approved<'_> {
    async fn review(&self, approval: ApprovalRequest<'_>) -> Result<()> {
        let approved = self.0;
        let excess = match approval {
            ApprovalRequest::Plan(now) if now.state.head.membership != approved.state.head.membership => {
                Some("another project has deployed it".to_owned())
            }
            ApprovalRequest::Plan(now) => excess(&approved.plan, &now.plan),
            ApprovalRequest::Recovery { .. } if approved.state.needs_recovery() => None,
            _ => Some("it has unfinished work".to_owned()),
        };
        excess.map_or(Ok(()), |what| {
            let stack = &approved.plan.stack_ref.stack;
            Err(EngineError::Stale(format!(
                "stack {stack} needs more than was approved: {what}; run the command again to review that"
            )))
        })
    }
}

/// The actions whose approval covers an action.
fn covering(action: &str) -> Vec<&str> {
    match action {
        "update" | "update_or_replace" | "replace" | "restore" => {
            vec![action, "update_or_replace", "replace"]
        }
        "retain" | "take_over" => vec![action, "delete"],
        _ => vec![action],
    }
}

/// A property that was known, and is now something else.
fn changed_property<'r>(approved: &'r Record, now: &'r Record) -> Option<&'r String> {
    let was_open = approved.properties.values().any(Value::has_unknown);
    approved.properties.keys().chain(now.properties.keys()).find(|name| {
        match (approved.properties.get(*name), now.properties.get(*name)) {
            (Some(then), now) => Some(then) != now && !then.has_unknown(),
            // A type's own rules may derive it from what was unknown.
            (None, _) => !was_open,
        }
    })
}

/// The first thing that a plan does beyond an approved one.
fn excess(approved: &ActionPlan, now: &ActionPlan) -> Option<String> {
    if approved.stack_ref != now.stack_ref {
        return Some("it is not the stack that was planned".into());
    }
    let instances =
        |plan| ActionPlan::desired_stack(plan).into_iter().flat_map(|desired_stack| &desired_stack.instances);
    let texts: HashMap<_, _> =
        instances(approved).map(|instance| (&instance.address, &instance.document.file.text)).collect();
    if let Some(instance) =
        instances(now).find(|instance| texts.get(&instance.address) != Some(&&instance.document.file.text))
    {
        return Some(format!("{} has changed", instance.document.file.name));
    }
    let summary = approved.summary();
    let allowed: BTreeSet<(&str, &String)> = summary
        .iter()
        .flat_map(|(action, all)| all.iter().map(|address| (action.as_str(), address)))
        .collect();
    for (action, addresses) in now.summary().iter().filter(|(action, _)| *action != "record") {
        let is_allowed =
            |address: &&String| covering(action).iter().any(|it| allowed.contains(&(it, address)));
        if let Some(address) = addresses.iter().find(|address| !is_allowed(address)) {
            return Some(format!("it would {} {address}", action.replace('_', " ")));
        }
    }
    let at_risk: BTreeSet<&str> = approved.data_at_risk().into_iter().collect();
    if let Some(address) = now.data_at_risk().into_iter().find(|address| !at_risk.contains(address)) {
        return Some(format!("it would delete the data of {address}"));
    }
    let changes: HashMap<_, _> =
        approved.changes.resources.iter().map(|change| (&change.address, change)).collect();
    now.changes.resources.iter().find_map(|change| {
        let then = changes.get(&change.address)?.desired.as_deref()?;
        let name = changed_property(then, change.desired.as_deref()?)?;
        Some(format!("it would give {name} of {} another value", change.address))
    })
}
