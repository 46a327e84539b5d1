//! Properties that only a delete reads. No read shows them, and Cloud Control's delete is given only the
//! identifier, so on AWS they have no effect.

use super::expressions::property;
use crate::model::state::Record;
use crate::model::template::{Diagnostic, Resource};
use crate::model::value::Value;

/// A type, its property, and the value that says what happens anyway.
type DeleteSetting = (&'static str, &'static str, &'static str);

/// Without these, a delete would lose what the template wants kept.
const KEEPING: &[DeleteSetting] = &[
    ("AWS::EKS::Addon", "PreserveOnDelete", "false"),
    ("AWS::ElastiCache::ServerlessCache", "FinalSnapshotName", ""),
    ("AWS::MemoryDB::Cluster", "FinalSnapshotName", ""),
    ("AWS::RDS::DBCluster", "DeleteAutomatedBackups", "true"),
    ("AWS::RDS::DBInstance", "DeleteAutomatedBackups", "true"),
    ("AWS::RedshiftServerless::Namespace", "FinalSnapshotName", ""),
];

/// Without these, a delete fails, leaves something behind or takes longer.
const CLEARING: &[DeleteSetting] = &[
    ("AWS::AppConfig::ConfigurationProfile", "DeletionProtectionCheck", "ACCOUNT_DEFAULT"),
    ("AWS::AppConfig::Environment", "DeletionProtectionCheck", "ACCOUNT_DEFAULT"),
    ("AWS::Athena::WorkGroup", "RecursiveDeleteOption", "false"),
    ("AWS::Bedrock::Agent", "SkipResourceInUseCheckOnDelete", "false"),
    ("AWS::Bedrock::AutomatedReasoningPolicy", "ForceDelete", "false"),
    ("AWS::CodeBuild::ReportGroup", "DeleteReports", "false"),
    ("AWS::ECR::Repository", "EmptyOnDelete", "false"),
    ("AWS::FMS::Policy", "DeleteAllPolicyResources", "false"),
    ("AWS::GameLift::GameServerGroup", "DeleteOption", "SAFE_DELETE"),
    ("AWS::KMS::Key", "PendingWindowInDays", "30"),
    ("AWS::KMS::ReplicaKey", "PendingWindowInDays", "30"),
    ("AWS::Location::APIKey", "ForceDelete", "false"),
    ("AWS::NetworkFirewall::Firewall", "DeleteAssociatedNatGateways", "false"),
    ("AWS::ODB::OdbNetwork", "DeleteAssociatedResources", "false"),
    ("AWS::Synthetics::Canary", "DeleteLambdaResourcesOnCanaryDeletion", "false"),
];

/// An error or a warning for a setting of a resource that may be deleted.
pub fn check(resource: &Resource, wanted: &Record) -> Option<Diagnostic> {
    if wanted.deletion_policy.retains() && wanted.replace_policy.retains() {
        return None;
    }
    let set_among = |settings: &[DeleteSetting]| {
        let (_, name, anyway) = settings.iter().find(|(kind, ..)| *kind == wanted.resource_type)?;
        let value = wanted.properties.get(*name).filter(|it| **it != Value::Null)?;
        let why = format!("{}: a delete through Cloud Control ignores `{name}: {value}`", wanted.address);
        (value.scalar() != Some(anyway)).then_some((property(resource, name)?.span, why))
    };
    if let Some((span, why)) = set_among(KEEPING) {
        let help = "set DeletionPolicy and UpdateReplacePolicy to Retain, or remove it";
        return Some(Diagnostic::error(span, why).with_help(help));
    }
    let help = "the object is deleted as if that were not set";
    set_among(CLEARING).map(|(span, why)| Diagnostic::warning(span, why).with_help(help))
}
