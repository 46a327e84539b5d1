//! Nothing is done beyond what was approved: consent by address, resume, undo, moves and protection.

use rustix::process::Signal;

use crate::recovery::{deploy_until, kill};
use crate::support::cloud::things;
use crate::support::{Json, Space, json};

on_both_databases!(
    an_undo_keeps_the_data_of_an_earlier_process,
    resume_does_not_replace_what_was_approved_for_an_update,
    deleting_what_was_moved_here_needs_consent_until_a_template_lists_it,
);

/// From now on the fake cloud's things hold data.
pub fn make_things_hold_data(space: &Space) {
    let schema = include_str!("../plugins/thing/schema.json");
    space.write(
        "providers/thing/schema.json",
        schema.replace(r#""holdsData": false"#, r#""holdsData": true"#),
    );
}

fn of_types(resources: &[(&str, &str)]) -> Json {
    json!({"Resources": resources.iter().map(|(id, kind)| (*id, json!({"Type": kind}))).collect::<Json>()})
}

const QUEUE: &str = "AWS::SQS::Queue";
const TOPIC: &str = "AWS::SNS::Topic";

fn tracked(space: &Space) -> Vec<String> {
    space.rows("SELECT stack || '/' || logical_id FROM current_resources ORDER BY 1")
}

#[test]
fn consent_for_one_address_reaches_no_other() {
    let space = &Space::sqlite();
    space.rehearse(of_types(&[("A", QUEUE), ("B", QUEUE), ("T", TOPIC)]), "").exits(0);
    let bare = of_types(&[("T", TOPIC)]);
    space.rehearse(&bare, "").exits(2).says("pass --allow-data-loss=A --allow-data-loss=B");
    space.rehearse(&bare, "--allow-data-loss=A").exits(2).says("hold data (B)");
    space.rehearse(&bare, "--allow-data-loss=").exits(2).says("name a resource");
    space.run("destroy app --yes --allow-data-loss=B").exits(2).says("hold data (A)");
    let refused = space.rehearse(&bare, "--format json").exits(2);
    let error: Json = serde_json::from_str(refused.stderr.lines().last().unwrap()).unwrap();
    assert_eq!(error["error"]["code"], "data_loss");
    assert_eq!(tracked(space), ["app/A", "app/B", "app/T"]);

    space.rehearse(&bare, "--allow-data-loss=A --allow-data-loss=app/B").exits(0);
    assert_eq!(tracked(space), ["app/T"]);
    assert_eq!(space.json("history app")[1]["overrides"], "--allow-data-loss=A --allow-data-loss=app/B");
}

#[test]
fn in_a_project_consent_must_tell_the_stacks_apart() {
    let space = &Space::sqlite();
    space.write("stackledger.yaml", "name: shop\nstacks: {one: {template: t.json}, two: {template: t.json}}");
    space.write("t.json", of_types(&[("Q", QUEUE), ("T", TOPIC)]).to_string());
    space.run("deploy --all --target sandbox --yes").exits(0);
    space.write("t.json", of_types(&[("T", TOPIC)]).to_string());
    space.run("deploy --all --yes --allow-data-loss=Q").exits(2).says("could mean one/Q or two/Q");
    space.run("deploy --all --yes --allow-data-loss=one/Q").exits(2).says("pass --allow-data-loss=two/Q");
    assert_eq!(tracked(space).len(), 4);
    space.run("deploy --all --yes --allow-data-loss=one/Q --allow-data-loss=two/Q").exits(0);
    assert_eq!(tracked(space), ["one/T", "two/T"]);
}

#[test]
fn an_undo_deletes_what_its_own_run_made() {
    let space = &Space::sqlite();
    make_things_hold_data(space);
    space.script("CREATE-Last", "fail");
    space.deploy(things(&["Db", "Last Uses=Db"]), "").exits(1).says("was rolled back");
    assert_eq!(space.effects(), ["CREATE Db", "DELETE Db"]);
}

fn an_undo_keeps_the_data_of_an_earlier_process(space: &Space) {
    make_things_hold_data(space);
    let template = things(&["Db", "Open Uses=Db", "Fresh Uses=Open", "Last Uses=Fresh"]);
    kill(deploy_until(space, &template, "CREATE Open"));
    space.script("CREATE-Last", "fail");
    space.run("resume app --yes").exits(1).says("stackledger resume app --allow-data-loss=Open");
    assert_eq!(
        (space.labels(), space.statuses()),
        (vec!["Db".into(), "Open".into()], vec!["interrupted".into()])
    );

    // A command that is refused leaves the deployment open.
    space.deploy(things(&["Other"]), "").exits(2).says("hold data (Db, Open)");
    space.run("resume app --yes --allow-data-loss=Open").exits(2).says("hold data (Db)");
    assert_eq!(space.labels(), ["Db", "Open"]);
    space
        .run("resume app --yes --allow-data-loss=Open --allow-data-loss=Db")
        .exits(1)
        .says("was rolled back");
    assert!(space.labels().is_empty());
    assert_eq!(space.json("history app")[0]["overrides"], "--allow-data-loss=Db --allow-data-loss=Open");
    space.run("verify").exits(0);
}

#[test]
fn resume_keeps_the_consent_that_the_deployment_had() {
    let space = &Space::sqlite();
    make_things_hold_data(space);
    space.deploy(things(&["Db Zone=a", "App Uses=Db"]), "").exits(0);
    space.script("UPDATE-App", "hold");
    space.write("next.json", things(&["Db Zone=b", "App Uses=Db"]).to_string());
    let running = space.start("deploy app next.json --yes --allow-data-loss=Db");
    space.wait_for_effect("UPDATE App");
    kill(running);
    space.run("resume app --yes").exits(0);
    assert_eq!(space.effects()[2..], ["CREATE Db", "UPDATE App", "DELETE Db"]);
}

fn resume_does_not_replace_what_was_approved_for_an_update(space: &Space) {
    let set_secret = |text: &str| {
        let properties = json!({"Name": "settings", "SecretString": text});
        let template =
            json!({"Resources": {"S": {"Type": "AWS::SecretsManager::Secret", "Properties": properties}}});
        space.write("secret.json", template.to_string());
        space.run("deploy secret secret.json --target sandbox --yes").exits(0);
    };
    let app = |label: &str| {
        json!({"Resources": {
            "First": {"Type": TOPIC, "Properties": {"DisplayName": label}},
            "Named": {"Type": TOPIC, "DependsOn": "First", "Properties": {
                "DisplayName": label, "TopicName": "{{resolve:secretsmanager:settings}}"}},
        }})
    };
    set_secret("one");
    space.rehearse(app("old"), "").exits(0);

    // With the open call settled, and with it still open.
    for signal in [Signal::TERM, Signal::KILL] {
        set_secret("one");
        space.write("app.yaml", app(&format!("{signal:?}")).to_string());
        let intents = || space.rows("SELECT count(*) FROM events WHERE stack = 'app' AND kind = 'intent'");
        let before = intents();
        let mut slow = space.command("deploy app app.yaml --yes");
        let running = space.spawn(slow.env("STACKLEDGER_SANDBOX_LATENCY_MS", "5000"));
        crate::support::wait_until("the first call", || intents() != before);
        running.signal(signal);
        running.wait();
        set_secret("two");
        space.run("resume app --yes --allow-data-loss").exits(2).says("it would replace Named");
        assert_eq!(space.statuses().last().unwrap(), "interrupted");
    }
    assert_eq!(
        space.rows("SELECT count(*) FROM audit_changes WHERE stack = 'app' AND kind <> 'modified'"),
        ["2"]
    );
}

fn deleting_what_was_moved_here_needs_consent_until_a_template_lists_it(space: &Space) {
    space.write("a.json", of_types(&[("T", TOPIC), ("U", TOPIC), ("K", TOPIC)]).to_string());
    space.run("deploy a a.json --target sandbox --yes").exits(0);
    let stale = of_types(&[("Z", TOPIC)]);
    space.rehearse(&stale, "").exits(0);
    space.run("move a/T app/T a/U app/U --yes").exits(0);
    space.rehearse(&stale, "").exits(2).says("has never listed (T, U)");

    // A deployment that passes them over has not listed them.
    space.rehearse(&stale, "--exclude T --exclude U").exits(0);
    space.rehearse(&stale, "").exits(2).says("has never listed (T, U)");
    space.rehearse(of_types(&[("Z", TOPIC), ("T", TOPIC)]), "--exclude U").exits(0);
    space.rehearse(&stale, "").exits(2).says("has never listed (U)");
    assert_eq!(tracked(space), ["a/K", "app/T", "app/U", "app/Z"]);
    space.rehearse(&stale, "--allow-data-loss=U").exits(0);
    assert_eq!(tracked(space), ["a/K", "app/Z"]);
}

#[test]
fn a_cdk_stacks_termination_protection_becomes_protect() {
    let space = &Space::sqlite();
    space.write("cdk.out/Data.template.json", of_types(&[("Q", QUEUE)]).to_string());
    let synthesize = |protected: bool| {
        let properties = json!({"templateFile": "Data.template.json", "terminationProtection": protected});
        let stack = json!({"type": "aws:cloudformation:stack", "properties": properties});
        space.write(
            "cdk.out/manifest.json",
            json!({"version": "36.0.0", "artifacts": {"Data": stack}}).to_string(),
        );
    };
    synthesize(false);
    space.run("deploy --all cdk.out --target sandbox --yes").exits(0);
    assert_eq!(space.json("show Data")["protected"], false);
    synthesize(true);
    space.run("plan --all cdk.out --exit-code").exits(3).says("will be protected");
    space.run("deploy --all cdk.out --yes").exits(0);
    space.run("plan --all cdk.out --exit-code").exits(0);

    // Only `protect --off` lifts it.
    synthesize(false);
    space.run("deploy --all cdk.out --yes").exits(0);
    space.run("destroy --all cdk.out --yes").exits(2).says("stackledger protect Data --off");
    space.run("protect Data --off").exits(0);
    space.run("destroy --all cdk.out --yes").exits(0);
}

#[test]
fn a_drift_check_leaves_a_saved_plan_good_and_accepting_drift_does_not() {
    let space = &Space::sqlite();
    let file = |content: &str| json!({"Resources": {"F": {"Type": "Local::FS::File", "Properties": {"Path": "f.txt", "Content": content}}}});
    space.deploy(file("one"), "").exits(0);
    for (content, check, exit) in [("two", "drift app", 0), ("three", "drift app --accept --yes", 4)] {
        space.write("app.yaml", file(content).to_string());
        space.run("plan app app.yaml --out app.plan").exits(0);
        space.write("f.txt", "edited");
        space.run(check).exits(0);
        space.run("deploy --plan app.plan --yes").exits(exit);
    }
}

#[test]
fn a_plans_digest_tells_secrets_apart_for_those_who_have_the_key() {
    let mut space = Space::sqlite();
    let secret = |value: Json| {
        json!({
            "Parameters": {"Word": {"Type": "String", "NoEcho": true}},
            "Resources": {"S": {"Type": "AWS::SecretsManager::Secret", "Properties": {"SecretString": value}}},
        })
    };
    let digest = |space: &Space, value: Json, word: &str| {
        space.write("app.yaml", secret(value).to_string());
        space.json(&format!("plan app app.yaml --target sandbox -p Word={word}"))["digest"].take()
    };
    space.rehearse(of_types(&[("T", TOPIC)]), "").exits(0);
    let word = || json!({"Ref": "Word"});
    assert_eq!(digest(&space, word(), "first"), Json::Null);
    space.run("plan app app.yaml --target sandbox -p Word=first --out app.plan").exits(0);
    let saved = digest(&space, word(), "first");
    assert_eq!(saved, digest(&space, word(), "first"));
    assert!(saved.is_string() && saved != digest(&space, word(), "other"));
    assert_ne!(digest(&space, json!("literal-a"), "first"), digest(&space, json!("literal-b"), "first"));

    // A newer key does not outdate a saved plan.
    space.run("key rotate").exits(0);
    assert_ne!(digest(&space, word(), "first"), saved);
    space.run("deploy --plan app.plan --yes").exits(0);
    assert_eq!(
        space.rows("SELECT plan_digest FROM audit_deployments WHERE number = 2"),
        [saved.as_str().unwrap()]
    );

    let keyed = digest(&space, word(), "next");
    space.env.insert("STACKLEDGER_KEY".into(), crate::support::TEST_KEY.into());
    assert_ne!(digest(&space, word(), "next"), keyed);
}

#[test]
fn warnings_reach_the_plans_json_and_the_event_that_ends_a_deployment() {
    let space = &Space::sqlite();
    space.write("f.txt", "found");
    let file =
        json!({"Type": "Local::FS::File", "Properties": {"Path": "f.txt", "Content": "x", "Colour": "red"}});
    space.write("app.yaml", json!({"Resources": {"F": file}}).to_string());
    let warnings = space.json("plan app app.yaml --allow-unknown-properties")["warnings"].take();
    assert_eq!(warnings[0]["code"], "template");
    assert!(warnings[0]["message"].as_str().unwrap().contains("Colour"), "{warnings}");

    let events = space.rehearse(of_types(&[("T", TOPIC)]), "--format json").exits(0).stdout;
    let end: Json = serde_json::from_str(events.lines().last().unwrap()).unwrap();
    assert_eq!((&end["status"], &end["warnings"]), (&json!("succeeded"), &json!([])));
    assert_eq!(space.json("history app --events").as_array().unwrap().last(), Some(&end));
}

#[test]
fn what_a_failed_create_left_may_hold_data_once_its_run_is_over() {
    let space = &Space::sqlite();
    make_things_hold_data(space);
    space.script("CREATE-Db", "half half");
    space.deploy(things(&["Db"]), "").exits(1).says("was rolled back");
    space.deploy(things(&["Db"]), "--on-failure stop").exits(1);
    space.deploy(things(&["Db"]), "").exits(2).says("hold data (Db)");
    assert_eq!(space.effects(), ["CREATE Db", "DELETE Db", "CREATE Db"]);
    space.deploy(things(&["Db"]), "--allow-data-loss=Db").exits(0);
}

fn with_file(mut template: Json, properties: Json) -> Json {
    template["Resources"]["F"] = json!({"Type": "Local::FS::File", "Properties": properties});
    template
}

#[test]
fn a_file_that_is_written_after_the_plan_is_kept() {
    let space = &Space::sqlite();
    let content = || std::fs::read_to_string(space.path("f")).unwrap();
    space.deploy(with_file(things(&["A"]), json!({"Path": "f", "Content": "seed"})), "").exits(0);
    let running = deploy_until(space, &things(&["A", "B"]), "CREATE B");
    space.write("f", "orders");
    space.release();
    running.wait().exits(1).says("it holds data now");
    assert_eq!(content(), "orders");
    space.run("deploy app held.json --yes").exits(2).says("hold data (F)");
}

#[test]
fn a_resumed_clean_up_is_guarded_too() {
    let space = &Space::sqlite();
    let first = with_file(things(&["A", "B DependsOn=F"]), json!({"Path": "f", "Content": "seed"}));
    space.deploy(first, "").exits(0);
    kill(deploy_until(space, &things(&["A"]), "DELETE B"));
    space.write("f", "orders");
    space.run("resume app --yes").exits(2).says("hold data (F)");

    space.run("resume app --yes --allow-data-loss=F").exits(0).says("Deployment 2");
    assert!(!space.path("f").exists());
}

#[test]
fn undoing_the_drop_of_a_files_content_writes_nothing() {
    let space = &Space::sqlite();
    let first = with_file(things(&["A"]), json!({"Path": "f", "Content": "seed", "Mode": "0644"}));
    space.deploy(&first, "").exits(0);
    space.write("f", "orders");
    space.script("CREATE-Last", "fail");
    let next = with_file(things(&["A", "Last DependsOn=F"]), json!({"Path": "f", "Mode": "0600"}));
    space.deploy(next, "").exits(1).says("was rolled back");
    assert_eq!(std::fs::read_to_string(space.path("f")).unwrap(), "orders");
    assert_eq!(space.json("drift app")["drifted"][0]["differences"].as_array().unwrap().len(), 1);
    space.deploy(first, "").exits(0).says("Nothing to do");
}

#[test]
fn another_type_at_a_moved_objects_address_does_not_list_it() {
    let space = &Space::sqlite();
    space.write("a.json", of_types(&[("T", TOPIC)]).to_string());
    space.run("deploy a a.json --target sandbox --yes").exits(0);
    space.run("move a/T app/T --create-stack --yes").exits(0);
    space.rehearse(of_types(&[("T", QUEUE)]), "").exits(2).says("has never listed (T)");
}

#[test]
fn the_advised_consent_works_where_a_nested_stack_has_its_parents_name() {
    let space = &Space::sqlite();
    space.write("child.json", of_types(&[("Q", QUEUE)]).to_string());
    let mut parent = of_types(&[("Q", QUEUE), ("app", "AWS::CloudFormation::Stack")]);
    parent["Resources"]["app"]["Properties"] = json!({"TemplateURL": "child.json"});
    space.rehearse(parent, "").exits(0);
    let bare = of_types(&[("T", TOPIC)]);
    space.rehearse(&bare, "--allow-data-loss=app/Q").exits(2).says("hold data (Q)");
    space.rehearse(&bare, "--allow-data-loss=Q --allow-data-loss=app/Q").exits(0);
}
