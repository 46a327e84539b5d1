//! The command line's contract: JSON shapes, exit codes, and streams that misbehave.

use crate::support::{Json, Space, finish, json};

on_both_databases!(the_event_stream_and_json_follow_the_contract);

const QUEUE: &str = "Parameters: {Env: {Type: String, Default: dev}}
Resources: {Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: jobs, DelaySeconds: '5'}}}
Outputs: {Env: {Value: !Ref Env}}";

/// The contract lets objects gain fields.
#[track_caller]
fn assert_has(found: &Json, wanted: Json) {
    for (key, value) in wanted.as_object().unwrap() {
        assert_eq!(found.get(key), Some(value), "{key} in {found}");
    }
}

fn the_event_stream_and_json_follow_the_contract(space: &Space) {
    let ran = space.rehearse(QUEUE, "--format json -m first").exits(0);
    let stream: Vec<Json> = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let events = space.json("history app --events");
    assert_eq!(stream.len(), events.as_array().unwrap().len());
    for (at, event) in stream.iter().enumerate() {
        assert_has(event, json!({"stack": "app", "seq": at + 1, "kind": events[at]["kind"]}));
        chrono::DateTime::parse_from_rfc3339(event["recorded_at"].as_str().unwrap()).unwrap();
    }
    let (kind, url) = ("AWS::SQS::Queue", "https://sqs.us-east-1.amazonaws.com/123456789012/jobs");
    assert_has(&stream[0], json!({"logical_id": null, "physical_id": null, "resource_type": null}));
    assert_has(
        stream.iter().find(|event| event["kind"] == "added").unwrap(),
        json!({"deployment": 1, "logical_id": "Queue", "physical_id": url, "resource_type": kind}),
    );

    let (shown, env) = (space.json("show app"), json!({"Env": "dev"}));
    assert_has(&shown, json!({"stack": "app", "status": "succeeded", "deployment": 1, "target": "sandbox"}));
    assert_has(&shown, json!({"parameters": env, "outputs": env}));
    let queue = &shown["resources"]["Queue"];
    assert_has(
        queue,
        json!({"type": kind, "physical_id": url, "properties": {"QueueName": "jobs", "DelaySeconds": 5}}),
    );
    assert_eq!(queue["attributes"]["Arn"], "arn:aws:sqs:us-east-1:123456789012:jobs");
    assert_has(
        &space.json("history app")[0],
        json!({"number": 1, "operation": "deploy", "status": "succeeded", "actor": "tester", "message": "first"}),
    );
    assert_has(&space.json("list")[0], json!({"stack": "app", "target": "sandbox", "resources": 1}));
    assert_eq!(space.json("outputs app"), env);
    assert_eq!(space.rehearse(QUEUE, "--format json").exits(0).stdout, "");
}

#[test]
fn exit_codes_say_what_happened() {
    let space = Space::sqlite();
    space.rehearse(QUEUE, "").exits(0);
    let cases = [
        ("plan app app.yaml --exit-code", 0),
        ("plan app app.yaml -p Env=prod", 0),
        ("deploy twin app.yaml --yes --target sandbox", 1),
        ("deploy app", 2),
        ("deploy app missing.yaml --yes", 2),
        ("deploy no/slash app.yaml --yes", 2),
        ("show ap", 2),
        ("plan app app.yaml -p Env=prod --exit-code", 3),
    ];
    for (line, code) in cases {
        space.run(line).exits(code);
    }
}

#[test]
fn without_a_terminal_nothing_changes_unless_yes_is_given() {
    let space = Space::sqlite();
    space.write("app.yaml", QUEUE);
    space.run("deploy app app.yaml --target sandbox").exits(2).says("Queue").says("pass --yes");
    space.run("show app").exits(2);
    space.rehearse(QUEUE, "").exits(0);
    space.run("deploy app app.yaml").exits(0).says("Nothing to do");
    space.run("destroy app").exits(2).says("pass --yes");
    assert_eq!(space.statuses(), ["succeeded"]);
}

#[test]
fn a_closed_pipe_stops_no_deployment_and_causes_no_panic() {
    let space = Space::sqlite();
    space.write("app.yaml", QUEUE);
    let lines =
        ["deploy app app.yaml --yes --target sandbox --format json -v", "show app", "history app", "types"];
    for line in lines {
        let (_, closed) = std::io::pipe().unwrap();
        finish(space.command(line).stdout(closed.try_clone().unwrap()).stderr(closed)).exits(0);
    }
    assert_eq!(space.statuses(), ["succeeded"]);
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let mut space = Space::sqlite();
    // Otherwise escape sequences are stripped along with the colours, and the test would prove nothing.
    space.env.insert("CLICOLOR_FORCE".into(), "1".into());
    let text = "a\x1b[2Jb\x07\u{9b}\u{202e}";
    let template = format!("{QUEUE}\nDescription: \"\u{202e}\"");
    let mut printed =
        vec![space.rehearse(template, &format!("-p Env={text} -m {text} --actor {text}")).exits(0)];
    let readers = ["show app", "show app --format json", "show app --template", "history app", "outputs app"];
    printed.extend(readers.map(|line| space.run(line).exits(0)));
    printed.push(space.rehearse(json!({"Resources": {text: {"Type": text}}}), "").exits(2));
    printed.push(space.run(&format!("types {text}")).exits(2));
    for ran in printed {
        let all = ran.stdout + &ran.stderr;
        assert!(!all.contains("\x1b[2J") && !all.contains(['\x07', '\u{9b}', '\u{202e}']), "{all:?}");
    }
    assert_eq!(space.json("show app")["outputs"]["Env"], text);
}

#[test]
fn types_are_listed_searched_and_described() {
    let space = Space::sqlite();
    assert!(space.json("types").as_array().unwrap().contains(&json!("Test::Fake::Thing")));
    space.run("types sqs").exits(0).says("AWS::SQS::Queue\n");
    let described = space.run("types aws::sqs::queue").exits(0).says("Ref gives: QueueUrl").stdout;
    assert!(described.lines().any(|line| line.starts_with("QueueName") && line.ends_with("replace")));
    space.run("types AWS::SQS::Queu").exits(2).says("did you mean AWS::SQS::Queue?");
}

#[test]
fn a_mistyped_flag_never_suggests_consent_to_a_loss() {
    let space = Space::sqlite();
    for line in [
        "rollback app --al",
        "destroy app --allow",
        "deploy app t --allow-data-los",
        "--allow-data-los destroy",
    ] {
        let ran = space.run(line).exits(2).says("unexpected argument");
        assert!(!ran.stderr.contains("--allow-data-loss"), "{}", ran.stderr);
    }
    space.run("deploy app t --refrsh").exits(2).says("--refresh");
}
