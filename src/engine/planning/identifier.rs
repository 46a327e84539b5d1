//! The whole identifier of an object, where CloudFormation reports only a part.

use crate::model::schema::Schema;
use crate::model::value::{Map, Value, at_dotted};

/// A part of an identifier that follows from a property of another name.
fn implied_part<'p>(kind: &str, name: &str, properties: &'p Map) -> Option<&'p str> {
    let text = |name: &str| properties.get(name)?.scalar();
    match (kind, name) {
        ("AWS::ApplicationAutoScaling::ScalingPolicy", "ScalableDimension") => {
            text("ScalingTargetId")?.rsplit('|').nth(1)
        }
        ("AWS::EC2::Route", "CidrBlock") => {
            ["DestinationCidrBlock", "DestinationIpv6CidrBlock", "DestinationPrefixListId"]
                .into_iter()
                .find_map(text)
        }
        ("AWS::EC2::VPCGatewayAttachment", "AttachmentType") => {
            Some(text("VpnGatewayId").map_or("IGW", |_| "VGW"))
        }
        ("AWS::ECS::Service", "Cluster") => Some("default"),
        _ => None,
    }
}

/// The parts of an identifier, where what CloudFormation `reported` is not all of it: it gives a stage's name
/// without its API, and for an older route or bucket policy a name that it made up.
pub fn whole_id<'p>(schema: &Schema, properties: &'p Map, reported: &'p str) -> Option<Vec<Option<&'p str>>> {
    let names = schema.identifier_names();
    let given = |name: &str| {
        at_dotted(properties, name)
            .and_then(Value::scalar)
            .or_else(|| implied_part(schema.type_name(), name, properties))
    };
    let missing: Vec<&str> = names.iter().map(String::as_str).filter(|name| given(name).is_none()).collect();
    let is_whole = names.len() == 1 || reported.split('|').count() == names.len();
    if is_whole && !(schema.is_attachment() && missing.is_empty()) {
        return None;
    }
    let reported_part = match (&schema.reference_names()[..], &missing[..]) {
        ([name], _) if names.iter().any(|own| own == name) => Some(*name),
        (_, [name]) => Some(*name),
        _ => None,
    };
    Some(names.iter().map(|name| given(name).or((reported_part == Some(name)).then_some(reported))).collect())
}
