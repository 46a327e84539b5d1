//! The objects that are deleted before a create, with the dependents that must go before them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::model::diff::{Action, Changes, Hold};
use crate::model::state::{ObjectId, Objects, Origin, PlanOptions, Policy, Record, State};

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

/// An object that stays as it is, and that uses one which would be deleted first.
pub struct HeldUser {
    pub address: String,
    pub hold: Hold,
    /// The address of the object that would be deleted.
    pub uses: String,
    /// The resource that the delete makes way for.
    pub makes_way_for: String,
}

/// Clean-up can put a delete off until nothing uses the object. An early delete cannot wait.
pub fn held_users(
    changes: &Changes,
    held_back: &[(String, Hold)],
    early: &BTreeMap<ObjectId, EarlyDelete>,
    objects: &Objects,
    state: &State,
) -> Vec<HeldUser> {
    let certain = early.values().filter(|it| !it.policy.retains());
    let certain = certain.map(|it| (&it.record, &changes.resources[it.makes_way_for].address));
    let possible =
        changes.resources.iter().filter(|it| it.deletes_first && it.may_replace && !it.disposal.retains());
    let possible = possible.filter_map(|change| Some((change.subject.as_ref()?, &change.address)));
    let deleted: HashMap<_, _> = possible.chain(certain).map(|it| (it.0.object, it)).collect();
    if deleted.is_empty() {
        return Vec::new();
    }
    let held = changes.resources.iter().filter_map(|change| Some((change.live.as_ref()?, change.hold?)));
    let planned = changes.resources.iter().flat_map(|change| change.live.iter().chain(&change.subject));
    let planned: BTreeSet<ObjectId> =
        planned.chain(changes.removals.iter().map(|it| &it.record)).map(|record| record.object).collect();
    let holds: HashMap<&String, Hold> = held_back.iter().map(|(address, hold)| (address, *hold)).collect();
    let put_off = objects.all().map(|it| &it.record).filter(|record| !planned.contains(&record.object));
    let put_off = put_off.filter_map(|record| Some((record, *holds.get(&record.address)?)));
    let in_doubt = state.intents.values().map(|open| (&open.intent.record, Hold::InDoubt));
    let mut users = Vec::new();
    for (record, hold) in held.chain(put_off).chain(in_doubt) {
        let used = record.dependencies.iter().filter_map(|object| deleted.get(object));
        users.extend(used.map(|(used, new)| HeldUser {
            address: record.address.clone(),
            hold,
            uses: used.address.clone(),
            makes_way_for: String::clone(new),
        }));
    }
    users
}

impl HeldUser {
    pub fn refusal(&self) -> String {
        let Self { address, uses, makes_way_for, .. } = self;
        format!(
            "{uses} would be deleted before its replacement exists, and {address}, which --exclude keeps as it is, \
             still uses it; pass --exclude {makes_way_for} too, or let {address} change"
        )
    }
}
