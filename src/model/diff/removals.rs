//! The objects that a goal has no use for, and what becomes of them.

use foldhash::HashSet;

use super::{Removal, ResourceChange};
use crate::model::schema::Catalog;
use crate::model::state::{ObjectId, Objects, Policy, Record, Standing, Tracked};

pub fn is_stateful(catalog: &Catalog, record: &Record) -> bool {
    record.resource_type != crate::model::state::NESTED_STACK
        && catalog.get(&record.resource_type).is_some_and(|schema| schema.is_stateful())
}

/// Why objects are being let go of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Change,
    Undo,
    Rollback,
}

impl Occasion {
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
pub fn disposal(tracked: &Tracked, occasion: Occasion) -> Policy {
    let (record, undoing) = (&tracked.record, occasion == Occasion::Undo);
    match (tracked.standing, record.on_removal()) {
        (Standing::Tainted, _) => Policy::Delete,
        (Standing::Deposed(policy), _) => policy,
        (Standing::Live, _) if occasion == Occasion::Rollback && record.imported => Policy::Retain,
        (Standing::Live, Policy::RetainExceptOnCreate) if undoing => Policy::Delete,
        (Standing::Live, _) if undoing && record.lineage != record.object => Policy::Delete,
        (Standing::Live, policy) => policy,
    }
}

/// The tracked objects that no resource keeps, restores or replaces.
pub fn unwanted(
    objects: &Objects,
    resources: &[ResourceChange],
    catalog: &Catalog,
    occasion: Occasion,
) -> Vec<Removal> {
    let claimed = resources.iter().flat_map(|change| change.live.iter().chain(&change.subject));
    let claimed: HashSet<ObjectId> = claimed.map(|record| record.object).collect();
    let removal = |tracked: &Tracked| Removal {
        record: tracked.record.clone(),
        standing: tracked.standing,
        policy: disposal(tracked, occasion),
        stateful: is_stateful(catalog, &tracked.record),
        early: false,
        taken_over_by: None,
    };
    let mut removals: Vec<_> =
        objects.all().filter(|tracked| !claimed.contains(&tracked.record.object)).map(removal).collect();
    removals.sort_by(|a, b| a.record.address.cmp(&b.record.address));
    removals
}
