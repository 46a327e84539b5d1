//! The objects that a goal has no use for, and what becomes of them.

use std::collections::HashSet;

use super::{Removal, ResourceChange};
use crate::model::state::{ObjectId, ObjectStatus, Objects, Policy, Tracked};

/// Why objects are being let go of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RemovalContext {
    Change,
    Undo,
    Rollback,
}

impl RemovalContext {
    pub fn of(undoing: bool, going_back: bool) -> Self {
        match (undoing, going_back) {
            (true, _) => Self::Undo,
            (false, true) => Self::Rollback,
            (false, false) => Self::Change,
        }
    }
}

/// What becomes of a tracked object that is no longer wanted. An undo deletes what its deployment made,
/// except a new resource that asks to be retained. A rollback takes an import back without deleting anything.
pub fn disposal(tracked: &Tracked, removal_context: RemovalContext) -> Policy {
    let (record, undoing) = (&tracked.record, removal_context == RemovalContext::Undo);
    match (tracked.object_status, record.on_removal()) {
        (ObjectStatus::Tainted, _) => Policy::Delete,
        (ObjectStatus::Deposed(policy), _) => policy,
        (ObjectStatus::Live, _) if removal_context == RemovalContext::Rollback && record.imported => {
            Policy::Retain
        }
        (ObjectStatus::Live, Policy::RetainExceptOnCreate) if undoing => Policy::Delete,
        (ObjectStatus::Live, _) if undoing && record.lineage != record.object => Policy::Delete,
        (ObjectStatus::Live, policy) => policy,
    }
}

/// The tracked objects that no resource keeps, restores or replaces. Each counts as holding data until the
/// planner has judged it.
pub fn unwanted(
    objects: &Objects,
    resources: &[ResourceChange],
    removal_context: RemovalContext,
) -> Vec<Removal> {
    let claimed = resources.iter().flat_map(|change| change.live.iter().chain(&change.subject));
    let claimed: HashSet<ObjectId> = claimed.map(|record| record.object).collect();
    let removal = |tracked: &Tracked| Removal {
        record: tracked.record.clone(),
        object_status: tracked.object_status,
        policy: disposal(tracked, removal_context),
        stateful: true,
        early: false,
        taken_over_by: None,
    };
    let mut removals: Vec<_> =
        objects.all().filter(|tracked| !claimed.contains(&tracked.record.object)).map(removal).collect();
    removals.sort_by(|a, b| a.record.address.cmp(&b.record.address));
    removals
}
