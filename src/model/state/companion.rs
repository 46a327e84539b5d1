//! What a record holds for an object of a companion stack.
//!
//! What CloudFormation is told besides the properties is in the record's Metadata, and where the object is in
//! its attributes, both under one key. So plans, undos and rollbacks carry them like any other value.

use super::{Intent, NestedStack, ObjectId, Record, StackRef, Verb};
use crate::model::value::{Map, Value};

/// The provider on the record.
pub const COMPANION: &str = "aws cloudformation";
pub const COMPANION_KEY: &str = "Stackledger::Companion";
pub const CREATION_POLICY: &str = "CreationPolicy";
pub const UPDATE_POLICY: &str = "UpdatePolicy";
/// The settings that name the attributes which the template reads, as text and as lists.
pub const ATTRIBUTES: &str = "Attributes";
pub const LIST_ATTRIBUTES: &str = "ListAttributes";
/// The setting of a resource that instances find by its logical id.
pub const KEEPS_LOGICAL_ID: &str = "KeepsLogicalId";
/// In a provider's answer, where CloudFormation may have replaced an object: whether it is rid of the old one.
pub const OLD_IS_GONE: &str = "Stackledger::OldIsGone";
pub const WAIT_CONDITION: &str = "AWS::CloudFormation::WaitCondition";
pub const WAIT_HANDLE: &str = "AWS::CloudFormation::WaitConditionHandle";

/// The longest template that CloudFormation takes in a request. A longer one goes through S3.
pub const LONGEST_TEMPLATE_BODY: usize = 51_200;

/// Where an object is in CloudFormation.
#[derive(Clone, Copy)]
pub struct CompanionLocation<'a> {
    pub stack_id: &'a str,
    pub logical_id: &'a str,
    /// What CloudFormation's `Ref` gives.
    pub reference: &'a Value,
}

impl<'a> CompanionLocation<'a> {
    /// From a record's attributes or a provider's model.
    pub fn of(attributes: &'a Map) -> Option<Self> {
        let part = |name: &str| attributes.get(COMPANION_KEY)?.get(name);
        Some(Self {
            stack_id: part("StackId")?.scalar()?,
            logical_id: part("LogicalId")?.scalar()?,
            reference: part("Ref")?,
        })
    }

    pub fn attribute(self) -> (String, Value) {
        let parts = [
            ("StackId".to_owned(), Value::text(self.stack_id)),
            ("LogicalId".to_owned(), Value::text(self.logical_id)),
            ("Ref".to_owned(), self.reference.clone()),
        ];
        (COMPANION_KEY.to_owned(), Value::Map(parts.into()))
    }
}

/// A name as CloudFormation allows it for a stack.
pub fn cloudformation_name(name: &str) -> String {
    let allowed = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    if allowed.starts_with(|c: char| c.is_ascii_alphabetic()) { allowed } else { format!("s-{allowed}") }
}

impl Record {
    pub fn is_in_companion(&self) -> bool {
        self.provider == COMPANION
    }

    pub fn logical_id(&self) -> &str {
        self.address.rsplit('/').next().unwrap_or(&self.address)
    }

    pub fn companion_location(&self) -> Option<CompanionLocation<'_>> {
        CompanionLocation::of(&self.attributes)
    }

    /// What `AWS::StackId` gave in its template.
    pub fn recorded_stack_id(&self, stack_ref: &StackRef) -> String {
        self.nested_in.clone().unwrap_or_else(|| stack_ref.stack_arn())
    }

    /// What `AWS::StackName` gives in its template.
    pub fn stack_name(&self, stack_ref: &StackRef) -> String {
        NestedStack(self.nested_in.clone()).name().unwrap_or(stack_ref.short_name()).to_owned()
    }

    /// An object stays in the companion that made it, even if its resource moves.
    pub fn companion_name(&self, stack_ref: &StackRef) -> String {
        let held_in = self.companion_location().and_then(|location| location.stack_id.split('/').nth(1));
        held_in.map_or_else(|| cloudformation_name(&self.stack_name(stack_ref)), str::to_owned)
    }

    pub fn companion_settings(&self) -> Map {
        self.metadata.get(COMPANION_KEY).and_then(Value::as_map).cloned().unwrap_or_default()
    }

    pub fn companion_setting(&self, name: &str) -> Option<&Value> {
        self.metadata.get(COMPANION_KEY)?.get(name)
    }

    pub fn set_companion_settings(&mut self, settings: Map) {
        if settings.is_empty() && self.metadata.get(COMPANION_KEY).is_none() {
            return;
        }
        let mut metadata = self.metadata.as_map().cloned().unwrap_or_default();
        metadata.remove(COMPANION_KEY);
        metadata.extend((!settings.is_empty()).then(|| (COMPANION_KEY.to_owned(), Value::Map(settings))));
        self.metadata = if metadata.is_empty() { Value::Null } else { Value::Map(metadata) };
    }

    pub fn without_companion_settings(&self) -> Self {
        let mut record = self.clone();
        record.set_companion_settings(Map::new());
        record
    }

    /// The Metadata as the template gives it.
    pub fn own_metadata(&self) -> Value {
        Self { metadata: self.metadata.clone(), ..Self::default() }.without_companion_settings().metadata
    }

    pub fn keeps_logical_id(&self) -> bool {
        self.companion_setting(KEEPS_LOGICAL_ID).is_some()
    }

    /// The attributes that the companion has to report, each with whether it is a list.
    pub fn wanted_attributes(&self) -> impl Iterator<Item = (&str, bool)> {
        [(ATTRIBUTES, false), (LIST_ATTRIBUTES, true)].into_iter().flat_map(|(setting, is_list)| {
            let names = self.companion_setting(setting).and_then(Value::as_list).unwrap_or_default();
            names.iter().filter_map(move |name| Some((name.scalar()?, is_list)))
        })
    }

    /// Whether its id is only CloudFormation's `Ref`, which objects under different parents may share.
    pub fn has_partial_id(&self) -> bool {
        self.identifier.is_empty() && self.companion_location().is_some()
    }

    /// Whether an object can pass between a companion and Cloud Control, given whether its type can be read.
    pub fn can_be_imported(&self, is_readable: bool) -> bool {
        is_readable && !self.identifier.is_empty()
    }

    /// Whether the companion needs an update to go from this record to another with the same properties.
    pub fn companion_must_learn(&self, next: &Self) -> bool {
        next.is_in_companion()
            && (!self.is_in_companion()
                || self.own_metadata() != next.own_metadata()
                || self.on_removal() != next.on_removal()
                || next.wanted_attributes().any(|(name, _)| self.attribute(name).is_none()))
    }

    /// Whether it waits for signals when it is created.
    pub fn awaits_signals(&self) -> bool {
        self.is_in_companion()
            && (self.resource_type == WAIT_CONDITION || self.companion_setting(CREATION_POLICY).is_some())
    }
}

impl Intent {
    /// The id of the new object, if CloudFormation makes a replacement of this update.
    pub fn replacement_id(&self) -> ObjectId {
        ObjectId(self.token)
    }

    pub fn awaits_signals(&self) -> bool {
        self.verb == Verb::Create && self.record.awaits_signals()
    }
}
