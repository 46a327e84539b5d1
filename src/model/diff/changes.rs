//! The change model: every resource and section of a template, with before, after and causes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::desired::METADATA;
use crate::model::schema::Recreation;
use crate::model::state::{ObjectStatus, ObjectWritten, Outputs, Policy, Record};
use crate::model::value::{Map, Scrubber, Value};

#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// Renames, as the events that carry them out before any step.
    pub moves: Vec<ObjectWritten>,
    /// Drift and existing objects, which the rest was planned against.
    pub observed: super::Observed,
    /// Every resource of the goal, unchanged ones too, each after those that it needs.
    pub resources: Vec<ResourceChange>,
    /// Tracked objects that the goal has no use for, apart from those that this plan replaces.
    pub removals: Vec<Removal>,
    pub sections: Vec<SectionChange>,
    /// The outputs as far as they are known before apply.
    pub outputs: Outputs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Keep,
    /// Only the record changes; no call is made.
    Record,
    Update,
    Create,
    Replace,
    /// A deposed object serves its address again, updated in place if need be.
    Restore,
    /// An existing object is taken over as it is. One that is also updated is an `Update`, and `imported`.
    Import,
}

/// Why a resource is left as it is, whatever the goal says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Excluded,
    /// It, or something that it needs, has a call whose outcome is not known.
    InDoubt,
}

#[derive(Clone, Debug)]
pub struct ResourceChange {
    pub address: String,
    pub resource_type: String,
    pub action: Action,
    pub hold: Option<Hold>,
    /// The resources that must be in place first, as indices into `Changes::resources`.
    pub needs: Vec<usize>,
    /// The object at the address now.
    pub live: Option<Arc<Record>>,
    /// The object that is kept, updated or restored. None if one is created.
    pub subject: Option<Arc<Record>>,
    /// The record as far as it is known before apply. None if nothing changes.
    pub desired: Option<Box<Record>>,
    /// The subject against the desired record or, in a replacement, the live object against it.
    pub properties: Vec<PropertyChange>,
    pub record_changes: Vec<RecordChange>,
    /// An update that may turn out to need a replacement.
    pub may_replace: bool,
    /// What becomes of the live object if another takes its place.
    pub disposal: Policy,
    /// A replacement deletes the old object before it creates the new one.
    pub deletes_first: bool,
    /// The live object holds data.
    pub stateful: bool,
    /// An update writes over a file's content that is data.
    pub overwrites_data: bool,
    /// The properties that give a new object a name which no other can share.
    pub fixed_name: Option<Map>,
    /// Its dynamic references are resolved at its step, because this deployment changes their source.
    pub late_lookups: bool,
    /// Its object exists already, and this deployment takes it over.
    pub imported: bool,
    /// The template gives it a DeletionPolicy.
    pub has_own_policy: bool,
}

impl ResourceChange {
    pub fn new(address: &str, resource_type: &str, live: Option<&Arc<Record>>) -> Self {
        Self {
            address: address.to_owned(),
            resource_type: resource_type.to_owned(),
            action: Action::Keep,
            hold: None,
            needs: Vec::new(),
            live: live.cloned(),
            subject: live.cloned(),
            desired: None,
            properties: Vec::new(),
            record_changes: Vec::new(),
            may_replace: false,
            disposal: Policy::Delete,
            deletes_first: false,
            stateful: false,
            overwrites_data: false,
            fixed_name: None,
            late_lookups: false,
            imported: false,
            has_own_policy: false,
        }
    }

    /// The live object, if another will certainly take its place.
    pub fn displaced(&self) -> Option<&Arc<Record>> {
        self.live.as_ref().filter(|_| matches!(self.action, Action::Replace | Action::Restore))
    }

    /// Whether a different object may serve the address afterwards.
    pub fn may_change_object(&self) -> bool {
        self.may_replace || matches!(self.action, Action::Create | Action::Replace | Action::Restore)
    }

    /// Whether an object that holds data may be deleted to make way, or its data overwritten.
    pub fn may_lose_data(&self) -> bool {
        self.overwrites_data
            || (self.stateful && self.live.is_some() && self.may_change_object() && !self.disposal.retains())
    }

    /// Whether the step may create or update anything.
    pub fn may_call(&self) -> bool {
        match self.action {
            Action::Keep | Action::Record | Action::Import => false,
            Action::Restore => {
                self.changed_properties().next().is_some()
                    || self.record_changes.contains(&RecordChange::NeedsUpdate)
            }
            Action::Update | Action::Create | Action::Replace => true,
        }
    }

    /// The properties whose values will or may change.
    pub fn changed_properties(&self) -> impl Iterator<Item = &PropertyChange> {
        self.properties
            .iter()
            .filter(|change| change.name != METADATA && change.likelihood != Likelihood::Unchanged)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likelihood {
    /// It reads an attribute of an updated resource that an update cannot change. CloudFormation lists it.
    Unchanged,
    Possible,
    Certain,
}

/// A top-level property, or the Metadata.
#[derive(Clone, Debug)]
pub struct PropertyChange {
    pub name: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub likelihood: Likelihood,
    /// What the change needs if every unknown value turns out different.
    pub recreation: Recreation,
    /// It needs a new object however the unknown values turn out.
    pub forces_replacement: bool,
    pub causes: Vec<Cause>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The template's own text, a mapping or a condition.
    Direct,
    /// The object was changed behind the ledger's back.
    Drift,
    /// A parameter that changed or is newly read.
    Parameter(String),
    /// A value from outside the template, described.
    Lookup(String),
    /// A Ref, or with an attribute a GetAtt, of a resource that is changing. What `stays` the same is a
    /// cause only in a change set.
    Resource { address: String, attribute: Option<String>, fate: UpstreamChange, stays: bool },
}

/// What a deployment does to a resource, as those that read it see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UpstreamChange {
    Updated,
    MayBeReplaced,
    Replaced,
    Created,
}

/// A change to a record that needs no call, or for `Unsure` one that no property shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RecordChange {
    DeletionPolicy(Policy, Policy),
    ReplacePolicy(Policy, Policy),
    Provider(String, String),
    Dependencies,
    /// A value became sensitive, or stopped being so.
    Sensitivity,
    /// A failed update left the object in a state that is not fully known.
    NeedsUpdate,
    /// An undo deposes again what the deployment had restored.
    Standing,
}

#[derive(Clone, Debug)]
pub struct Removal {
    pub record: Arc<Record>,
    pub object_status: ObjectStatus,
    pub policy: Policy,
    pub stateful: bool,
    /// It is deleted before the forward steps end, so an undo cannot bring it back.
    pub early: bool,
    /// The resource whose create overwrites this attachment, so that no delete is sent.
    pub taken_over_by: Option<String>,
}

impl Removal {
    pub fn loses_data(&self) -> bool {
        self.stateful && !self.policy.retains() && self.object_status != ObjectStatus::Tainted
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Parameter,
    Mapping,
    Condition,
    Tag,
    Output,
    Export,
    Import,
}

/// An entry that is added (no `before`), removed (no `after`) or modified.
#[derive(Clone, Debug)]
pub struct SectionChange {
    pub section: Section,
    pub name: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl SectionChange {
    pub fn between(section: Section, before: &Map, after: &Map) -> Vec<Self> {
        let names: BTreeMap<&String, ()> = before.keys().chain(after.keys()).map(|name| (name, ())).collect();
        let pairs = names.into_keys().map(|name| (name, before.get(name), after.get(name)));
        pairs
            .filter(|(_, before, after)| before != after)
            .map(|(name, before, after)| {
                // One side may spell out what the other keeps secret.
                let secrets = Scrubber::of(before.into_iter().chain(after));
                let [before, after] =
                    [before, after].map(|value| value.map(|value| secrets.value(value.clone())));
                Self { section, name: name.clone(), before, after }
            })
            .collect()
    }
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.moves.is_empty()
            && self.observed.is_empty()
            && self.removals.is_empty()
            && self.sections.is_empty()
            && self.resources.iter().all(|change| change.action == Action::Keep)
    }
}
