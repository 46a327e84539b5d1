//! Ordering, replacement, retention, polling and retries, as a provider sees them.

use crate::support::cloud::things;
use crate::support::{Space, json};

on_both_databases!(
    replacements_are_created_before_the_old_objects_go,
    a_second_deploy_appends_nothing,
    policies_retain_objects,
    renames_make_no_call,
    a_step_waits_only_for_its_own_dependencies,
    polling_and_retries_keep_their_token,
);

fn replacements_are_created_before_the_old_objects_go(space: &Space) {
    space.deploy(things(&["Net Zone=a", "Db Zone=a Uses=Net", "App Uses=Db", "Old Uses=App"]), "").exits(0);
    space.deploy(things(&["Net Zone=b", "Db Zone=b Uses=Net", "App Uses=Db"]), "").exits(0);
    let effects = space.effects();
    assert_eq!(
        effects[..7],
        ["CREATE Net", "CREATE Db", "CREATE App", "CREATE Old", "CREATE Net", "CREATE Db", "UPDATE App"]
    );
    let deletes: Vec<_> = effects[7..].iter().filter(|effect| *effect != "DELETE Old").collect();
    assert_eq!(deletes, ["DELETE Db", "DELETE Net"]);
    assert_eq!(space.labels(), ["App", "Db", "Net"]);
    space.assert_ledger_matches_cloud();

    space.run("destroy app --yes").exits(0);
    assert_eq!(space.effects()[10..], ["DELETE App", "DELETE Db", "DELETE Net"]);
    assert_eq!(space.json("show app")["resources"], json!({}));
}

fn a_second_deploy_appends_nothing(space: &Space) {
    space.deploy(things(&["A Colours=red,blue Size=2", "B Uses=A"]), "").exits(0);
    let log = space.rows("SELECT hash FROM events ORDER BY seq");
    space.deploy(things(&["B Uses=A", "A Size=02 Colours=blue,red"]), "").exits(0).says("Nothing to do");
    space.run("plan app app.yaml --exit-code").exits(0);
    assert_eq!(space.rows("SELECT hash FROM events ORDER BY seq"), log);
}

fn policies_retain_objects(space: &Space) {
    space.deploy(things(&["Kept", "Swapped Zone=a"]), "").exits(0);
    space.deploy(things(&["Kept DeletionPolicy=Retain", "Swapped Zone=a"]), "").exits(0);
    assert_eq!(space.changes(2), ["modified Kept record_only"]);
    space.deploy(things(&["Swapped Zone=b UpdateReplacePolicy=Retain"]), "").exits(0);
    let mut changes = space.changes(3);
    changes.sort();
    assert_eq!(
        changes,
        ["added Swapped replacement", "discarded Kept retained", "discarded Swapped retained"]
    );
    assert_eq!(space.labels(), ["Kept", "Swapped", "Swapped"]);
}

fn renames_make_no_call(space: &Space) {
    space.deploy(things(&["A", "B", "User Uses=A,B"]), "").exits(0);
    let before = space.json("show app")["resources"].take();
    let swapped = things(&["B Label=A", "A Label=B", "User Uses=B,A"]);
    space.deploy(swapped, "--move A=B --move B=A").exits(0);
    assert_eq!(space.changes(2), ["moved B", "moved A"]);
    assert_eq!(space.json("show app")["resources"]["B"]["physical_id"], before["A"]["physical_id"]);
    for _ in 0..2 {
        space.deploy(things(&["C Label=A", "A Label=B", "User Uses=C,A"]), "--move B=C").exits(0);
    }
    assert_eq!((space.statuses().len(), space.effects().len()), (3, 3));
    space.run("deploy app app.yaml --yes --move Nobody=Else").exits(2).says("no resource Nobody");
    space.run("deploy app app.yaml --yes --move C=A").exits(2).says("already has a resource A");
}

fn a_step_waits_only_for_its_own_dependencies(space: &Space) {
    space.script("CREATE-Slow", "hold");
    space.write(
        "app.yaml",
        things(&["Slow", "AfterSlow Uses=Slow", "A", "B Uses=A", "C DependsOn=B"]).to_string(),
    );
    let running = space.start("deploy app app.yaml --yes");
    space.wait_for_effect("CREATE Slow");
    space.wait_for_effect("CREATE C");
    assert_eq!(space.labels(), ["A", "B", "C", "Slow"]);
    // The effect exists and its answer has not come: only the intent can be in the ledger.
    assert_eq!(space.rows("SELECT kind FROM events WHERE logical_id = 'Slow'"), ["intent"]);
    space.release();
    running.wait().exits(0);
    space.assert_ledger_matches_cloud();
}

fn polling_and_retries_keep_their_token(space: &Space) {
    space.script("CREATE-A", "throttle pending throttle pending vanish");
    space.deploy(things(&["A Size=3"]), "").exits(0);
    let cloud = space.cloud();
    let requests = cloud["requests"].as_array().unwrap();
    assert!(requests.iter().all(|request| request["bearerToken"] == requests[0]["bearerToken"]));
    let polls: Vec<_> = requests.iter().map(|request| request["callbackContext"]["polls"].as_i64()).collect();
    assert_eq!(polls, [None, None, Some(1), Some(1), Some(2), Some(2)]);
    assert_eq!(requests[0]["requestData"]["resourceProperties"], json!({"Label": "A", "Size": 3}));
    assert_eq!(space.effects(), ["CREATE A"]);
    assert!(
        !space.rows("SELECT payload FROM events").concat().contains("polls"),
        "callback contexts are sealed"
    );
}

#[test]
fn an_update_that_the_provider_cannot_make_becomes_the_replacement_that_the_plan_allowed() {
    let space = Space::sqlite();
    space.deploy(things(&["Disk Size=2", "User Uses=Disk"]), "").exits(0);
    space.deploy(things(&["Disk Size=3", "User Uses=Disk"]), "").exits(0);
    assert_eq!(space.changes(2), ["modified Disk"]);
    space.deploy(things(&["Disk Size=1", "User Uses=Disk"]), "").exits(0);
    assert_eq!(space.changes(3), ["added Disk replacement", "modified User", "removed Disk replacement"]);
    space.assert_ledger_matches_cloud();
}

#[test]
fn an_attribute_that_an_update_changes_reaches_its_readers() {
    let space = Space::sqlite();
    for value in ["one", "two"] {
        let mut template = things(&[&format!("Source Value={value}"), "Reader", "IdReader"]);
        template["Resources"]["Reader"]["Properties"]["Value"] = json!({"Fn::Sub": "r${Source.Revision}"});
        template["Resources"]["IdReader"]["Properties"]["Zone"] = json!({"Fn::GetAtt": "Source.Id"});
        space.deploy(template, "").exits(0);
    }
    assert_eq!(space.changes(2), ["modified Source", "modified Reader"]);
    assert_eq!(space.json("show app")["resources"]["Reader"]["properties"]["Value"], "r2");
}

#[test]
fn depends_on_is_recorded_and_orders_deletes_with_no_template() {
    let space = Space::sqlite();
    space.deploy(things(&["A", "B", "C"]), "").exits(0);
    space.deploy(things(&["A DependsOn=C", "B DependsOn=A", "C"]), "").exits(0);
    assert_eq!(space.changes(2), ["modified A record_only", "modified B record_only"]);
    std::fs::remove_file(space.path("app.yaml")).unwrap();
    space.run("destroy app --yes").exits(0);
    assert_eq!(space.effects()[3..], ["DELETE B", "DELETE A", "DELETE C"]);
}

#[test]
fn delete_first_takes_replaced_dependents_with_it() {
    let space = Space::sqlite();
    for zone in ["a", "b"] {
        let mut template = things(&[&format!("Net Zone={zone}"), "Host Uses=Net"]);
        template["Resources"]["Host"]["Properties"]["Zone"] = json!({"Ref": "Net"});
        space.deploy(template, "--delete-before-replace Net").exits(0);
    }
    assert_eq!(space.effects()[2..], ["DELETE Host", "DELETE Net", "CREATE Net", "CREATE Host"]);
    space.assert_ledger_matches_cloud();
}

#[test]
fn concurrency_bounds_the_calls_under_way() {
    let space = Space::sqlite();
    space.deploy(things(&["A", "B", "C", "D", "E"]), "--concurrency 2").exits(0);
    let kinds = space.rows("SELECT kind FROM events WHERE kind IN ('intent', 'added') ORDER BY seq");
    let under_way = kinds.iter().scan(0, |open, kind| {
        *open += if kind == "intent" { 1 } else { -1 };
        Some(*open)
    });
    assert_eq!(under_way.max(), Some(2));
}
