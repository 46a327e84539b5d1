//! The kinds of event, and their stored form.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::record::is_default;
use super::{
    Claims, Displaced, Imports, Inputs, Intent, Membership, ObjectActions, ObjectId, ObjectStatus, OnFailure,
    Operation, Outputs, PlanOptions, Progress, Protection, Provenance, Record, StackRef, Status,
};
use crate::model::value::{Value, from_stored, to_stored};
use crate::model::warning::Warning;

/// What a reader must do with an event whose kind or version it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IfUnknown {
    /// Refuse to load the stack.
    Refuse,
    /// Keep it and go on.
    Keep,
    /// Go on, and record at the next deployment that what it set up is no longer tracked.
    Drop,
}

impl IfUnknown {
    pub fn name(self) -> &'static str {
        match self {
            Self::Refuse => "refuse",
            Self::Keep => "keep",
            Self::Drop => "drop",
        }
    }

    /// A policy that is itself unknown is taken as the strictest.
    pub fn parse(name: &str) -> Self {
        [Self::Keep, Self::Drop].into_iter().find(|policy| policy.name() == name).unwrap_or(Self::Refuse)
    }
}

/// An event from a later release.
#[derive(Clone, Debug, PartialEq)]
pub struct UnknownEvent {
    pub kind: String,
    pub version: i64,
    pub if_unknown: IfUnknown,
    pub payload: String,
}

/// Declares each kind once. To change a payload, raise its version and give `decode` an arm that
/// upcasts the old one: stored events are never rewritten.
macro_rules! events {
    ($($variant:ident($payload:ty) = $kind:literal, $version:literal, $if_unknown:ident;)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum StackEvent {
            $($variant($payload),)*
            Unknown(UnknownEvent),
        }

        impl StackEvent {
            /// The kind, its version, and what a reader that knows neither must do.
            pub fn label(&self) -> (&str, i64, IfUnknown) {
                match self {
                    $(Self::$variant(_) => ($kind, $version, IfUnknown::$if_unknown),)*
                    Self::Unknown(event) => (&event.kind, event.version, event.if_unknown),
                }
            }

            /// Takes `kind/version`.
            pub fn is_known(versioned_kind: &str) -> bool {
                [$(concat!($kind, "/", $version)),*].contains(&versioned_kind)
            }

            pub fn payload(&self) -> serde_json::Result<String> {
                match self {
                    $(Self::$variant(payload) => to_stored(payload),)*
                    Self::Unknown(event) => Ok(event.payload.clone()),
                }
            }

            pub fn decode(kind: &str, version: i64, if_unknown: IfUnknown, payload: &str) -> serde_json::Result<Self> {
                match (kind, version) {
                    $(($kind, $version) => from_stored(payload).map(Self::$variant),)*
                    _ => Ok(Self::Unknown(UnknownEvent { kind: kind.into(), version, if_unknown, payload: payload.into() })),
                }
            }
        }
    };
}

events! {
    Added(ObjectWritten) = "added", 1, Refuse;
    Modified(ObjectWritten) = "modified", 1, Refuse;
    Moved(ObjectWritten) = "moved", 1, Refuse;
    Removed(ObjectDropped) = "removed", 1, Refuse;
    Discarded(ObjectDropped) = "discarded", 1, Refuse;
    StackCreated(StackRef) = "stack_created", 1, Refuse;
    StackBound(StackRef) = "stack_bound", 1, Refuse;
    DeploymentStarted(Box<Started>) = "deployment_started", 1, Refuse;
    UndoStarted(PhaseCause) = "undo_started", 1, Refuse;
    CleanupStarted(CleanupSet) = "cleanup_started", 1, Refuse;
    DeploymentSuspended(PhaseCause) = "deployment_suspended", 1, Keep;
    DeploymentResumed(Resumed) = "deployment_resumed", 1, Keep;
    DeploymentFinished(Finished) = "deployment_finished", 1, Refuse;
    Intent(Intent) = "intent", 1, Refuse;
    Progress(Progressed) = "progress", 1, Refuse;
    StepFailed(Failure) = "step_failed", 1, Refuse;
    InputsSet(Option<Arc<Inputs>>) = "inputs_set", 1, Refuse;
    OutputsSet(Outputs) = "outputs_set", 1, Refuse;
    ImportsSet(Imports) = "imports_set", 1, Refuse;
    ExportsClaimed(Claims) = "exports_claimed", 1, Refuse;
    ProjectSet(Option<Membership>) = "project_set", 1, Refuse;
    ProtectionSet(ProtectionSet) = "protection_set", 1, Refuse;
    SecretRevealed(Revealed) = "secret_revealed", 1, Keep;
    DriftSeen(DriftSeen) = "drift_seen", 1, Keep;
    WorldRead(WorldRead) = "world_read", 1, Refuse;
}

/// An event with the columns that the fold reads.
#[derive(Clone, Debug)]
pub struct Envelope {
    pub seq: i64,
    pub deployment: Option<i64>,
    pub actor: String,
    pub recorded_at: String,
    pub event: StackEvent,
}

/// Why an object came, changed or went, where the kind alone does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Either half of a replacement.
    Replacement,
    /// A deposed object serves its address again.
    Restored,
    /// Only the record changed; no call was made.
    RecordOnly,
    /// What a failed call left behind.
    Partial,
    /// Taken back by an automatic rollback.
    Undone,
    /// It existed already, and was taken over.
    Imported,
    /// The record was changed to what a read found.
    Drift,
    Retained,
    Forgotten,
    Vanished,
    /// Another record holds the same object now, or this version cannot track it.
    Obsolete,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Replacement => "replacement",
            Self::Restored => "restored",
            Self::RecordOnly => "record_only",
            Self::Partial => "partial",
            Self::Undone => "undone",
            Self::Imported => "imported",
            Self::Drift => "drift",
            Self::Retained => "retained",
            Self::Forgotten => "forgotten",
            Self::Vanished => "vanished",
            Self::Obsolete => "obsolete",
        }
    }
}

/// An object's whole record after it was added, modified or moved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObjectWritten {
    pub record: Arc<Record>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "standing")]
    pub object_status: ObjectStatus,
    #[serde(default, skip_serializing_if = "is_default")]
    pub displaces: Option<Displaced>,
    /// The intent that this settles.
    #[serde(default, skip_serializing_if = "is_default")]
    pub token: Option<Uuid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved_from: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "passage")]
    pub cross_stack: Option<CrossStackMove>,
}

/// One half of a move between stacks. Both halves are appended in one transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CrossStackMove {
    From(MovePeer),
    /// The record is the object's last in this stack.
    To(MovePeer),
}

/// Where the other half is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovePeer {
    pub stack: String,
    pub stack_id: Uuid,
    pub address: String,
    pub deployment: i64,
}

/// An object that is no longer tracked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObjectDropped {
    pub object: ObjectId,
    pub lineage: ObjectId,
    pub address: String,
    #[serde(rename = "type")]
    pub resource_type: String,
    pub physical_id: Value,
    #[serde(default, skip_serializing_if = "is_default")]
    pub token: Option<Uuid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,
    /// Set where what goes is not an object but whatever events of this unknown `kind/version` set up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unknown_kind: Option<String>,
}

impl ObjectDropped {
    pub fn of(record: &Record, token: Option<Uuid>, reason: Option<Reason>) -> Self {
        Self {
            object: record.object,
            lineage: record.lineage,
            address: record.address.clone(),
            resource_type: record.resource_type.clone(),
            physical_id: record.physical_id.clone(),
            token,
            reason,
            unknown_kind: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Started {
    pub operation: Operation,
    pub provenance: Provenance,
    pub restores: Option<i64>,
    /// None where there is no template, as in a destroy.
    pub inputs: Option<Arc<Inputs>>,
    pub options: PlanOptions,
    pub on_failure: OnFailure,
    /// The addresses that the approved plan lists, by action.
    pub steps: BTreeMap<String, Vec<String>>,
    /// What the gate approved. None in a deployment of format 1, which recorded only `steps`.
    #[serde(default)]
    pub approved: Option<ObjectActions>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resumed {
    /// What the gate approved besides that of the deployment's start.
    pub approved: ObjectActions,
    /// The guards that were switched off for it, as flags.
    pub overrides: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseCause {
    pub cause: String,
}

/// The objects that clean-up lets go of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CleanupSet {
    pub objects: Vec<ObjectId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub status: Status,
    pub error: Option<String>,
    #[serde(default)]
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progressed {
    pub token: Uuid,
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub address: String,
    #[serde(rename = "type")]
    pub resource_type: String,
    pub object: Option<ObjectId>,
    /// None where the step failed before its intent.
    pub token: Option<Uuid>,
    pub code: String,
    pub message: String,
    /// The call may have had its effect, so its intent stays open.
    pub in_doubt: bool,
    /// The step goes on another way, so this does not fail the deployment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerated: bool,
}

impl Failure {
    pub fn summary(&self) -> String {
        format!("{}: {} ({})", self.address, self.message, self.code)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProtectionSet {
    pub protection: Protection,
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revealed {
    pub outputs: Vec<String>,
}

/// A leaf value that is not what was recorded. Null stands for none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub path: String,
    pub expected: Value,
    pub actual: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DriftSeen {
    pub about: ObjectDropped,
    pub vanished: bool,
    pub differences: Vec<Difference>,
}

/// Ends the events that bring the records up to date with the world. An undo goes back to this point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorldRead {
    pub drifted: usize,
    pub imported: usize,
}

impl StackEvent {
    /// The logical id, type and physical id that the event is about.
    pub fn subject(&self) -> Option<(&str, &str, &Value)> {
        match self {
            Self::Added(ObjectWritten { record, .. })
            | Self::Modified(ObjectWritten { record, .. })
            | Self::Moved(ObjectWritten { record, .. })
            | Self::Intent(Intent { record, .. }) => {
                Some((&record.address, &record.resource_type, &record.physical_id))
            }
            Self::Removed(gone) | Self::Discarded(gone) | Self::DriftSeen(DriftSeen { about: gone, .. }) => {
                Some((&gone.address, &gone.resource_type, &gone.physical_id))
            }
            Self::StepFailed(failure) => Some((&failure.address, &failure.resource_type, &Value::Null)),
            _ => None,
        }
    }

    /// The hash of every blob that the event refers to.
    pub fn blobs(&self) -> Vec<&str> {
        let inputs = match self {
            Self::DeploymentStarted(started) => started.inputs.as_ref(),
            Self::InputsSet(inputs) => inputs.as_ref(),
            _ => None,
        };
        let templates = inputs.into_iter().map(|inputs| &inputs.template);
        let hashes = templates.flat_map(|template| template.blobs());
        hashes.map(String::as_str).filter(|hash| !hash.is_empty()).collect()
    }

    /// Every value that could hold a secret. One that is missed here cannot be serialised.
    pub fn values(&self) -> Vec<&Value> {
        match self {
            Self::Added(placed) | Self::Modified(placed) | Self::Moved(placed) => {
                placed.record.values().collect()
            }
            Self::Removed(gone) | Self::Discarded(gone) => vec![&gone.physical_id],
            Self::DeploymentStarted(started) => {
                started.inputs.iter().flat_map(|inputs| inputs.values()).collect()
            }
            Self::InputsSet(inputs) => inputs.iter().flat_map(|inputs| inputs.values()).collect(),
            Self::OutputsSet(outputs) => outputs.values().map(|output| &output.value).collect(),
            Self::Intent(intent) => intent.values().collect(),
            Self::DriftSeen(seen) => {
                let values =
                    seen.differences.iter().flat_map(|difference| [&difference.expected, &difference.actual]);
                values.chain([&seen.about.physical_id]).collect()
            }
            Self::Progress(progressed) => progressed.progress.values().collect(),
            _ => Vec::new(),
        }
    }
}
