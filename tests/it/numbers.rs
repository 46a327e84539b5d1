//! Numbers keep their digits. Apart from an expansion, the digests and stored text pinned here are those of 0.1.0.
//!
//! `.ci/run` repeats these tests with serde_json's `arbitrary_precision` and `preserve_order` switched on.

use std::fs;
use std::sync::{Arc, Mutex};

use stackledger::{Call, Client, Provider, ProviderError, Request};

use crate::support::cloud::write_executable;
use crate::support::{Json, Space, json};

on_both_databases!(digits_reach_a_plugin_the_ledger_and_every_report, sql_prints_numbers_unchanged);

const WIDE: &str = "123456789012345678901234567890";
/// As it is stored: keys are sorted, and an exponent has a sign.
const DATA: &str = r#"{"Float":1.10,"Huge":1e+999,"Power":1e+3,"Wide":123456789012345678901234567890}"#;

const SCHEMA: &str = r#"{"typeName": "Test::Fake::Meter", "properties": {
    "Id": {"type": "string"}, "Serial": {"type": "integer"}, "Data": {"type": "object"}, "Text": {"type": "string"},
    "Step": {"type": "number", "minimum": 0.50, "enum": [0.50, 123456789012345678901234567890]}},
    "primaryIdentifier": ["/properties/Id"], "readOnlyProperties": ["/properties/Id", "/properties/Serial"]}"#;

const TEMPLATE: &str = "
Transform: AWS::LanguageExtensions
Resources:
  Meter:
    Type: Test::Fake::Meter
    Properties:
      Step: 123456789012345678901234567890
      Data: {Wide: 123456789012345678901234567890, Power: 1E3, Huge: 1e999, Float: 1.10}
      Text: {Fn::ToJsonString: [1.10, 123456789012345678901234567890]}
Outputs:
  Serial: {Value: !GetAtt Meter.Serial}
";

/// Installs a plugin that keeps each request in `requests`, and answers with this `Data`.
fn install_meter(space: &Space, data: &str) {
    let model =
        format!(r#"{{"Id":"m","Serial":{WIDE}1,"Step":{WIDE},"Data":{data},"Text":"[1.10,{WIDE}]"}}"#);
    let script = format!(
        "#!/bin/sh\ncat >> \"$HOME/requests\"\necho '{{\"status\":\"SUCCESS\",\"resourceModel\":{model}}}'\n"
    );
    space.write("providers/meter/schema.json", SCHEMA);
    write_executable(&space.path("providers/meter/handler"), &script);
}

/// What a command prints as JSON, without white space. It is not parsed, as that would round it.
fn printed(space: &Space, line: &str) -> String {
    space.run(&format!("{line} --format json")).exits(0).stdout.split_whitespace().collect()
}

fn digits_reach_a_plugin_the_ledger_and_every_report(space: &Space) {
    install_meter(space, DATA);
    space.write("app.yaml", TEMPLATE);
    assert!(printed(space, "plan app app.yaml").contains(DATA));
    space.run("deploy app app.yaml --yes").exits(0);

    let properties = format!(r#"{{"Data":{DATA},"Step":{WIDE},"Text":"[1.10,{WIDE}]"}}"#);
    assert!(fs::read_to_string(space.path("requests")).unwrap().contains(&properties));
    assert_eq!(space.rows("SELECT properties FROM current_resources"), [&*properties]);
    let payloads = space.rows("SELECT payload FROM events").concat();
    assert!(payloads.contains(&properties) && payloads.contains("32ba10f74d83d33a"), "{payloads}");
    assert!(printed(space, "show app").contains(&properties));
    assert!(printed(space, "outputs app").contains(&format!("{WIDE}1")));
    space.run("verify").exits(0);
    for (cell, code) in [("1e4", 1), ("1E3", 0)] {
        let update = format!("UPDATE property_changes SET new_value = '{cell}' WHERE path = '/Data/Power'");
        space.sql(&update).exits(0);
        // Version 0.1.0 left the template's spelling there.
        space.run("verify").exits(code);
    }
    space.run("plan app app.yaml").exits(0).says("No changes");

    // As most JSON libraries give a float back.
    install_meter(space, &DATA.replace("1.10", "1.1").replace("1e+3", "1000.0"));
    space.run("drift app --exit-code").exits(0);
    install_meter(space, &DATA.replace("7890}", "7891}"));
    space.run("drift app --exit-code --format json").exits(3).says(": 123456789012345678901234567891");

    space.write("app.yaml", TEMPLATE.replace("Float: 1.10", "Float: 1.100000000000000000001"));
    space.run("plan app app.yaml --out saved.json").exits(0);
    space.run("deploy --plan saved.json --yes").exits(0);
    assert!(space.rows("SELECT properties FROM current_resources")[0].contains(":1.100000000000000000001,"));
}

fn sql_prints_numbers_unchanged(space: &Space) {
    space.rehearse(json!({"Resources": {"Q": {"Type": "AWS::SQS::Queue"}}}), "").exits(0);
    let (query, digits) = if space.is_postgres() { (WIDE, WIDE) } else { ("1e-7", "0.0000001") };
    let line = format!("sql 'SELECT {query} AS n'");
    assert_eq!(printed(space, &line), format!(r#"[{{"n":{digits}}}]"#));
    for format in ["text", "csv"] {
        assert_eq!(space.run(&format!("{line} --format {format}")).exits(0).stdout, format!("n\n{digits}\n"));
    }
}

#[test]
fn an_included_snippet_keeps_its_digits_in_the_sandbox() {
    let space = &Space::sqlite();
    space.write("policy.yaml", format!("{{Z: 0.30000000000000004, B: 1.10, A: {WIDE}}}"));
    let template = "
Resources:
  Topic:
    Type: AWS::SNS::Topic
    Properties:
      DataProtectionPolicy: {M: 7, Fn::Transform: {Name: AWS::Include, Parameters: {Location: policy.yaml}}}
";
    space.rehearse(template, "").exits(0);
    let policy = format!(r#"{{"A":{WIDE},"B":1.10,"M":7,"Z":0.30000000000000004}}"#);
    assert!(printed(space, "show app").contains(&policy));
    assert!(
        space
            .rows("SELECT payload FROM events")
            .concat()
            .contains("c63714d3d5690707ca691255b24e1a1012c450540b53ec4ca243f176f5d33a49")
    );
    space.run("drift app --exit-code").exits(0);
}

/// Gives back what it was sent.
#[derive(Clone, Default)]
struct Echo(Arc<Mutex<Json>>);

impl Provider for Echo {
    fn schema(&self) -> String {
        SCHEMA.into()
    }

    fn create(&self, call: &Call) -> Result<Json, ProviderError> {
        let mut model = self.0.lock().unwrap();
        *model = call.properties.clone();
        (model["Id"], model["Serial"]) = ("m".into(), 1.into());
        Ok(model.clone())
    }

    fn read(&self, _: &Call) -> Result<Option<Json>, ProviderError> {
        Ok(Some(self.0.lock().unwrap().clone()))
    }

    fn update(&self, call: &Call) -> Result<Json, ProviderError> {
        self.create(call)
    }

    fn delete(&self, _: &Call) -> Result<(), ProviderError> {
        Ok(())
    }
}

#[test]
fn a_provider_in_rust_gets_each_value_unchanged_and_its_echo_is_no_drift() {
    let (space, echo) = (&Space::sqlite(), Echo::default());
    space.write("app.yaml", TEMPLATE);
    let client = Client::new(&space.ledger, "program").unwrap().provider(echo.clone());
    let outcome = client.deploy(&Request::new("app", space.path("app.yaml")), |_| true).unwrap();
    assert_eq!(outcome.status, "succeeded");
    let data = echo.0.lock().unwrap()["Data"].clone();
    assert_eq!(data, json!({"Float": 1.1, "Huge": "1e+999", "Power": 1000.0, "Wide": WIDE}));

    let attributes = space.rows("SELECT attributes FROM current_resources").concat();
    assert!(!attributes.contains("1.1,") && !attributes.contains(&format!("\"{WIDE}\"")), "{attributes}");

    install_meter(space, &data.to_string());
    space.run("drift app --exit-code").exits(0);
}
