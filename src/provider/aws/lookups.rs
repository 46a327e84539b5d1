//! What a template reads from AWS.

use std::collections::{BTreeSet, HashMap};

use aws_config::Region;
use aws_sdk_ssm::types::ParameterType;

use super::account::{Account, assuming};
use super::errors::{About, IfFound, invalid};
use super::query::{EC2, Element};
use crate::model::lookup::Lookup;
use crate::model::value::Value;
use crate::provider::controller::Result;

/// What a rule can ask about: the parameter type, the action, its list, an item's id and the filter for it.
const LISTED: &[[&str; 5]] = &[
    ["AWS::EC2::VPC::Id", "ec2:DescribeVpcs", "vpcSet", "vpcId", "vpc-id"],
    ["AWS::EC2::Subnet::Id", "ec2:DescribeSubnets", "subnetSet", "subnetId", "subnet-id"],
    ["AWS::EC2::SecurityGroup::Id", "ec2:DescribeSecurityGroups", "securityGroupInfo", "groupId", "group-id"],
];

/// None if there is no such thing.
pub async fn look_up(account: &Account, lookup: &Lookup) -> Result<Option<Value>> {
    let list = |items: Vec<String>| Some(Value::List(items.into_iter().map(Value::Text).collect()));
    let text = match lookup {
        Lookup::Ssm { name, version, secure } => {
            parameter(account, name, version.as_deref(), *secure).await?
        }
        Lookup::Secret { id, stage, version } => {
            let request = account.secrets().get_secret_value().secret_id(id);
            let request = request.set_version_stage(stage.clone()).set_version_id(version.clone());
            let found = request.send().await.about("secretsmanager:GetSecretValue", id).if_found()?;
            let binary = || invalid("it is binary, and a dynamic reference reads only a SecretString");
            found.map(|secret| secret.secret_string.ok_or_else(binary)).transpose()?
        }
        Lookup::Zones { region } => return zones(account, region).await.map(list),
        Lookup::Export { name } => {
            account.exports.get_or_try_init(|| exports(account)).await?.get(name).cloned()
        }
        Lookup::StackOutput { stack, output, region, role_arn } => {
            stack_output(account, stack, output, region.as_deref(), role_arn.as_deref()).await?
        }
        Lookup::ValueOf { parameter_type, id, attribute } => {
            values_of(account, parameter_type, Some(id), Some(attribute)).await?.pop()
        }
        Lookup::AllOf { parameter_type, attribute } => {
            return values_of(account, parameter_type, None, attribute.as_deref()).await.map(list);
        }
        Lookup::Concealed(_)
        | Lookup::Machine { .. }
        | Lookup::FileHash { .. }
        | Lookup::Asset { .. }
        | Lookup::CdkAssets { .. } => None,
    };
    Ok(text.map(Value::Text))
}

async fn parameter(
    account: &Account,
    name: &str,
    version: Option<&str>,
    secure: bool,
) -> Result<Option<String>> {
    let name = version.map_or_else(|| name.to_owned(), |version| format!("{name}:{version}"));
    let found = account.ssm().get_parameter().name(&name).with_decryption(secure).send().await;
    match found.about("ssm:GetParameter", &name).if_found()?.and_then(|answer| answer.parameter) {
        Some(found) if !secure && found.r#type == Some(ParameterType::SecureString) => {
            Err(invalid("it is a SecureString, which only {{resolve:ssm-secure:…}} reads"))
        }
        found => Ok(found.and_then(|found| found.value)),
    }
}

/// As in CloudFormation: those with a default subnet, or all if none has one. A zone's state is not
/// looked at, or an outage would renumber the zones and so replace subnets.
async fn zones(account: &Account, region: &str) -> Result<Vec<String>> {
    let ask = |action| account.query(&EC2, action).in_region(region);
    let (zones, subnets) = tokio::try_join!(
        ask("ec2:DescribeAvailabilityZones").list("availabilityZoneInfo", region),
        ask("ec2:DescribeSubnets").filter("default-for-az", "true").list("subnetSet", region),
    )?;
    let proper = zones.iter().filter(|zone| zone.text("zoneType").is_none_or(|it| it == "availability-zone"));
    let all: BTreeSet<&str> = proper.filter_map(|zone| zone.text("zoneName")).collect();
    let usual: BTreeSet<&str> = subnets.iter().filter_map(|subnet| subnet.text("availabilityZone")).collect();
    let is_meant = |zone: &&&str| usual.contains(**zone) || usual.is_disjoint(&all);
    Ok(all.iter().filter(is_meant).map(|zone| (*zone).to_owned()).collect())
}

async fn exports(account: &Account) -> Result<HashMap<String, String>> {
    let listed = account.cloudformation().list_exports().into_paginator().items().send().try_collect().await;
    let listed = listed.about("cloudformation:ListExports", &account.caller.region)?;
    Ok(listed.into_iter().filter_map(|export| export.name.zip(export.value)).collect())
}

async fn stack_output(
    account: &Account,
    stack: &str,
    output: &str,
    region: Option<&str>,
    role: Option<&str>,
) -> Result<Option<String>> {
    let mut config = account.config.clone();
    if let Some(role) = role {
        config = assuming(&config, role).await;
    }
    if let Some(region) = region {
        config = config.into_builder().region(Region::new(region.to_owned())).build();
    }
    let described =
        aws_sdk_cloudformation::Client::new(&config).describe_stacks().stack_name(stack).send().await;
    match described.about("cloudformation:DescribeStacks", stack) {
        // CloudFormation has no code of its own for a stack that does not exist.
        Err(failure) if failure.code == "ValidationError" => Ok(None),
        described => {
            let mut outputs = described?.stacks.into_iter().flatten().filter_map(|it| it.outputs).flatten();
            Ok(outputs.find(|it| it.output_key() == Some(output)).and_then(|it| it.output_value))
        }
    }
}

/// An attribute, or else the id, of one object or of all of a type.
async fn values_of(
    account: &Account,
    kind: &str,
    id: Option<&str>,
    attribute: Option<&str>,
) -> Result<Vec<String>> {
    let [_, action, list, id_name, id_filter] =
        LISTED.iter().find(|[own, ..]| *own == kind).ok_or_else(|| {
            invalid(format!("a rule can ask about VPCs, subnets and security groups, and not about {kind}"))
        })?;
    let mut query = account.query(&EC2, action);
    if let Some(id) = id {
        query = query.filter(id_filter, id);
    }
    let mut values = Vec::new();
    for item in query.list(list, id.unwrap_or(kind)).await? {
        let own = item.text(id_name).unwrap_or_default();
        values.extend(match attribute {
            Some(attribute) => attribute_of(account, (*id_name, own), &item, attribute).await?,
            None => Some(own.to_owned()),
        });
    }
    Ok(values)
}

async fn attribute_of(
    account: &Account,
    (id_name, id): (&str, &str),
    item: &Element,
    attribute: &str,
) -> Result<Option<String>> {
    let text = |item: Option<&Element>, name| item.and_then(|item| item.text(name)).map(str::to_owned);
    let in_vpc = |action| account.query(&EC2, action).filter("vpc-id", id);
    Ok(match (id_name, attribute, attribute.strip_prefix("Tags.")) {
        (_, _, Some(key)) => {
            text(item.items("tagSet").iter().find(|tag| tag.text("key") == Some(key)), "value")
        }
        ("subnetId", "VpcId", _) => text(Some(item), "vpcId"),
        ("subnetId", "AvailabilityZone", _) => text(Some(item), "availabilityZone"),
        ("vpcId", "DefaultNetworkAcl", _) => {
            let query = in_vpc("ec2:DescribeNetworkAcls").filter("default", "true");
            text(query.list("networkAclSet", id).await?.first(), "networkAclId")
        }
        ("vpcId", "DefaultSecurityGroup", _) => {
            let query = in_vpc("ec2:DescribeSecurityGroups").filter("group-name", "default");
            text(query.list("securityGroupInfo", id).await?.first(), "groupId")
        }
        _ => return Err(invalid(format!("a rule cannot read {attribute} of {id}"))),
    })
}
