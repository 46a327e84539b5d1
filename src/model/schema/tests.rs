//! Tests of the schemas' rules, on bundled types and on a plugin's.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde_json::{Value as Json, json};

use super::{Catalog, Recreation, Schema, ScrutinyKind, ViolationKind};
use crate::model::value::exact::masked_map;
use crate::model::value::{Map, Value, number};

pub static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::default);

pub fn aws(name: &str) -> Arc<Schema> {
    CATALOG.get(&format!("AWS::{name}")).unwrap()
}

pub fn map(json: Json) -> Map {
    Value::from_json(json).as_map().unwrap().clone()
}

fn plugin() -> Schema {
    let rule = json!({"type": "object", "additionalProperties": false, "properties": {
        "Port": {"type": "integer", "maximum": 100}, "Note": {"type": "string"}, "Inner": {"$ref": "#/definitions/Rule"}}});
    let document = json!({
        "typeName": "Acme::Test::Thing", "additionalProperties": false, "definitions": {"Rule": rule},
        "properties": {
            "Id": {"type": "string"}, "Text": {"type": "string"}, "Ratio": {"type": "number"},
            "Pin": {"type": "integer", "enum": [1234]}, "Policy": {"type": "object"},
            "Rules": {"type": "array", "insertionOrder": false, "items": {"$ref": "#/definitions/Rule"}},
        },
        "primaryIdentifier": ["/properties/Id"], "readOnlyProperties": ["/properties/Id"],
        "createOnlyProperties": ["/properties/Rules/*/Port"], "writeOnlyProperties": ["/properties/Pin"],
        "conditionalCreateOnlyProperties": ["/properties/Text"],
    });
    Schema::parse(&format!("\u{feff}{document}")).unwrap()
}

fn messages(schema: &Schema, properties: Json) -> Vec<(ViolationKind, String)> {
    schema.conform(map(properties)).1.into_iter().map(|it| (it.kind, it.message)).collect()
}

#[test]
fn numbers_have_one_spelling() {
    for (text, plain) in
        [("007", "7"), ("+1.50", "1.5"), ("1e3", "1000"), ("-12E-3", "-0.012"), ("-0.0", "0")]
    {
        assert_eq!(number::canonical(text).as_deref(), Some(plain));
    }
    assert!(["", ".", "1e999999", "NaN", "1 2"].iter().all(|text| number::canonical(text).is_none()));
}

#[test]
fn scalars_take_the_schemas_types() {
    let mut given = map(json!({"Ratio": "1.10", "Rules": [{"Port": "007", "Note": true, "Inner": null}]}));
    given.insert("Text".into(), Value::Number("012345670123".into()));
    given
        .insert("Policy".into(), Value::Map(Map::from_iter([("Mode".into(), Value::Number("0644".into()))])));
    let (conformed, violations) = plugin().conform(given);
    assert_eq!(violations, []);
    assert_eq!(
        Value::Map(conformed).json_text(),
        r#"{"Policy":{"Mode":"0644"},"Ratio":1.10,"Rules":[{"Note":"true","Port":7}],"Text":"012345670123"}"#
    );
}

#[test]
fn faults_are_all_reported_and_quote_no_secret() {
    use ViolationKind::*;
    let found = messages(
        &plugin(),
        json!({"Id": "x", "Pin": "4321", "Rules": [{"Port": 101, "Nite": 1}], "Text": []}),
    );
    let wanted = [
        (Error, "the property `Id` is read-only"),
        (Error, "`Pin` must be one of 1234, not ****"),
        (UnknownProperty, "unknown property `Rules[0].Nite`"),
        (Error, "`Rules[0].Port` must be at most 100, not 101"),
        (Error, "`Text` must be a string, not a list"),
    ];
    assert_eq!(found, wanted.map(|(kind, message)| (kind, message.to_owned())));
    let found = messages(&aws("SSM::Parameter"), json!({"Type": "Strng"}));
    assert_eq!(found[0], (Error, "the required property `Value` is missing".to_owned()));
    assert_eq!(found[1].0, Advisory);
    let custom = CATALOG.get("Custom::Thing").unwrap();
    assert_eq!(messages(&custom, json!({"ServiceToken": "arn", "Id": [1], "Any": true})), []);
}

#[test]
fn sameness_follows_the_schema() {
    let same = |name, a, b| plugin().same(name, Some(&Value::from_json(a)), Some(&Value::from_json(b)));
    assert!(same(
        "Rules",
        json!([{"Port": 1}, {"Port": 2}]),
        json!([{"Port": 2, "Note": null}, {"Port": 1}])
    ));
    assert!(same("Policy", json!({"a": [1]}), json!("{ \"a\": [1] }")));
    assert!(same("Ratio", json!("1.10"), json!(1.1)));
    assert!(!same("Text", json!("1.10"), json!("1.1")));
    assert!(!same("Policy", json!({"a": [1, 2]}), json!({"a": [2, 1]})));
    assert!(plugin().same("Text", Some(&Value::text("a").concealed()), Some(&Value::text("a"))));
}

#[test]
fn only_create_only_paths_recreate() {
    let before = Value::from_json(json!([{"Port": 1, "Note": "a"}]));
    let needs = |after| plugin().recreation("Rules", Some(&before), Some(&after));
    assert_eq!(needs(Value::from_json(json!([{"Port": 1, "Note": "b"}]))), Recreation::Never);
    assert_eq!(needs(Value::from_json(json!([{"Port": 2, "Note": "a"}]))), Recreation::Always);
    assert_eq!(needs(Value::Unknown("${A}".into())), Recreation::Always);
    assert_eq!(plugin().recreation("Text", None, Some(&Value::text("a"))), Recreation::Conditionally);
    assert_eq!(aws("Lambda::Permission").worst_recreation("Action"), Recreation::Always);
}

#[test]
fn broken_schemas_are_refused() {
    let fault = |definition: Json| {
        let document = json!({"typeName": "A::B::C", "definitions": {"D": definition},
            "properties": {"Id": {"$ref": "#/definitions/D"}}, "primaryIdentifier": ["/properties/Id"]});
        Schema::parse(&document.to_string()).unwrap_err()
    };
    assert!(fault(json!({"$ref": "#/definitions/D"})).contains("leads only to itself"));
    assert!(fault(json!({"anyOf": [{"$ref": "#/definitions/D"}]})).contains("its own"));
    assert!(fault(json!({"$ref": "#/definitions/E"})).contains("not defined"));
}

#[test]
fn only_unique_names_are_fixed() {
    let fixed = |name, properties| aws(name).fixed_name(&map(properties)).map(|it| masked_map(&it));
    assert_eq!(
        fixed("SQS::Queue", json!({"QueueName": "q", "DelaySeconds": 1})),
        Some(json!({"QueueName": "q"}))
    );
    let service = json!({"ServiceName": "s", "Cluster": "c"});
    assert_eq!(fixed("ECS::Service", service.clone()), Some(service));
    assert_eq!(fixed("S3::Bucket", json!({})), None);
    let shared = json!({"Family": "a", "FunctionName": "a", "LayerName": "a", "Name": "a"});
    for name in ["ECS::TaskDefinition", "Lambda::Version", "Lambda::LayerVersion", "ApiGateway::RestApi"] {
        assert_eq!(fixed(name, shared.clone()), None, "{name}");
    }
}

#[test]
fn attributes_are_checked_and_classified() {
    assert_eq!(aws("RDS::DBInstance").check_attribute("Endpoint.Address"), Ok(()));
    assert_eq!(aws("SNS::Topic").check_attribute("DisplayName"), Ok(()));
    assert_eq!(aws("CloudFormation::Stack").check_attribute("Outputs.Any"), Ok(()));
    assert_eq!(aws("SQS::Queue").check_attribute("Url"), Err(Some("QueueUrl".into())));
    assert!(aws("DynamoDB::Table").is_stable_attribute("Arn"));
    assert!(!aws("DynamoDB::Table").is_stable_attribute("StreamArn"));
    assert!(!aws("CodeCommit::Repository").is_stable_attribute("Arn"));
    assert_eq!(CATALOG.suggest("AWS::S3::Buckt").as_deref(), Some("AWS::S3::Bucket"));
    assert_eq!(aws("Lambda::Permission").scrutiny().resource, Some(ScrutinyKind::LambdaPermission));
}

#[test]
fn secrets_are_known_by_name() {
    let user = aws("IAM::User")
        .conceal_model(map(json!({"LoginProfile": {"Password": "p", "PasswordResetRequired": true}})));
    assert_eq!(
        masked_map(&user),
        json!({"LoginProfile": {"Password": "****", "PasswordResetRequired": true}})
    );
    assert!(aws("IAM::AccessKey").has_secret_attributes());
    assert!(aws("Lambda::Function").secret_paths().is_empty());
}

#[test]
fn ref_is_kept_apart_from_the_physical_id() {
    let stage = aws("ApiGateway::Stage").identify(&map(json!({"RestApiId": "a", "StageName": "s"}))).unwrap();
    assert_eq!((stage.physical_id, stage.reference), (Value::text("a|s"), Some(Value::text("s"))));
    assert!(aws("SQS::Queue").identify(&Map::new()).unwrap_err().contains("QueueUrl"));
}

#[test]
fn stack_tags_yield_to_the_resources_own() {
    let tags = BTreeMap::from([("a".to_owned(), "stack".to_owned()), ("b".to_owned(), "stack".to_owned())]);
    let tagged = |name, properties| masked_map(&aws(name).with_stack_tags(map(properties), &tags));
    assert_eq!(
        tagged("S3::Bucket", json!({"Tags": [{"Key": "a", "Value": "own"}]})),
        json!({"Tags": [{"Key": "a", "Value": "own"}, {"Key": "b", "Value": "stack"}]})
    );
    assert_eq!(tagged("SSM::Parameter", json!({})), json!({"Tags": {"a": "stack", "b": "stack"}}));
    assert_eq!(tagged("S3::BucketPolicy", json!({})), json!({}));
}
