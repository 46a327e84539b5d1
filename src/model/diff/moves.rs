//! Renames: the same objects under new addresses.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::state::{Displaced, ObjectStatus, ObjectWritten, Objects, Record, Tracked};

/// Moves live objects, all at once, and returns the events that do the same one by one.
///
/// An object already at the new address is deposed under its own DeletionPolicy. In a swap or a chain of
/// renames its own move follows, in the same commit, and makes it live again.
pub fn apply_moves(objects: &mut Objects, moves: &BTreeMap<String, String>) -> Vec<ObjectWritten> {
    let moving =
        moves.iter().filter_map(|(from, to)| Some((objects.get(objects.at(from)?.object)?.clone(), to)));
    let mut events = Vec::new();
    for (tracked, to) in moving.collect::<Vec<_>>() {
        let in_the_way = objects.at(to).and_then(|record| objects.get(record.object)).cloned();
        let displaces = in_the_way.map(|other| {
            let displaced = Displaced { object: other.record.object, policy: other.record.on_removal() };
            objects.insert(Tracked { object_status: ObjectStatus::Deposed(displaced.policy), ..other });
            displaced
        });
        let record = Arc::new(Record { address: to.clone(), ..Record::clone(&tracked.record) });
        let moved_from = Some(tracked.record.address.clone());
        events.push(ObjectWritten {
            record: record.clone(),
            displaces,
            moved_from,
            ..ObjectWritten::default()
        });
        objects.insert(Tracked { record, ..tracked });
    }
    events
}
