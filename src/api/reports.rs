//! What the library tells of plans, deployments and events. Names and values are those of the command's JSON.

use std::collections::BTreeMap;

use crate::engine::{DeploymentOutcome, Proposal};
use crate::ledger::{DeploymentRow, EventRow};

/// What a deployment would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// Whether anything would change, be it only a parameter or an output.
    pub has_changes: bool,
    /// Logical ids by what happens to them, such as `create`, `update`, `replace` and `delete`.
    pub steps: BTreeMap<String, Vec<String>>,
    /// The resources whose data it will or may delete.
    pub data_at_risk: Vec<String>,
    /// What is doubtful about the template.
    pub warnings: Vec<String>,
    /// Whether an interrupted deployment has to be settled first. A deployment asks for that alone, as a
    /// plan with no steps, and then plans.
    pub needs_recovery: bool,
}

impl Plan {
    pub(super) fn of_recovery() -> Self {
        Self {
            has_changes: true,
            steps: BTreeMap::new(),
            data_at_risk: Vec::new(),
            warnings: Vec::new(),
            needs_recovery: true,
        }
    }

    pub(super) fn of(proposal: &Proposal) -> Self {
        let warnings = proposal.plan.warnings.iter().flat_map(|report| &report.diagnostics);
        Self {
            has_changes: !proposal.changes_nothing(),
            steps: proposal.plan.summary(),
            data_at_risk: proposal.plan.data_at_risk().into_iter().map(str::to_owned).collect(),
            warnings: warnings.map(|warning| warning.message.clone()).collect(),
            needs_recovery: proposal.state.needs_recovery(),
        }
    }
}

/// How a deployment ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the deployment may have failed"]
pub struct Outcome {
    /// Its number, or `None` if there was nothing to do.
    pub deployment: Option<i64>,
    /// `succeeded`, `failed`, `rolled_back`, `interrupted` or `cleanup_failed`.
    pub status: String,
    /// The first cause of a failure.
    pub error: Option<String>,
    /// The stack's outputs, with `****` for a secret.
    pub outputs: BTreeMap<String, String>,
}

impl Outcome {
    pub(super) fn of(conclusion: DeploymentOutcome) -> Self {
        Self {
            deployment: conclusion.deployment.map(|(number, _)| number),
            status: conclusion.status.name().to_owned(),
            error: conclusion.error,
            outputs: conclusion.outputs.into_iter().map(|(name, it)| (name, it.value.to_string())).collect(),
        }
    }
}

/// One entry of a stack's history.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deployment {
    /// From 1 in each stack.
    pub number: i64,
    /// `deploy`, `rollback`, `destroy`, `import`, `move`, `discard` or `drift`.
    pub operation: String,
    /// As in [`Outcome::status`], or `running`.
    pub status: String,
    /// Who ran it.
    pub actor: String,
    /// Why.
    pub message: Option<String>,
    /// In RFC 3339.
    pub started_at: String,
    /// In RFC 3339, once it has ended.
    pub finished_at: Option<String>,
}

impl Deployment {
    pub(super) fn of(row: DeploymentRow) -> Self {
        let DeploymentRow { number, operation, status, actor, message, started_at, finished_at, .. } = row;
        Self { number, operation, status, actor, message, started_at, finished_at }
    }
}

/// One entry of a stack's log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The stack whose log it is in.
    pub stack: String,
    /// Its place in that log, from 1.
    pub seq: i64,
    /// The deployment that it is part of.
    pub deployment: Option<i64>,
    /// `added`, `modified`, `removed`, `moved`, `discarded`, or one of the kinds that frame them.
    pub kind: String,
    /// The resource that it is about.
    pub logical_id: Option<String>,
    /// That resource's type.
    pub resource_type: Option<String>,
    /// That resource's object, once there is one.
    pub physical_id: Option<String>,
    /// Who caused it.
    pub actor: String,
    /// In RFC 3339.
    pub recorded_at: String,
}

impl Event {
    pub(super) fn of(row: EventRow) -> Self {
        Self {
            stack: row.stack.into(),
            seq: row.seq,
            deployment: row.deployment,
            kind: row.kind.into(),
            logical_id: row.logical_id.map(String::from),
            resource_type: row.resource_type.map(String::from),
            physical_id: row.physical_id.map(String::from),
            actor: row.actor.into(),
            recorded_at: row.recorded_at.into(),
        }
    }
}
