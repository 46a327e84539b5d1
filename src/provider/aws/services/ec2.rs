//! The entries of EC2's network ACLs, which Cloud Control cannot read.

use async_trait::async_trait;
use ipnet::IpNet;
use serde_json::json;

use super::values::{known, model_of};
use super::{Account, LAG, ServiceApi, ServiceTypes};
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::{Map, Value, at_dotted};
use crate::provider::aws::errors::IfFound;
use crate::provider::aws::query::{EC2, Element, Query};
use crate::provider::controller::{ResourceHandler, Result, WriteContext, optional, required};

pub const TYPES: ServiceTypes = &[("AWS::EC2::NetworkAclEntry", &AclEntry)];

const HANDLED: &[&str] = &[
    "NetworkAclId",
    "RuleNumber",
    "Egress",
    "Protocol",
    "RuleAction",
    "CidrBlock",
    "Ipv6CidrBlock",
    "Icmp",
    "PortRange",
];
/// The API spells these as templates do.
const SETTINGS: &[&str] =
    &["Protocol", "CidrBlock", "Ipv6CidrBlock", "Icmp.Code", "Icmp.Type", "PortRange.From", "PortRange.To"];

#[derive(Debug)]
struct AclEntry;

impl Rules for AclEntry {}

impl ServiceApi for AclEntry {
    fn handled(&self) -> &'static [&'static str] {
        HANDLED
    }
}

/// An entry has no id of its own, only a place.
struct AclSlot<'a> {
    acl: &'a str,
    egress: &'a str,
    number: &'a str,
}

impl<'a> AclSlot<'a> {
    fn of(Record { properties, .. }: &'a Record) -> Result<Self> {
        Ok(Self {
            acl: required(properties, "NetworkAclId")?,
            egress: optional(properties, "Egress")?.unwrap_or("false"),
            number: required(properties, "RuleNumber")?,
        })
    }

    fn id(&self) -> String {
        format!("{}:{}:{}", self.acl, if self.egress == "true" { "egress" } else { "ingress" }, self.number)
    }

    fn query(&self, account: &'a Account, action: &'a str) -> Query<'a> {
        let query = account.query(&EC2, action).with("NetworkAclId", self.acl);
        query.with("Egress", self.egress).with("RuleNumber", self.number)
    }
}

async fn put(account: &Account, action: &str, job: &WriteContext<'_>) -> Result<()> {
    let place = AclSlot::of(job.record())?;
    let rule_action = required(&job.wanted, "RuleAction")?.to_lowercase();
    let mut query = place.query(account, action).with("RuleAction", rule_action);
    for name in SETTINGS {
        if let Some(value) = at_dotted(&job.wanted, name).and_then(Value::scalar) {
            query = query.with(name, value);
        }
    }
    query.send(&place.id()).await?;
    Ok(())
}

/// Whether EC2 keeps a value in another spelling, or not at all as the protocol has no use for it.
fn is_kept_as(name: &str, set: &Value, model: &Map) -> bool {
    let text = |name| model.get(name).and_then(Value::scalar).unwrap_or_default();
    let (set, protocol) = (set.scalar().unwrap_or_default(), text("Protocol"));
    match name {
        "RuleAction" => set.eq_ignore_ascii_case(text(name)),
        "CidrBlock" | "Ipv6CidrBlock" => {
            set.parse::<IpNet>().is_ok_and(|set| text(name).parse() == Ok(set.trunc()))
        }
        "PortRange" => !["6", "17"].contains(&protocol),
        "Icmp" => protocol != "1" && !(protocol == "58" && model.contains_key("Ipv6CidrBlock")),
        _ => false,
    }
}

#[async_trait]
impl ResourceHandler for AclEntry {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        format!("the network ACL entry {}", AclSlot::of(record).map_or(record.address.clone(), |it| it.id()))
    }

    fn lag(&self) -> std::time::Duration {
        LAG
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let place = AclSlot::of(record)?;
        let query = account.query(&EC2, "ec2:DescribeNetworkAcls").with("NetworkAclId.1", place.acl);
        let acls = query.list("networkAclSet", place.acl).await.if_found()?.unwrap_or_default();
        let number = |element: &Element, name| element.text(name)?.parse::<i64>().ok();
        let found = acls.iter().flat_map(|acl| acl.items("entrySet")).find(|entry| {
            number(entry, "ruleNumber") == place.number.parse().ok()
                && entry.text("egress") == Some(place.egress)
        });
        let Some(entry) = found else { return Ok(Vec::new()) };
        let mut model = model_of(json!({
            // One that CloudFormation made keeps the id that it was given there.
            "Id": known(record, "Id")?.map_or_else(|| place.id(), str::to_owned),
            "NetworkAclId": place.acl,
            "Egress": place.egress == "true",
            "RuleNumber": number(entry, "ruleNumber"),
            "Protocol": number(entry, "protocol"),
            "RuleAction": entry.text("ruleAction"),
            "CidrBlock": entry.text("cidrBlock"),
            "Ipv6CidrBlock": entry.text("ipv6CidrBlock"),
            "Icmp": entry.child("icmpTypeCode").map(|it| json!({"Code": number(it, "code"), "Type": number(it, "type")})),
            "PortRange": entry.child("portRange").map(|it| json!({"From": number(it, "from"), "To": number(it, "to")})),
        }));
        for (name, set) in &record.properties {
            if is_kept_as(name, set, &model) {
                model.insert(name.clone(), set.clone());
            }
        }
        Ok(vec![model])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        put(account, "ec2:CreateNetworkAclEntry", job).await.map(|()| Map::new())
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, _found: &Map) -> Result<()> {
        put(account, "ec2:ReplaceNetworkAclEntry", job).await
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let place = AclSlot::of(record)?;
        place.query(account, "ec2:DeleteNetworkAclEntry").send(&place.id()).await?;
        Ok(())
    }
}
