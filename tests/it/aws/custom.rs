//! Custom resources: a real function on ministack, and a scripted handler behind the double.

use std::sync::{Arc, Mutex};

use super::double::{Double, refusal, with_each_kill};
use super::emulator::{MINISTACK, unique};
use super::http::{Request, answer};
use super::life::shown;
use crate::support::{Json, json};

const FUNCTION: &str = "arn:aws:lambda:us-east-1:111122223333:function:handler";
const TOPIC: &str = "arn:aws:sns:us-east-1:111122223333:handler";

fn app(token: &str, mut properties: Json) -> Json {
    properties["ServiceToken"] = json!(token);
    json!({"Resources": {"It": {"Type": "Custom::Thing", "Properties": properties}}})
}

/// S3, and a handler that answers as the properties say: with the id `Id`, and the status `Status`.
#[derive(Default)]
struct Handler {
    requests: Vec<Json>,
    bucket: std::collections::HashMap<String, Vec<u8>>,
}

impl Handler {
    fn behind(double: &Double) -> Arc<Mutex<Self>> {
        let handler = Arc::new(Mutex::new(Self::default()));
        let shared = handler.clone();
        double.interfere(move |request| shared.lock().unwrap().answer(request));
        handler
    }

    fn handle(&mut self, request: Json) {
        let url = url::Url::parse(request["ResponseURL"].as_str().unwrap()).unwrap();
        let properties = &request["ResourceProperties"];
        let status =
            properties["Status"].as_str().filter(|_| request["RequestType"] != "Delete").unwrap_or("SUCCESS");
        let data = json!({"Said": format!("said-{}", properties["Word"].as_str().unwrap_or_default())});
        let response = json!({"Status": status, "Reason": "out of stock", "PhysicalResourceId": properties["Id"],
            "NoEcho": properties["NoEcho"] == "true", "Data": data});
        if status != "SILENT" {
            self.bucket.insert(url.path().to_owned(), response.to_string().into());
        }
        self.requests.push(request);
    }

    fn answer(&mut self, request: &Request) -> Option<Vec<u8>> {
        let action = request.action();
        if action == "Publish" {
            let (_, message) =
                url::form_urlencoded::parse(&request.body).find(|(name, _)| name == "Message")?;
            self.handle(serde_json::from_str(&message).unwrap());
            return Some(answer(200, "<PublishResponse><PublishResult/></PublishResponse>"));
        }
        let (method, path) = action.split('?').next()?.split_once(' ')?;
        match method {
            "HEAD" => {
                return Some(
                    b"HTTP/1.1 301 X\r\nconnection: close\r\nx-amz-bucket-region: eu-west-1\r\n\r\n".into(),
                );
            }
            "POST" if path.contains("missing") => {
                return Some(refusal("ResourceNotFoundException", "no such function"));
            }
            "POST" => self.handle(serde_json::from_slice(&request.body).unwrap()),
            "PUT" => drop(self.bucket.insert(path.into(), request.body.clone())),
            "DELETE" => drop(self.bucket.remove(path)),
            _ => {
                let missing = || answer(404, "<Error><Code>NoSuchKey</Code></Error>");
                return Some(
                    self.bucket
                        .get(path)
                        .map_or_else(missing, |body| answer(200, String::from_utf8_lossy(body))),
                );
            }
        }
        Some(answer(200, ""))
    }

    /// Each request's type, with its physical id.
    fn story(&self) -> Vec<String> {
        let words = |request: &Json| {
            ["RequestType", "PhysicalResourceId"].map(|name| request[name].as_str().unwrap_or("-").to_owned())
        };
        self.requests.iter().map(|request| words(request).join(" ")).collect()
    }
}

#[test]
fn a_real_function_completes_one() {
    let code = r#"
import json, urllib.request
def handler(event, context):
    word = event["ResourceProperties"]["Word"]
    body = {"Status": "SUCCESS", "PhysicalResourceId": "echo", "Data": {"Said": event["RequestType"] + " " + word}}
    put = urllib.request.Request(event["ResponseURL"], json.dumps(body).encode(), {"Content-Type": ""}, method="PUT")
    urllib.request.urlopen(put)
"#;
    let (space, bucket) = (MINISTACK.space(), unique("answers"));
    MINISTACK.call("s3 create_bucket", json!({"Bucket": bucket}));
    let trust = json!({"Version": "2012-10-17", "Statement": [
        {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}}]});
    for (word, said) in [("one", "Create one"), ("two", "Update two")] {
        let app = json!({
            "Resources": {
                "Role": {"Type": "AWS::IAM::Role", "Properties": {"AssumeRolePolicyDocument": trust}},
                "Function": {"Type": "AWS::Lambda::Function", "Properties": {"Runtime": "python3.12", "Timeout": 60,
                    "Handler": "index.handler", "Role": {"Fn::GetAtt": "Role.Arn"}, "Code": {"ZipFile": code}}},
                "It": {"Type": "Custom::Echo", "Properties": {
                    "ServiceToken": {"Fn::GetAtt": "Function.Arn"}, "ServiceTimeout": 120, "Word": word}},
            },
            "Outputs": {"Id": {"Value": {"Ref": "It"}}, "Said": {"Value": {"Fn::GetAtt": "It.Said"}}},
        });
        space.deploy(app, &format!("--s3-bucket {bucket}")).exits(0);
        assert_eq!(space.json("show app")["outputs"], json!({"Id": "echo", "Said": said}));
    }
    space.run("destroy app --yes").exits(0);
    assert_eq!(MINISTACK.call("s3 list_objects_v2", json!({"Bucket": bucket}))["KeyCount"], 0);
}

#[test]
fn a_topic_gets_the_requests_that_cloudformation_would_send() {
    let double = Double::new();
    let handler = Handler::behind(&double);
    double.space.write("app.yaml", json!({"Resources": {"Child": {"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": "child.json"}}}}).to_string());
    for size in [1, 2] {
        double.space.write(
            "child.json",
            app(TOPIC, json!({"Id": "a", "Deep": [{"Size": size, "On": true}]})).to_string(),
        );
        double.space.run("deploy app app.yaml --yes --s3-bucket answers --s3-prefix own").exits(0);
    }
    double.space.run("destroy app --yes").exits(0);
    let handler = handler.lock().unwrap();
    assert_eq!(handler.story(), ["Create -", "Update a", "Delete a"]);
    let update = &handler.requests[1];
    let properties =
        |size: &str| json!({"ServiceToken": TOPIC, "Id": "a", "Deep": [{"Size": size, "On": "true"}]});
    assert_eq!(
        [&update["OldResourceProperties"], &update["ResourceProperties"]],
        [&properties("1"), &properties("2")]
    );
    assert_eq!([&update["LogicalResourceId"], &update["ResourceType"]], ["It", "Custom::Thing"]);
    let stack_id = update["StackId"].as_str().unwrap();
    assert!(stack_id.contains(":stack/app-Child-"), "{stack_id}");
    assert!(handler.requests.iter().all(|request| request["StackId"] == stack_id));
    let url = update["ResponseURL"].as_str().unwrap();
    for part in [
        "/answers/own/custom-resources/",
        "%2Feu-west-1%2Fs3%2F",
        "X-Amz-Expires=7200",
        "SignedHeaders=host&",
    ] {
        assert!(url.contains(part), "{part} in {url}");
    }
    assert!(handler.bucket.is_empty());
}

#[test]
fn a_new_physical_id_is_a_replacement() {
    let double = Double::new();
    let handler = Handler::behind(&double);
    let deploy = |id: &str, status: &str| {
        let mut app = app(FUNCTION, json!({"Id": id}));
        app["Resources"]["User"] = json!({"Type": "AWS::CloudFormation::CustomResource",
            "Properties": {"ServiceToken": FUNCTION, "Id": "user", "Word": {"Ref": "It"}, "Status": status}});
        double.space.deploy(app, "--s3-bucket answers")
    };
    deploy("a", "SUCCESS").exits(0);
    deploy("b", "SUCCESS").exits(0);
    assert_eq!(handler.lock().unwrap().story()[2..], ["Update a", "Update user", "Delete a"]);
    assert_eq!(double.space.changes(2), ["added It replacement", "modified User", "removed It replacement"]);
    assert_eq!(double.space.json("show app")["resources"]["User"]["attributes"]["Said"], "said-b");

    deploy("c", "FAILED").exits(1).says("out of stock");
    assert_eq!(double.space.statuses()[2], "rolled_back");
    assert_eq!(shown(&double.space)["physical_id"], "b");
    let handler = handler.lock().unwrap();
    assert_eq!(handler.story()[5..], ["Update b", "Update user", "Update user", "Delete c"]);
    let undo = &handler.requests[7];
    assert_eq!([&undo["OldResourceProperties"]["Word"], &undo["ResourceProperties"]["Word"]], ["c", "b"]);
}

#[test]
fn a_failed_create_is_deleted_unless_a_later_one_has_its_id() {
    let double = Double::new();
    let handler = Handler::behind(&double);
    let failing = app(FUNCTION, json!({"Id": "a", "Status": "FAILED"}));
    double.space.deploy(&failing, "--s3-bucket answers").exits(1).says("out of stock");
    double.space.deploy(&failing, "--s3-bucket answers --on-failure stop").exits(1);
    double.space.deploy(app(FUNCTION, json!({"Id": "a"})), "--s3-bucket answers").exits(0);
    assert_eq!(handler.lock().unwrap().story(), ["Create -", "Delete a", "Create -", "Create -"]);
    double.space.run("plan app app.yaml --exit-code").exits(0);
}

#[test]
fn no_echo_keeps_the_data_secret() {
    let double = Double::new();
    let handler = Handler::behind(&double);
    let mut app = app(FUNCTION, json!({"Id": "a", "NoEcho": true, "Word": "hush"}));
    app["Outputs"] = json!({"Said": {"Value": {"Fn::GetAtt": "It.Said"}}});
    double.space.deploy(app, "--s3-bucket answers").exits(0);
    assert_eq!(double.space.json("show app")["outputs"]["Said"], "****");
    assert!(!double.space.sql(".dump").stdout.contains("said-hush"));
    assert!(handler.lock().unwrap().bucket.is_empty());
    double.space.run("outputs app Said --reveal").exits(0).says("said-hush");
}

#[test]
fn silence_and_mistakes_say_what_is_wrong() {
    let double = Double::new();
    let handler = Handler::behind(&double);
    let deploy = |token: &str, properties| double.space.deploy(app(token, properties), "--s3-bucket answers");
    double.space.deploy(app(FUNCTION, json!({})), "").exits(2).says("--s3-bucket");
    deploy("handler", json!({})).exits(2).says("the ARN of a Lambda function or an SNS topic");
    deploy(FUNCTION, json!({"ServiceTimeout": 3601})).exits(2).says("from 1 to 3600 seconds");
    assert!(handler.lock().unwrap().requests.is_empty());
    deploy(&format!("{FUNCTION}-missing"), json!({})).exits(1).says("lambda:InvokeFunction");
    deploy(FUNCTION, json!({})).exits(1).says("no PhysicalResourceId");
    deploy(FUNCTION, json!({"Status": "SILENT", "ServiceTimeout": 1})).exits(1).says("ServiceTimeout of 1 s");
    assert_eq!(double.space.statuses(), ["rolled_back"; 3]);
}

#[test]
fn no_kill_makes_a_request_go_twice() {
    let handler = Mutex::new(Arc::default());
    let set_up = |double: &Double| {
        *handler.lock().unwrap() = Handler::behind(double);
        double.space.write("app.yaml", app(FUNCTION, json!({"Id": "a", "ServiceTimeout": 2})).to_string());
    };
    with_each_kill(set_up, "deploy app app.yaml --yes --s3-bucket answers", |double, ran| {
        let story = handler.lock().unwrap().lock().unwrap().story();
        if story.is_empty() {
            // The kill came between the mark in S3 and the request, which no recovery can know.
            ran.exits(1).says("may have had its request");
            assert!(double.world().calls.iter().any(|(action, _)| action.starts_with("PUT")));
        } else {
            ran.exits(0);
            assert_eq!(story, ["Create -"]);
            assert_eq!(shown(&double.space)["physical_id"], "a");
        }
    });
}
