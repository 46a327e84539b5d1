//! What a reviewer is shown: each resource that changes, with its impact and its reasons.

use super::access_rule::AccessChange;
use super::reasons::{Chain, ChangeReason};
use crate::model::diff::{Hold, RecordChange, SectionChange};
use crate::model::state::{ObjectStatus, Policy};
use crate::model::value::Value;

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
    /// The drift that was found before planning.
    pub drift: Option<Drifted>,
    pub properties: Vec<PropertyReview>,
    pub record_changes: Vec<RecordChange>,
    pub because: Chain,
    /// What becomes of the object that leaves, if one may.
    pub disposal: Option<Policy>,
    pub object_status: ObjectStatus,
    /// It is deleted before the forward steps end, so no undo can bring it back.
    pub irreversible: bool,
    /// It is irreversible because CloudFormation makes the replacement, and deletes the old object at once.
    pub replaced_by_companion: bool,
    /// Its provider, if that is a companion stack or not the usual one for its type.
    pub route: Option<String>,
    pub stateful: bool,
    pub overwrites_data: bool,
    /// A rollback makes it anew, without the data that it had.
    pub starts_empty: bool,
    pub taken_over_by: Option<String>,
    pub hold: Option<Hold>,
    /// A note to print with the entry, such as that a change set does not list it.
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
            replaced_by_companion: false,
            route: None,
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
        self.overwrites_data || (self.stateful && self.leaves_by().is_some_and(|policy| !policy.retains()))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Review {
    pub entries: Vec<ReviewEntry>,
    pub sections: Vec<SectionChange>,
    pub access: Vec<AccessChange>,
    /// Likely renames, as old and new address.
    pub renames: Vec<(String, String)>,
    /// Resources that differ in the templates, and that a change set shows to be unchanged.
    pub dismissed: Vec<String>,
}

impl Review {
    pub fn is_empty(&self) -> bool {
        self.sections.is_empty() && self.entries.iter().all(|entry| entry.effect == Effect::Hold)
    }

    pub fn broadens_access(&self) -> bool {
        self.access.iter().any(AccessChange::broadens)
    }
}
