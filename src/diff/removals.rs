//! The objects that a goal has no use for, and what becomes of them.

use std::collections::HashSet;

use super::{Removal, ResourceChange};
use crate::schema::Catalog;
use crate::state::{ObjectId, Objects, Policy, Record, Standing, Tracked};

pub(super) fn is_stateful(catalog: &Catalog, record: &Record) -> bool {
    catalog.get(&record.resource_type).is_some_and(|schema| schema.is_stateful())
}

/// What becomes of a tracked object that is no longer wanted. An undo deletes what its deployment made,
/// except a new resource that asks to be retained.
pub fn disposal(tracked: &Tracked, undoing: bool) -> Policy {
    let record = &tracked.record;
    match (tracked.standing, record.on_removal()) {
        (Standing::Tainted, _) => Policy::Delete,
        (Standing::Deposed(policy), _) => policy,
        (Standing::Live, Policy::RetainExceptOnCreate) if undoing => Policy::Delete,
        (Standing::Live, _) if undoing && record.lineage != record.object => Policy::Delete,
        (Standing::Live, policy) => policy,
    }
}

/// The tracked objects that no resource keeps, restores or replaces.
pub(super) fn unwanted(
    objects: &Objects,
    resources: &[ResourceChange],
    catalog: &Catalog,
    undoing: bool,
) -> Vec<Removal> {
    let claimed = resources.iter().flat_map(|change| change.live.iter().chain(&change.subject));
    let claimed: HashSet<ObjectId> = claimed.map(|record| record.object).collect();
    let removal = |tracked: &Tracked| Removal {
        record: tracked.record.clone(),
        standing: tracked.standing,
        policy: disposal(tracked, undoing),
        stateful: is_stateful(catalog, &tracked.record),
        early: false,
        taken_over_by: None,
    };
    let mut removals: Vec<_> =
        objects.all().filter(|tracked| !claimed.contains(&tracked.record.object)).map(removal).collect();
    removals.sort_by(|a, b| a.record.address.cmp(&b.record.address));
    removals
}
