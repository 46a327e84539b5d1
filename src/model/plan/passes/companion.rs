//! What a plan has to allow for where its resources go through a companion stack.

use std::cmp::Ordering;

use petgraph::Direction::Incoming;
use petgraph::algo::has_path_connecting;
use petgraph::graph::NodeIndex;

use crate::model::diff::{Action, Changes, ResourceChange};
use crate::model::plan::dag::Dag;
use crate::model::schema::Recreation;
use crate::model::state::{Record, StackRef, WAIT_CONDITION, cloudformation_name};

/// The record of a step that calls on a companion.
fn sent(change: &ResourceChange) -> Option<&Record> {
    change.desired.as_deref().filter(|desired| change.may_call() && desired.is_in_companion())
}

/// Whether a companion holds an object under the name and logical id by which instances look for `wanted`.
fn has_place_of(object: &Record, wanted: &Record, stack_ref: &StackRef) -> bool {
    object.companion_location().is_some_and(|location| location.logical_id == wanted.logical_id())
        && object.companion_name(stack_ref) == wanted.stack_name(stack_ref)
}

/// Marks the resources that CloudFormation replaces itself, as they must keep their logical id.
pub fn mark_replacements(changes: &mut Changes, stack_ref: &StackRef, undoing: bool) {
    for change in &mut changes.resources {
        let has_place = sent(change).filter(|wanted| wanted.keeps_logical_id()).is_some_and(|wanted| {
            let is_imported = change.subject.as_ref().is_some_and(|it| !it.is_in_companion());
            is_imported || change.live.as_ref().is_some_and(|live| has_place_of(live, wanted, stack_ref))
        });
        let goes_back = undoing
            && change.action == Action::Update
            && change.changed_properties().any(|property| property.recreation != Recreation::Never);
        let replaces = change.action == Action::Replace || change.may_replace || goes_back;
        change.replaced_by_companion = has_place && replaces && !change.deletes_first;
    }
}

pub fn refusals(changes: &Changes, stack_ref: &StackRef) -> Vec<String> {
    let refusal = |change: &ResourceChange| {
        let (wanted, address) = (sent(change)?, &change.address);
        let (name, handle) = (wanted.stack_name(stack_ref), wanted.properties.get("Handle"));
        let held = change.subject.as_ref().filter(|object| object.is_in_companion());
        let changes_type =
            change.live.as_ref().is_some_and(|live| live.resource_type != wanted.resource_type);
        Some(match () {
            _ if wanted.resource_type == WAIT_CONDITION
                && handle.and_then(|it| it.scalar()).is_some_and(|url| !url.contains("://")) =>
            {
                format!(
                    "{address} needs a handle that CloudFormation has made, and its own was only recorded; give \
                     the handle a new logical id, or pass --skip-signals"
                )
            }
            _ if !wanted.keeps_logical_id() => return None,
            _ if cloudformation_name(&name) != name => format!(
                "instances find {address} by the stack's name, and CloudFormation takes no stack called {name}; \
                 use a name of letters, digits and `-` that starts with a letter"
            ),
            _ if held.is_some_and(|object| !has_place_of(object, wanted, stack_ref)) => format!(
                "instances find {address} by its logical id, and the companion stack holds its object under \
                 another; move it back, or give it a new logical id, which makes a new object"
            ),
            _ if change.replaced_by_companion && changes_type => format!(
                "{address} must keep its logical id in the companion stack, where its type cannot change; give it \
                 another logical id, or pass --delete-before-replace {address}"
            ),
            _ => return None,
        })
    };
    changes.resources.iter().filter_map(refusal).collect()
}

/// A companion takes one update at a time, so a resource that waits for signals would block what has to send
/// them. It starts after each step of its companion that waits less, and with those that wait as it does.
pub fn delay_wait_conditions(dag: &mut Dag, changes: &Changes) {
    let steps =
        || changes.resources.iter().enumerate().filter_map(|(at, it)| Some((NodeIndex::new(at), sent(it)?)));
    let rank = |record: &Record| (record.resource_type == WAIT_CONDITION, record.awaits_signals());
    for (wait, waiter) in steps().filter(|(_, record)| record.awaits_signals()) {
        for (step, other) in steps().filter(|(_, other)| other.nested_in == waiter.nested_in) {
            let earlier = match rank(other).cmp(&rank(waiter)) {
                _ if has_path_connecting(&*dag, wait, step, None) => continue,
                Ordering::Less => vec![step],
                Ordering::Equal => dag.neighbors_directed(step, Incoming).collect(),
                Ordering::Greater => continue,
            };
            earlier.into_iter().for_each(|first| _ = dag.update_edge(first, wait, ()));
        }
    }
}
