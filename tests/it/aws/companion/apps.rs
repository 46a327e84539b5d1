//! Apps from the real CDK on ministack: each deploys, answers, changes, rolls back and is destroyed.

use super::emulated::EmulatedStack;
use crate::aws::emulator::MINISTACK;
use crate::aws::http::Request;
use crate::support::{Json, cdk, json};

/// The body of the emulator's answer.
fn fetch(line: &str, headers: &str, body: &str) -> String {
    let head = format!("{line} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-length: {}\r\n{headers}", body.len());
    let answer = Request { head, body: body.into() }.forward(MINISTACK.port);
    String::from_utf8_lossy(&answer).split_once("\r\n\r\n").unwrap().1.to_owned()
}

fn text(value: Json) -> String {
    value.as_str().unwrap().to_owned()
}

/// `answers` says whether the app answers with a word. `lookups` ask the services for its outputs' objects.
fn live(kind: &str, answers: impl Fn(&EmulatedStack, &str) -> bool, lookups: &[(&str, &str, &str)]) {
    let mut stack = EmulatedStack::new();
    // What `cdk bootstrap` leaves.
    let account = text(MINISTACK.call("sts get_caller_identity", json!({}))["Account"].take());
    let assets = format!("cdk-hnb659fds-assets-{account}-us-east-1");
    MINISTACK.call("s3 create_bucket", json!({"Bucket": assets}));
    let version = json!({"Name": "/cdk-bootstrap/hnb659fds/version", "Value": "30", "Type": "String", "Overwrite": true});
    MINISTACK.call("ssm put_parameter", version);

    let given = format!("cdk.out/{}.template.json --s3-bucket {assets}", stack.name);
    for word in ["first", "second"] {
        let settings = [("KIND", kind), ("NAME", &stack.name), ("WORD", word)];
        stack.space.env.extend(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));
        cdk::synthesise(&stack.space, "tests/tools/apps/app.js");
        stack.run("deploy", &format!("{given} --yes")).exits(0);
        assert!(stack.has_companion() && answers(&stack, word), "{word}");
    }
    stack.run("plan", &format!("{given} --exit-code")).exits(0);
    stack.run("rollback", "--yes").exits(0);
    assert!(answers(&stack, "first") && !answers(&stack, "second"));

    let lookups: Vec<_> =
        lookups.iter().map(|(call, key, output)| (call, json!({*key: stack.output(output)}))).collect();
    let exist =
        || lookups.iter().map(|(call, id)| MINISTACK.ask(call, id.clone()).is_ok()).collect::<Vec<_>>();
    assert!(!exist().contains(&false));
    // A bucket is emptied by hand, since the CDK's handler for that needs an SDK which the emulator's Node lacks.
    if let bucket @ Json::String(_) = stack.output("Bucket") {
        MINISTACK.call("s3 delete_object", json!({"Bucket": bucket, "Key": "index.html"}));
    }
    stack.run("destroy", "--yes --allow-data-loss").exits(0);
    assert!(!exist().contains(&true) && !stack.has_companion());
    stack.space.run("verify").exits(0);
}

#[test]
fn a_rest_api_with_a_function_and_a_table() {
    let answers = |stack: &EmulatedStack, word: &str| {
        let said = fetch(&format!("GET /_aws/execute-api/{}/prod/{word}", text(stack.output("Api"))), "", "");
        let visit = json!({"TableName": stack.output("Table"), "Key": {"id": {"S": format!("/{word}")}}});
        said == word && MINISTACK.call("dynamodb get_item", visit)["Item"].is_object()
    };
    let lookups =
        [("apigateway get_rest_api", "restApiId", "Api"), ("dynamodb describe_table", "TableName", "Table")];
    live("rest", answers, &lookups);
}

#[test]
fn a_graphql_api() {
    let answers = |stack: &EmulatedStack, word: &str| {
        let line = format!("POST /v1/apis/{}/graphql", text(stack.output("Api")));
        let keys = MINISTACK.call("appsync list_api_keys", json!({"apiId": stack.output("Api")}));
        let headers = format!(
            "x-api-key: {}\r\ncontent-type: application/json",
            text(keys["apiKeys"][0]["id"].clone())
        );
        let said =
            fetch(&line, &headers, &json!({"query": format!("query {{ {word} {{ text }} }}")}).to_string());
        serde_json::from_str::<Json>(&said).unwrap()["data"][word]["text"] == word
    };
    live("graphql", answers, &[("appsync get_graphql_api", "apiId", "Api")]);
}

#[test]
fn a_site_with_a_bucket_deployment() {
    let answers = |stack: &EmulatedStack, word: &str| {
        fetch(&format!("GET /{}/index.html", text(stack.output("Bucket"))), "", "") == word
    };
    let lookups =
        [("s3 head_bucket", "Bucket", "Bucket"), ("cloudfront get_distribution", "Id", "Distribution")];
    live("site", answers, &lookups);
}
