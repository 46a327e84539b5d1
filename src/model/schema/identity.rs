//! What identifies an object, and which names only one object can have.

use super::paths::{covers, insert_dotted};
use super::{Recreation, Schema, SchemaSource, ScrutinyKind, present};
use crate::model::value::{Map, Value, at_dotted};

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    /// The primary identifier's values joined by `|`.
    pub physical_id: Value,
    /// What `Ref` gives, where that is not the physical id.
    pub reference: Option<Value>,
    pub identifier: Map,
}

/// Unique names that the primary identifier does not show: a type, its name, and the name's scope.
const UNIQUE_NAMES: &[(&str, &str, &[&str])] = &[
    ("AWS::AppRunner::Service", "ServiceName", &[]),
    ("AWS::Batch::ComputeEnvironment", "ComputeEnvironmentName", &[]),
    ("AWS::Batch::JobQueue", "JobQueueName", &[]),
    ("AWS::CloudFormation::StackSet", "StackSetName", &[]),
    ("AWS::CloudFront::Function", "Name", &[]),
    ("AWS::CodeCommit::Repository", "RepositoryName", &[]),
    ("AWS::EC2::LaunchTemplate", "LaunchTemplateName", &[]),
    ("AWS::EC2::SecurityGroup", "GroupName", &["VpcId"]),
    ("AWS::ECS::Service", "ServiceName", &["Cluster"]),
    ("AWS::EKS::Nodegroup", "NodegroupName", &["ClusterName"]),
    ("AWS::ElasticLoadBalancingV2::LoadBalancer", "Name", &[]),
    ("AWS::ElasticLoadBalancingV2::TargetGroup", "Name", &[]),
    ("AWS::Elasticsearch::Domain", "DomainName", &[]),
    ("AWS::Events::Rule", "Name", &["EventBusName"]),
    ("AWS::IAM::ManagedPolicy", "ManagedPolicyName", &[]),
    ("AWS::Lambda::Alias", "Name", &["FunctionName"]),
    ("AWS::Route53::RecordSet", "Name", &["HostedZoneId", "HostedZoneName", "Type", "SetIdentifier"]),
    ("AWS::SNS::Topic", "TopicName", &[]),
    ("AWS::SQS::Queue", "QueueName", &[]),
    ("AWS::Scheduler::Schedule", "Name", &["GroupName"]),
    ("AWS::SecretsManager::ResourcePolicy", "SecretId", &[]),
    ("AWS::SecretsManager::Secret", "Name", &[]),
    ("AWS::StepFunctions::StateMachine", "StateMachineName", &[]),
    ("AWS::WAFv2::IPSet", "Name", &["Scope"]),
    ("AWS::WAFv2::RuleGroup", "Name", &["Scope"]),
    ("AWS::WAFv2::WebACL", "Name", &["Scope"]),
];

/// Every resource policy is an attachment, but for these, which are objects in their own right.
const FREE_STANDING_POLICIES: &[&str] =
    &["AWS::IoT::Policy", "AWS::Logs::ResourcePolicy", "AWS::SSM::ResourcePolicy"];
const INLINE_POLICIES: &[&str] = &["AWS::IAM::GroupPolicy", "AWS::IAM::RolePolicy", "AWS::IAM::UserPolicy"];

impl Schema {
    /// The primary identifier's dotted names.
    pub fn identifier_names(&self) -> &[String] {
        &self.identifier
    }

    /// Whether an update can change or drop this part of the identifier, as it can a DNS record's.
    pub fn is_changeable(&self, name: &str) -> bool {
        self.is_bundled()
            && self.identifier.len() > 1
            && self.is_writable(name)
            && self.worst_recreation(name) == Recreation::Never
    }

    /// The dotted names of what `Ref` gives.
    pub fn reference_names(&self) -> Vec<&str> {
        match &self.reference {
            _ if self.type_name == "AWS::Events::Rule" => vec!["Name"],
            _ if self.type_name == "AWS::Lambda::Permission" => vec!["Id"],
            own if own.is_empty() => self.identifier.iter().map(String::as_str).collect(),
            own => own.iter().map(String::as_str).collect(),
        }
    }

    /// The property with which a template names the object, whether or not that must be unique.
    pub fn name_property(&self) -> Option<&str> {
        self.name_property.get_or_init(|| self.find_name_property().map(str::to_owned)).as_deref()
    }

    fn find_name_property(&self) -> Option<&str> {
        if self.provenance != SchemaSource::Bundled {
            return None;
        }
        if let Some((_, name, _)) = self.unique_name() {
            return Some(name);
        }
        let sole =
            self.identifier.first().filter(|name| self.identifier.len() == 1 && self.is_writable(name));
        let own = |name: &&String| self.is_own(name, "Name") && self.is_writable(name);
        sole.or_else(|| self.root().properties.keys().filter(own).max_by_key(|name| name.len()))
            .map(String::as_str)
    }

    /// Whether a create overwrites what is attached to the parent, as a bucket's policy does.
    pub fn is_attachment(&self) -> bool {
        let is_resource_policy = self.scrutiny.resource == Some(ScrutinyKind::ResourcePolicyResource);
        (is_resource_policy && !FREE_STANDING_POLICIES.contains(&self.type_name()))
            || INLINE_POLICIES.contains(&self.type_name())
    }

    /// The properties that make the object's name unique, if they fix one.
    pub fn fixed_name(&self, properties: &Map) -> Option<Map> {
        if self.is_custom_resource() {
            return None;
        }
        if !self.fixed_name.is_empty() {
            return pick(properties, self.fixed_name.iter().map(String::as_str));
        }
        if let Some((_, name, scope)) = self.unique_name() {
            let given = scope.iter().filter(|part| present(properties.get(**part)).is_some());
            return pick(properties, given.chain([name]).copied());
        }
        pick(properties, self.identifier.iter().map(String::as_str))
            .or_else(|| pick(properties, [self.name_in_arn()?]))
    }

    fn unique_name(&self) -> Option<&'static (&'static str, &'static str, &'static [&'static str])> {
        UNIQUE_NAMES.iter().find(|(owner, ..)| *owner == self.type_name)
    }

    /// A create-only name is unique if the ARN is made of nothing else.
    fn name_in_arn(&self) -> Option<&str> {
        let (_, resource) = self.arn_template()?.split_once("${Account}")?;
        let (_, placeholder) = resource.split_once("${")?;
        let is_whole = self.is_own(placeholder.strip_suffix('}')?, "Name");
        let has_variants = self
            .root()
            .properties
            .keys()
            .any(|it| it.contains("Version") || it.contains("Revision") || it == "Type");
        let stands_alone = is_whole && !has_variants && self.identifier.len() == 1;
        self.name_property().filter(|name| stands_alone && covers(&self.create_only, name))
    }

    /// An object's ids, from a provider's model of it.
    pub fn identify(&self, model: &Map) -> Result<Identity, String> {
        let given = |name: &&str| present(at_dotted(model, name)).is_some();
        let names = || self.identifier.iter().map(String::as_str);
        let is_optional = |name: &str| {
            self.is_bundled() && self.is_writable(name) && !self.root().required.iter().any(|it| it == name)
        };
        let any_given = names().any(|name| given(&name));
        if let Some(name) = names().find(|name| !(given(name) || any_given && is_optional(name))) {
            return Err(format!("the model has no {name}, which identifies the object"));
        }
        let physical_id = join(model, names().filter(given))?;
        let reference = Some(self.reference_names()).filter(|own| *own != self.identifier);
        let reference = reference.and_then(|own| join(model, own).ok()).filter(|it| *it != physical_id);
        Ok(Identity {
            physical_id,
            reference,
            identifier: pick(model, names().filter(given)).unwrap_or_default(),
        })
    }
}

/// The named values, if all are there.
fn pick<'a>(map: &Map, names: impl IntoIterator<Item = &'a str>) -> Option<Map> {
    names.into_iter().try_fold(Map::new(), |mut picked, name| {
        insert_dotted(&mut picked, name, present(at_dotted(map, name))?.clone());
        Some(picked)
    })
}

fn join<'a>(model: &Map, names: impl IntoIterator<Item = &'a str>) -> Result<Value, String> {
    let (mut joined, mut is_secret) = (String::new(), false);
    for (index, name) in names.into_iter().enumerate() {
        let value = present(at_dotted(model, name)).ok_or_else(|| format!("the model has no {name}"))?;
        is_secret |= value.has_secret();
        joined.extend((index > 0).then_some('|'));
        match value.scalar() {
            Some(text) => joined += text,
            None => joined += &value.revealed().map_err(|error| format!("{name}: {error}"))?.json_text(),
        }
    }
    let joined = Value::Text(joined);
    Ok(if is_secret { joined.concealed() } else { joined })
}
