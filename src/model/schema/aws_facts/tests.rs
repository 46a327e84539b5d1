//! Holds the tables against the bundled schemas.

use super::{FACTS, Fact, ImpliedPart};
use crate::model::schema::tests::{CATALOG, aws, map};
use serde_json::json;

#[test]
fn the_facts_are_in_order_with_no_repeats() {
    for pair in FACTS.windows(2) {
        assert!(pair[0].0 <= pair[1].0, "{} belongs before {}", pair[1].0, pair[0].0);
    }
    for (owner, fact) in super::all() {
        assert_eq!(super::rows(owner).filter(|other| *other == fact).count(), 1, "{owner}: {fact:?}");
    }
}

/// The properties and attributes that a fact names in its own type.
fn names_in(fact: Fact) -> Vec<&'static str> {
    match fact {
        Fact::Ref(names) => names.to_vec(),
        Fact::UniqueName(name, others) | Fact::IdentifierPart(name, ImpliedPart::FirstOf(others)) => {
            [&[name], others].concat()
        }
        Fact::IdentifierPart(name, ImpliedPart::IfSet(other, ..) | ImpliedPart::FieldFromEnd(other, _)) => {
            vec![name, other]
        }
        Fact::IdentifierPart(name, ImpliedPart::Always(_))
        | Fact::StableAttribute(name)
        | Fact::FifoSuffix(name)
        | Fact::Asset { property: name, .. }
        | Fact::SnapshotByDefault { unless: Some(name) }
        | Fact::KeepsOnDelete(name, _)
        | Fact::ClearsOnDelete(name, _) => vec![name],
        _ => Vec::new(),
    }
}

#[test]
fn every_fact_names_types_and_properties_that_exist() {
    let types = CATALOG.names();
    for (owner, fact) in super::all() {
        let Some(schema) = CATALOG.get(owner) else {
            assert!(types.iter().any(|name| name.starts_with(&format!("{owner}::"))), "there is no {owner}");
            assert!(matches!(fact, Fact::LongestName(_) | Fact::LowerCaseNames), "{fact:?} needs a type");
            continue;
        };
        for name in names_in(fact) {
            assert!(schema.shape(name).is_some(), "{owner} has no {name}");
        }
        if let Fact::DeletedBeforeAll(other) | Fact::DeletedBeforeNamed(other) = fact {
            assert!(CATALOG.get(other).is_some(), "there is no {other}");
        }
    }
}

#[test]
fn a_type_has_the_facts_of_its_service_and_of_no_other() {
    let facts = |name| super::of(name).collect::<Vec<_>>();
    assert_eq!(facts("AWS::RDS::OptionGroup"), [Fact::LongestName(63), Fact::LowerCaseNames]);
    for name in ["AWS::DocDBElastic::Cluster", "Custom::Thing", "", "::"] {
        assert_eq!(facts(name), [], "{name}");
    }
}

#[test]
fn parts_of_an_identifier_follow_from_properties() {
    for (kind, name, properties, wanted) in [
        ("ECS::Service", "Cluster", json!({}), Some("default")),
        ("ECS::Service", "ServiceArn", json!({}), None),
        ("EC2::Route", "CidrBlock", json!({"DestinationIpv6CidrBlock": "::/0"}), Some("::/0")),
        ("EC2::VPCGatewayAttachment", "AttachmentType", json!({"VpnGatewayId": "v"}), Some("VGW")),
        ("EC2::VPCGatewayAttachment", "AttachmentType", json!({}), Some("IGW")),
        (
            "ApplicationAutoScaling::ScalingPolicy",
            "ScalableDimension",
            json!({"ScalingTargetId": "a|b|c"}),
            Some("b"),
        ),
    ] {
        assert_eq!(aws(kind).implied_identifier_part(name, &map(properties)), wanted, "{kind}");
    }
}
