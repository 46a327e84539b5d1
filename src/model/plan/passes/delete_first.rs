//! The objects that are deleted before a create, with the dependents that must go before them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::model::diff::{Action, Changes};
use crate::model::state::{ObjectId, Origin, PlanOptions, Policy, Record};

/// An object that must be gone before the resource at a position is created.
#[derive(Clone, Copy)]
pub struct Obstacle {
    pub object: ObjectId,
    pub blocks: usize,
}

/// An object that is deleted during the forward phase.
pub struct EarlyDelete {
    pub record: Arc<Record>,
    pub policy: Policy,
    /// The resources whose steps wait for it.
    pub blocks: Vec<usize>,
    /// The index of the resource whose create needs it gone, directly or through what it reads.
    pub makes_way_for: usize,
}

#[derive(Clone, Copy)]
enum LeavingAt {
    Replaced(usize),
    Removed(usize),
}

pub fn with_dependents(
    changes: &mut Changes,
    mut pending: Vec<Obstacle>,
    options: &PlanOptions,
) -> BTreeMap<ObjectId, EarlyDelete> {
    for (position, change) in changes.resources.iter_mut().enumerate() {
        let replaces = change.action == Action::Replace || change.may_replace;
        change.deletes_first =
            replaces && (change.deletes_first || options.delete_first.contains(&change.address));
        let old = change.displaced().filter(|_| change.deletes_first && change.action == Action::Replace);
        pending.extend(old.map(|old| Obstacle { object: old.object, blocks: position }));
    }
    let mut early: BTreeMap<ObjectId, EarlyDelete> = BTreeMap::new();
    if pending.is_empty() {
        return early;
    }

    let replaced = changes
        .resources
        .iter()
        .enumerate()
        .filter_map(|(at, change)| Some((change.displaced()?, change.disposal, LeavingAt::Replaced(at))));
    let removed = changes
        .removals
        .iter()
        .enumerate()
        .map(|(at, removal)| (&removal.record, removal.policy, LeavingAt::Removed(at)));
    let leaving: BTreeMap<ObjectId, _> = replaced
        .chain(removed)
        .map(|(record, policy, place)| (record.object, (record.clone(), policy, place)))
        .collect();
    // Only an object that reads another, by Ref or GetAtt, is deleted early with it. An early delete cannot
    // be undone, and DependsOn alone does not justify that.
    let mut readers: HashMap<ObjectId, Vec<ObjectId>> = HashMap::new();
    for (reader, (record, ..)) in &leaving {
        for origin in record.origins.values().flatten() {
            if let Origin::Ref(read) | Origin::Attribute(read, _) = origin {
                readers.entry(*read).or_default().push(*reader);
            }
        }
    }

    while let Some(Obstacle { object, blocks }) = pending.pop() {
        let Some((record, policy, place)) = leaving.get(&object) else { continue };
        let entry = early.entry(object).or_insert_with(|| {
            pending.extend(
                readers.get(&object).into_iter().flatten().map(|reader| Obstacle { object: *reader, blocks }),
            );
            EarlyDelete { record: record.clone(), policy: *policy, blocks: Vec::new(), makes_way_for: blocks }
        });
        entry.blocks.push(blocks);
        match *place {
            LeavingAt::Replaced(at) => {
                changes.resources[at].deletes_first = true;
                entry.blocks.push(at);
            }
            LeavingAt::Removed(at) => changes.removals[at].early = true,
        }
    }
    early
}
