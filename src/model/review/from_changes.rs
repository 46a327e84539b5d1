//! Builds a `Review` from a plan's changes.

use std::collections::{BTreeMap, HashMap};

use super::entries::{Drifted, Effect, Impact, PropertyReview, Review, ReviewEntry};
use super::reason_finder::ReasonFinder;
use super::schemas::Schemas;
use super::security::access_changes;
use crate::model::desired::{DesiredStack, METADATA};
use crate::model::diff::{Action, Changes, Likelihood, PropertyChange, Removal, ResourceChange};
use crate::model::schema::Recreation;
use crate::model::state::ObjectStatus;
use crate::model::value::{MASK, Value};

impl Review {
    /// With a `desired_stack`, the reasons also name the conditions and mappings behind a change.
    pub fn of(changes: &Changes, schemas: &Schemas, desired_stack: Option<&DesiredStack>) -> Self {
        let moved: HashMap<&String, &String> = (changes.moves.iter())
            .filter_map(|moved| Some((&moved.record.address, moved.moved_from.as_ref()?)))
            .collect();
        let mut reasons = ReasonFinder::new(&changes.sections, desired_stack);
        let mut entries = Vec::new();
        for change in &changes.resources {
            let moved_from = moved.get(&change.address).copied().cloned();
            let Some(effect) = effect_of(change).or(moved_from.as_ref().map(|_| Effect::Move)) else {
                continue;
            };
            let mut entry = ReviewEntry { moved_from, ..resource_entry(change, effect, &reasons) };
            entry.because = reasons.chain(&entry);
            entries.push(entry);
        }
        for removal in &changes.removals {
            let mut entry = removal_entry(removal);
            if removal.object_status == ObjectStatus::Live {
                entry.because = reasons.chain(&entry);
            }
            entries.push(entry);
        }
        note_drift(&mut entries, changes);
        let access = access_changes(changes, schemas);
        let mut sections = changes.sections.clone();
        // A value that has just become secret probably has not changed, so the old one is masked too.
        for change in sections.iter_mut().filter(|it| matches!(it.after, Some(Value::Secret(_)))) {
            change.before = change
                .before
                .take()
                .map(|old| if old.has_secret() { old } else { Value::text(MASK).concealed() });
        }
        Self { entries, sections, access, ..Self::default() }
    }
}

/// Drift is recorded even where it calls for no step.
fn note_drift(entries: &mut Vec<ReviewEntry>, changes: &Changes) {
    let mut drifted: BTreeMap<&str, _> = BTreeMap::new();
    for drift in &changes.observed.drift {
        let how = if drift.found.is_some() { Drifted::Modified } else { Drifted::Vanished };
        drifted.insert(&drift.recorded.address, (how, &drift.recorded.resource_type));
    }
    for entry in entries.iter_mut().filter(|entry| entry.object_status == ObjectStatus::Live) {
        entry.drift =
            drifted.remove(entry.moved_from.as_deref().unwrap_or(&entry.address)).map(|(how, _)| how);
    }
    entries.extend(drifted.into_iter().map(|(address, (how, kind))| ReviewEntry {
        drift: Some(how),
        ..ReviewEntry::new(address, kind, Effect::Record)
    }));
}

fn effect_of(change: &ResourceChange) -> Option<Effect> {
    Some(match change.action {
        Action::Keep => return change.hold.map(|_| Effect::Hold),
        Action::Record => Effect::Record,
        Action::Import => Effect::Import,
        Action::Update if change.may_replace => Effect::UpdateOrReplace,
        Action::Update => Effect::Update,
        Action::Create => Effect::Create,
        Action::Replace => Effect::Replace,
        Action::Restore => Effect::Restore,
    })
}

fn property_impact(property: &PropertyChange) -> Impact {
    match property.recreation {
        _ if property.forces_replacement => Impact::WillReplace,
        Recreation::Never => Impact::Update,
        Recreation::Conditionally | Recreation::Always => Impact::MayReplace,
    }
}

fn resource_entry(change: &ResourceChange, effect: Effect, reasons: &ReasonFinder<'_>) -> ReviewEntry {
    let changed = change.properties.iter().filter(|property| property.likelihood != Likelihood::Unchanged);
    let changed = changed.map(|property| PropertyReview {
        name: property.name.clone(),
        before: property.before.clone(),
        after: property.after.clone(),
        certain: property.likelihood == Likelihood::Certain,
        impact: property_impact(property),
        reasons: reasons.of_property(&change.address, property),
    });
    let properties = match change.desired.as_ref().filter(|_| effect == Effect::Create) {
        Some(desired) => {
            let metadata = Some((METADATA, &desired.metadata)).filter(|(_, value)| **value != Value::Null);
            let all = desired.properties.iter().map(|(name, value)| (name.as_str(), value)).chain(metadata);
            all.map(|(name, value)| PropertyReview::new(name, None, Some(value.clone()), Impact::Create))
                .collect()
        }
        None => changed.collect(),
    };
    let live = change.live.as_ref();
    ReviewEntry {
        old_type: live.map(|live| live.resource_type.clone()).filter(|old| *old != change.resource_type),
        physical_id: change.subject.as_ref().or(live).map(|record| record.physical_id.clone()),
        properties,
        record_changes: change.record_changes.clone(),
        disposal: live.map(|_| change.disposal),
        irreversible: change.deletes_first || (change.replaced_by_companion && !change.disposal.retains()),
        replaced_by_companion: change.replaced_by_companion,
        route: change.route.clone(),
        stateful: change.stateful,
        overwrites_data: change.overwrites_data,
        remark: change.overwrites_data.then_some("what is in the file now is overwritten"),
        hold: change.hold,
        imported: change.imported,
        ..ReviewEntry::new(&change.address, &change.resource_type, effect)
    }
}

fn removal_entry(removal: &Removal) -> ReviewEntry {
    let effect = match removal.object_status {
        _ if removal.taken_over_by.is_some() => Effect::TakeOver,
        _ if removal.policy.retains() => Effect::Retain,
        ObjectStatus::Live => Effect::Delete,
        ObjectStatus::Deposed(_) | ObjectStatus::Tainted => Effect::CleanUp,
    };
    let record = &removal.record;
    ReviewEntry {
        physical_id: Some(record.physical_id.clone()),
        disposal: Some(removal.policy),
        object_status: removal.object_status,
        irreversible: removal.early && !removal.policy.retains(),
        route: record.is_in_companion().then(|| record.provider.clone()),
        stateful: removal.stateful,
        taken_over_by: removal.taken_over_by.clone(),
        ..ReviewEntry::new(&record.address, &record.resource_type, effect)
    }
}
