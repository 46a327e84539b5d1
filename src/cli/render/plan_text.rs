//! A plan for people.

use crate::cli::terminal::{ALARM, BOLD, CYAN, DIM, GREEN, RED, YELLOW, clean, paint, plural};
use crate::diff::{Action, Likelihood};
use crate::engine::Proposal;
use crate::value::Value;

pub fn plan_text(proposal: &Proposal) -> String {
    let (plan, site) = (&proposal.plan, &proposal.plan.site);
    let mut lines = vec![paint(BOLD, &format!("Plan for {} ({})", site.stack, site.target.name()))];
    let shown = |value: &Option<Value>| {
        value.as_ref().map_or_else(|| "(none)".to_owned(), |value| clean(&value.shown()).into_owned())
    };
    for moved in &plan.changes.moves {
        lines.push(paint(
            CYAN,
            &format!("  > {} from {}", moved.record.address, moved.moved_from.as_deref().unwrap_or_default()),
        ));
    }
    for change in plan.changes.resources.iter().filter(|change| change.action != Action::Keep) {
        let (style, sign) = match change.action {
            Action::Create => (GREEN, "+"),
            Action::Replace | Action::Restore => (ALARM, "±"),
            _ => (YELLOW, "~"),
        };
        lines.push(format!(
            "  {}  {}",
            paint(style, &format!("{sign} {}", change.address)),
            paint(DIM, &change.resource_type)
        ));
        for property in
            change.properties.iter().filter(|property| property.likelihood != Likelihood::Unchanged)
        {
            lines.push(format!(
                "      {}: {} -> {}",
                clean(&property.name),
                shown(&property.before),
                shown(&property.after)
            ));
        }
    }
    for removal in &plan.changes.removals {
        lines.push(format!(
            "  {}  {}",
            paint(RED, &format!("- {}", removal.record.address)),
            paint(DIM, &removal.record.resource_type)
        ));
    }
    let counts: Vec<String> = plan
        .summary()
        .iter()
        .map(|(action, all)| format!("{action}: {}", plural(all.len(), "resource")))
        .collect();
    lines.push(if proposal.changes_nothing() { "No changes.".to_owned() } else { counts.join(", ") });
    lines.join("\n")
}
