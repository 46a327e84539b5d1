//! What a reviewer is shown: each resource that changes, with its impact and its reasons.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::reasons::{Chain, ChangeReason, Reasons};
use super::security::{AccessChange, access_changes};
use crate::model::desired::DesiredStack;
use crate::model::desired::METADATA;
use crate::model::diff::{
    Action, Changes, Hold, Likelihood, PropertyChange, RecordChange, Removal, ResourceChange, SectionChange,
};
use crate::model::schema::{Catalog, Recreation, Schema};
use crate::model::state::{ObjectStatus, Policy};
use crate::model::value::{MASK, Value};

/// The schemas of the types that a plan names.
pub type Schemas = BTreeMap<String, Arc<Schema>>;

pub fn schemas_of(changes: &Changes, catalog: &Catalog) -> Schemas {
    let records = changes.resources.iter().flat_map(|change| &change.live);
    let records = records.chain(changes.removals.iter().map(|removal| &removal.record));
    let wanted = changes.resources.iter().map(|change| &change.resource_type);
    let mut schemas = Schemas::new();
    for kind in wanted.chain(records.map(|record| &record.resource_type)) {
        if !schemas.contains_key(kind) {
            schemas.extend(catalog.get(kind).map(|schema| (kind.clone(), schema)));
        }
    }
    schemas
}

/// From the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Impact {
    NoChange,
    Import,
    Update,
    Create,
    Orphan,
    MayReplace,
    WillReplace,
    Destroy,
}

/// What happens at an address, in the order of a summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Create,
    Import,
    Update,
    UpdateOrReplace,
    Replace,
    Restore,
    Delete,
    /// In a stack's history: tracked at one point and not at the other, whether deleted or not.
    Remove,
    CleanUp,
    Retain,
    TakeOver,
    Move,
    Record,
    /// Offline: its condition has changed, and the outcome is not known.
    Undecided,
    Hold,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Drifted {
    Modified,
    Vanished,
}

#[derive(Clone, Debug)]
pub struct PropertyReview {
    pub name: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// False if the value may turn out to be the same.
    pub certain: bool,
    pub impact: Impact,
    pub reasons: Vec<ChangeReason>,
}

impl PropertyReview {
    pub fn new(name: &str, before: Option<Value>, after: Option<Value>, impact: Impact) -> Self {
        Self { name: name.to_owned(), before, after, certain: true, impact, reasons: Vec::new() }
    }
}

#[derive(Clone, Debug)]
pub struct ReviewEntry {
    pub address: String,
    pub resource_type: String,
    pub effect: Effect,
    /// The type that the address had, if that changes.
    pub old_type: Option<String>,
    pub physical_id: Option<Value>,
    pub moved_from: Option<String>,
    /// Its object exists already, and is taken over.
    pub imported: bool,
    /// What a read found before planning.
    pub drift: Option<Drifted>,
    pub properties: Vec<PropertyReview>,
    pub record_changes: Vec<RecordChange>,
    pub because: Chain,
    /// What becomes of the object that leaves, if one may.
    pub disposal: Option<Policy>,
    pub object_status: ObjectStatus,
    /// It is deleted before the forward steps end, so no undo can bring it back.
    pub irreversible: bool,
    pub stateful: bool,
    pub overwrites_data: bool,
    /// A rollback makes it anew, without the data that it had.
    pub starts_empty: bool,
    pub taken_over_by: Option<String>,
    pub hold: Option<Hold>,
    /// What a change set, or the lack of a value, adds to the above.
    pub remark: Option<&'static str>,
}

impl ReviewEntry {
    pub fn new(address: &str, resource_type: &str, effect: Effect) -> Self {
        Self {
            address: address.to_owned(),
            resource_type: resource_type.to_owned(),
            effect,
            old_type: None,
            physical_id: None,
            moved_from: None,
            imported: false,
            drift: None,
            properties: Vec::new(),
            record_changes: Vec::new(),
            because: Chain::default(),
            disposal: None,
            object_status: ObjectStatus::Live,
            irreversible: false,
            stateful: false,
            overwrites_data: false,
            starts_empty: false,
            taken_over_by: None,
            hold: None,
            remark: None,
        }
    }

    pub fn impact(&self) -> Impact {
        match self.effect {
            Effect::Move | Effect::Hold | Effect::TakeOver => Impact::NoChange,
            Effect::Import => Impact::Import,
            Effect::Update | Effect::Record => Impact::Update,
            Effect::Create => Impact::Create,
            Effect::Retain => Impact::Orphan,
            Effect::UpdateOrReplace | Effect::Undecided => Impact::MayReplace,
            Effect::Replace | Effect::Restore => Impact::WillReplace,
            Effect::Delete | Effect::Remove | Effect::CleanUp => Impact::Destroy,
        }
    }

    /// What becomes of an object that will or may leave.
    pub fn leaves_by(&self) -> Option<Policy> {
        self.disposal.filter(|_| self.impact() >= Impact::Orphan)
    }

    pub fn loses_data(&self) -> bool {
        self.overwrites_data
            || (self.stateful
                && self.object_status != ObjectStatus::Tainted
                && self.leaves_by().is_some_and(|policy| !policy.retains()))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Review {
    pub entries: Vec<ReviewEntry>,
    pub sections: Vec<SectionChange>,
    pub access: Vec<AccessChange>,
    /// Old address and new, of what looks like a rename.
    pub renames: Vec<(String, String)>,
    /// Resources that differ in the templates, and that a change set shows to be unchanged.
    pub dismissed: Vec<String>,
}

impl Review {
    /// The blueprint, where there is one, names the conditions and mappings behind a change.
    pub fn of(changes: &Changes, schemas: &Schemas, desired_stack: Option<&DesiredStack>) -> Self {
        let moved: HashMap<&String, &String> = (changes.moves.iter())
            .filter_map(|moved| Some((&moved.record.address, moved.moved_from.as_ref()?)))
            .collect();
        let mut reasons = Reasons::new(&changes.sections, desired_stack);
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
        // A value that has just become a secret is likely to be the same one.
        for change in sections.iter_mut().filter(|it| matches!(it.after, Some(Value::Secret(_)))) {
            change.before = change
                .before
                .take()
                .map(|old| if old.has_secret() { old } else { Value::text(MASK).concealed() });
        }
        Self { entries, sections, access, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.sections.is_empty() && self.entries.iter().all(|entry| entry.effect == Effect::Hold)
    }

    pub fn broadens_access(&self) -> bool {
        self.access.iter().any(AccessChange::broadens)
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

fn resource_entry(change: &ResourceChange, effect: Effect, reasons: &Reasons<'_>) -> ReviewEntry {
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
        irreversible: change.deletes_first,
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
        stateful: removal.stateful,
        taken_over_by: removal.taken_over_by.clone(),
        ..ReviewEntry::new(&record.address, &record.resource_type, effect)
    }
}
