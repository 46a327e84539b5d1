//! A stack's status, a deployment's outcome in the feed, and what the reports say of drift.

use crate::evidence::columns;
use crate::recovery::{chain, deploy_until, kill};
use crate::support::Space;
use crate::support::cloud::things;

on_both_databases!(only_a_deployment_ends_a_failure, accepted_drift_is_an_exception);

fn edit_by_hand(space: &Space, from: &str, to: &str) {
    let [from, to] = [from, to].map(|value| format!(r#""Value":"{value}""#));
    space.write("cloud/cloud.json", space.cloud().to_string().replace(&from, &to));
}

fn only_a_deployment_ends_a_failure(space: &Space) {
    let statuses = || {
        let shown = space.json("show app")["status"].as_str().unwrap().to_owned();
        [columns(space, "list", &["status"]).concat(), shown]
    };
    space.deploy(things(&["A Value=one", "B"]), "").exits(0);
    space.script("CREATE-C", "fail");
    space.deploy(things(&["A Value=one", "B", "C"]), "--on-failure stop").exits(1);
    edit_by_hand(space, "one", "edited");
    for command in ["drift app", "drift app --accept --yes", "discard app B --yes"] {
        space.run(command).exits(0);
        assert_eq!(statuses(), ["failed"; 2], "{command}");
        space.run("resume app --yes").says("deployment 2 of app has ended as failed");
    }
    assert_eq!(space.json("show app --at 1")["status"], "succeeded");
    assert_eq!(space.json("show app --at 3")["status"], "failed");
    space.deploy(things(&["A Value=one"]), "").exits(0);
    assert_eq!(statuses(), ["succeeded"; 2]);

    space.run("destroy app --yes").exits(0);
    assert_eq!(columns(space, "list", &["stack"]), [""; 0]);
}

fn accepted_drift_is_an_exception(space: &Space) {
    space.deploy(things(&["A Value=one", "B"]), "").exits(0);
    edit_by_hand(space, "one", "edited");
    let mut cloud = space.cloud();
    cloud["things"].as_object_mut().unwrap().retain(|_, thing| thing["Label"] != "B");
    space.write("cloud/cloud.json", cloud.to_string());
    space.run("drift app").exits(0);
    let exceptions = || columns(space, "report exceptions", &["kind", "detail", "actor"]);
    assert_eq!(exceptions(), [""; 0]);
    space.run("drift app --accept --yes --actor mallory").exits(0);
    let mut found = exceptions();
    found.sort();
    assert_eq!(found, ["accept_drift A mallory", "accept_drift B (vanished) mallory"]);

    space.write("queue.yaml", "Resources: {Q: {Type: AWS::SQS::Queue}}");
    space.run("deploy trial queue.yaml --target sandbox --yes").exits(0);
    space
        .run("report deployments --format csv")
        .exits(0)
        .says("Left out: 1 sandbox stack")
        .says("2 drift checks");
    space.run("report --format html --stack t*").exits(0).says("1 stack, which --stack does not match");
    assert_eq!(space.run("report changes --target all").exits(0).stderr, "");
}

#[test]
fn the_feed_says_how_a_deployment_ended() {
    let space = &Space::sqlite();
    space.script("CREATE-A", "fail");
    space.deploy(things(&["A"]), "").exits(1);
    let feed = columns(space, "history app --events", &["kind", "status"]);
    assert_eq!(feed.last().unwrap(), "deployment_finished rolled_back");
    space.run("history app --events").exits(0).says("rolled_back");
}

#[test]
fn a_killed_deployment_is_interrupted_at_any_later_time() {
    let space = &Space::sqlite();
    kill(deploy_until(space, &chain(), "CREATE B"));
    assert_eq!(space.json("show app --at 0s")["status"], "interrupted");
}
