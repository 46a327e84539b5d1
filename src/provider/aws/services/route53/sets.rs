//! A record set, between a template's form and the API's.

use aws_sdk_route53::types::{AliasTarget, GeoLocation, ResourceRecord, ResourceRecordSet};
use serde_json::json;

use crate::model::value::Map;
use crate::provider::aws::services::values::{model_of, parsed, part, text, texts};
use crate::provider::controller::{Result, optional, required};

/// What a set's model takes from the template, as it only says which set is meant.
const NAMING: [&str; 5] = ["Name", "Type", "SetIdentifier", "HostedZoneId", "HostedZoneName"];

/// A domain name in lower case, with its final dot, and with `\052` and the like as the characters they are.
pub fn plain(name: &str) -> String {
    let mut pieces = name.split('\\');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let escaped = piece.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        match escaped.filter(|code| code.is_ascii_graphic() && !b".\\".contains(code)) {
            Some(code) => plain.extend([char::from(code)].into_iter().chain(piece[3..].chars())),
            None => plain.extend(['\\'].into_iter().chain(piece.chars())),
        }
    }
    format!("{}.", plain.to_ascii_lowercase().trim_end_matches('.'))
}

pub fn built(given: &Map) -> Result<ResourceRecordSet> {
    let values = texts(given, "ResourceRecords").filter(|values| !values.is_empty());
    let record = |value| ResourceRecord::builder().value(value).build();
    let mut set = (ResourceRecordSet::builder().name(plain(required(given, "Name")?)))
        .r#type(required(given, "Type")?.into())
        .set_set_identifier(text(given, "SetIdentifier")?)
        .set_ttl(parsed(given, "TTL")?)
        .set_resource_records(values.map(|values| values.into_iter().map(record).collect()).transpose()?)
        .set_weight(parsed(given, "Weight")?)
        .set_region(optional(given, "Region")?.map(Into::into))
        .set_failover(optional(given, "Failover")?.map(Into::into))
        .set_multi_value_answer(parsed(given, "MultiValueAnswer")?)
        .set_health_check_id(text(given, "HealthCheckId")?);
    if let Some(given) = part(given, "AliasTarget") {
        let target = AliasTarget::builder()
            .set_dns_name(text(given, "DNSName")?)
            .set_hosted_zone_id(text(given, "HostedZoneId")?)
            .evaluate_target_health(parsed(given, "EvaluateTargetHealth")?.unwrap_or(false));
        set = set.alias_target(target.build()?);
    }
    if let Some(given) = part(given, "GeoLocation") {
        let location = GeoLocation::builder()
            .set_continent_code(text(given, "ContinentCode")?)
            .set_country_code(text(given, "CountryCode")?)
            .set_subdivision_code(text(given, "SubdivisionCode")?);
        set = set.geo_location(location.build());
    }
    Ok(set.build()?)
}

/// Whether a zone can hold only one of the two.
pub fn is_same_place(one: &ResourceRecordSet, other: &ResourceRecordSet) -> bool {
    (plain(&one.name), &one.r#type, &one.set_identifier)
        == (plain(&other.name), &other.r#type, &other.set_identifier)
}

/// What a set answers, in one spelling.
fn content(set: &ResourceRecordSet) -> Map {
    let mut values: Vec<_> = set.resource_records().iter().map(ResourceRecord::value).collect();
    values.sort_unstable();
    model_of(json!({
        "TTL": set.ttl().map(|seconds| seconds.to_string()),
        "ResourceRecords": (!values.is_empty()).then_some(values),
        "Weight": set.weight(),
        "Region": set.region().map(|it| it.as_str()),
        "Failover": set.failover().map(|it| it.as_str()),
        "MultiValueAnswer": set.multi_value_answer().filter(|is_on| *is_on),
        "HealthCheckId": set.health_check_id(),
        "AliasTarget": set.alias_target().map(|it| json!({
            "DNSName": plain(it.dns_name()),
            "HostedZoneId": it.hosted_zone_id(),
            "EvaluateTargetHealth": it.evaluate_target_health(),
        })),
        "GeoLocation": set.geo_location().map(|it| json!({
            "ContinentCode": it.continent_code(),
            "CountryCode": it.country_code(),
            "SubdivisionCode": it.subdivision_code(),
        })),
    }))
}

pub fn has_same_content(one: &ResourceRecordSet, other: &ResourceRecordSet) -> bool {
    content(one) == content(other)
}

/// What was found of a set, with all that is unchanged spelt as it is written. Only its name if it is gone.
pub fn model(written: &Map, found: Option<&ResourceRecordSet>) -> Result<Map> {
    let (expected, mut model) = (content(&built(written)?), found.map(content).unwrap_or_default());
    for (name, value) in written {
        if NAMING.contains(&name.as_str()) || (found.is_some() && expected.get(name) == model.get(name)) {
            model.insert(name.clone(), value.clone());
        }
    }
    Ok(model)
}

#[cfg(test)]
mod tests {
    use super::plain;

    #[test]
    fn a_name_has_one_spelling() {
        for name in ["*.Example.com", "\\052.example.com.", "*.EXAMPLE.COM."] {
            assert_eq!(plain(name), "*.example.com.");
        }
        assert_eq!(plain("a\\056b\\é.com"), "a\\056b\\é.com.");
    }
}
