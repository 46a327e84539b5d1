//! Checks the renames that `--move` asks for.

use std::collections::{BTreeMap, HashSet};

use crate::model::desired::DesiredStack;
use crate::model::diff::RecordedGoal;
use crate::model::state::{Objects, PlanOptions, State};

/// Renaming a nested stack renames every resource inside it, except one that has a rename of its own.
pub fn with_nested_resources(
    moves: &BTreeMap<String, String>,
    objects: &Objects,
) -> BTreeMap<String, String> {
    if moves.is_empty() {
        return BTreeMap::new();
    }
    let inside = objects.live().filter_map(|record| {
        let mut stacks = record.address.rmatch_indices('/').map(|(at, _)| record.address.split_at(at));
        stacks
            .find_map(|(stack, rest)| Some((record.address.clone(), format!("{}{rest}", moves.get(stack)?))))
    });
    inside.chain(moves.clone()).collect()
}

/// The moves that are still to be made, and what is wrong with the others.
pub fn check_moves(
    asked: &BTreeMap<String, String>,
    options: &PlanOptions,
    state: &State,
    desired_stack: &DesiredStack,
    recorded: &RecordedGoal,
) -> (BTreeMap<String, String>, Vec<String>) {
    let (mut moves, mut refusals, mut taken) = (BTreeMap::new(), Vec::new(), HashSet::new());
    for (from, to) in asked.iter().filter(|(from, to)| from != to) {
        let wanted = recorded.entry(desired_stack, to).map(|(_, resource)| resource.resource_type());
        let occupied = state.objects.at(to).is_some();
        let fault = match (state.objects.at(from), wanted) {
            // The move is already made, as when a command is run twice.
            (None, Some(_)) if occupied => continue,
            (None, _) => format!("the stack has no resource {from}"),
            (_, None) => format!("the template has no resource {to}"),
            (Some(record), Some(wanted)) if record.resource_type != *wanted && !options.going_back => {
                format!("{from} is of type {}, and {to} of type {wanted}", record.resource_type)
            }
            _ if occupied && !asked.contains_key(to) && !options.going_back => {
                format!("the stack already has a resource {to}")
            }
            _ if state.intents.values().any(|open| [from, to].contains(&&open.intent.record.address)) => {
                "a call for it is in doubt".to_owned()
            }
            _ if !taken.insert(to) => format!("another resource moves to {to} too"),
            _ => {
                moves.insert(from.clone(), to.clone());
                continue;
            }
        };
        // A rollback reverses what renames it can; a resource that its template lacks is simply dropped.
        if !options.going_back && options.moves.contains_key(from) {
            refusals.push(format!("cannot move {from} to {to}: {fault}"));
        }
    }
    (moves, refusals)
}
