//! Values that a template needs from outside itself.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::value::MASK;

/// The type whose objects `Lookup::Ssm` reads.
pub const SSM_PARAMETER: &str = "AWS::SSM::Parameter";

/// A question that the planner cannot answer itself. The engine fetches the answer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lookup {
    /// An SSM-typed parameter, or an `ssm` or `ssm-secure` dynamic reference.
    Ssm { name: String, version: Option<String>, secure: bool },
    /// A `secretsmanager` dynamic reference. The answer is the whole secret string.
    Secret { id: String, stage: Option<String>, version: Option<String> },
    /// `Fn::GetAZs`.
    Zones { region: String },
    /// `Fn::ImportValue`.
    Export { name: String },
    /// `Fn::GetStackOutput`.
    StackOutput { stack: String, output: String, region: Option<String>, role_arn: Option<String> },
    /// A rule's `Fn::ValueOf`: an attribute of an object that an AWS-typed parameter names.
    ValueOf { parameter_type: String, id: String, attribute: String },
    /// A rule's `Fn::RefAll`, or with an attribute its `Fn::ValueOfAll`.
    AllOf { parameter_type: String, attribute: Option<String> },
    /// A dynamic reference in a sensitive string, whose very name may be a secret. It is never shown or
    /// recorded, and providers get only what is inside.
    #[serde(skip)]
    Concealed(Box<Lookup>),
    /// The host's name, the user's home and the folder of a template, as `Host`, `Home` and `Folder`.
    Machine { template: String },
    /// The SHA-256 of the file that a `Source` names.
    FileHash { path: String },
    /// Where a local file or folder is in S3 once it is packaged: its bucket, its key and its digest.
    Asset { path: String, zip: bool },
    /// The files that the CDK's manifest beside a template lists, each with its path and its place in S3.
    CdkAssets { template: String },
}

impl Lookup {
    /// Whether its source can be a resource of the template that reads it.
    pub fn is_dynamic_reference(&self) -> bool {
        matches!(self, Self::Ssm { .. } | Self::Secret { .. } | Self::Concealed(_))
    }

    pub fn reads_a_stack(&self) -> bool {
        matches!(self, Self::Export { .. } | Self::StackOutput { .. })
    }

    /// Whether it asks about this machine. Such a question never holds a secret.
    pub fn is_local(&self) -> bool {
        matches!(
            self,
            Self::Machine { .. } | Self::FileHash { .. } | Self::Asset { .. } | Self::CdkAssets { .. }
        )
    }

    /// Secure answers are never recorded, so that a revoked password does not return with a rollback.
    pub fn is_secure(&self) -> bool {
        matches!(self, Self::Secret { .. } | Self::Ssm { secure: true, .. } | Self::Concealed(_))
    }

    /// The question to put to a provider.
    pub fn plain(&self) -> &Self {
        if let Self::Concealed(inner) = self { inner } else { self }
    }
}

impl fmt::Display for Lookup {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ssm { name, version: None, .. } => write!(out, "SSM parameter {name}"),
            Self::Ssm { name, version: Some(version), .. } => write!(out, "SSM parameter {name}:{version}"),
            Self::Secret { id, .. } => write!(out, "secret {id}"),
            Self::Concealed(inner) if matches!(**inner, Self::Secret { .. }) => write!(out, "secret {MASK}"),
            Self::Concealed(_) => write!(out, "SSM parameter {MASK}"),
            Self::Zones { region } => write!(out, "availability zones of {region}"),
            Self::Export { name } => write!(out, "export {name}"),
            Self::StackOutput { stack, output, .. } => write!(out, "output {output} of stack {stack}"),
            Self::ValueOf { id, attribute, .. } => write!(out, "{attribute} of {id}"),
            Self::AllOf { parameter_type, .. } => write!(out, "every {parameter_type}"),
            Self::Machine { template } => write!(out, "the place of {template}"),
            Self::FileHash { path } | Self::Asset { path, .. } => write!(out, "the content of {path}"),
            Self::CdkAssets { template } => write!(out, "the assets of {template}"),
        }
    }
}
