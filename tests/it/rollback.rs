//! Going back: the automatic undo of a failed deployment, and the `rollback` command.

use crate::support::cloud::things;
use crate::support::{Json, Space, json};

on_both_databases!(
    a_failure_restores_the_very_same_objects,
    a_stopped_deployment_goes_back_or_forward,
    a_failed_clean_up_is_tried_again,
    plain_rollback_goes_further_back_each_time,
    rollback_takes_a_number_or_a_time,
    rollback_reverses_renames,
    rollback_passes_a_destroy,
);

/// What exists, without the revision that each update raises.
pub fn objects(space: &Space) -> Json {
    let mut objects = space.cloud()["things"].take();
    objects.as_object_mut().unwrap().values_mut().for_each(|thing| thing["Revision"] = Json::Null);
    objects
}

fn value(space: &Space) -> Json {
    space.assert_ledger_matches_cloud();
    space.json("show app")["resources"]["A"]["properties"]["Value"].take()
}

fn release(space: &Space, version: u32) {
    space.deploy(things(&[&format!("A Value=v{version}")]), "").exits(0);
}

fn first() -> Json {
    things(&["Db Zone=a", "App Uses=Db Value=one", "Old"])
}

/// Replaces, updates, adds and drops, before the step `Last`.
fn second() -> Json {
    things(&["Db Zone=b", "App Uses=Db Value=two", "New Uses=App", "Last Uses=New"])
}

fn a_failure_restores_the_very_same_objects(space: &Space) {
    space.deploy(first(), "").exits(0);
    let (before, shown) = (objects(space), space.json("show app"));
    space.script("CREATE-Last", "fail");
    let failed = space.deploy(second(), "").exits(1);
    let message = &failed.stderr[failed.stderr.rfind("error: ").unwrap()..];
    assert!(message.starts_with("error: Last: told to refuse"), "{message}");
    assert!(message.trim_end().ends_with("`stackledger deploy app app.yaml`"), "{message}");
    assert_eq!(objects(space), before);
    let id = |shown: &Json| shown["resources"]["Db"]["object_id"].clone();
    assert_eq!(id(&space.json("show app")), id(&shown));
    assert_eq!(space.statuses(), ["succeeded", "rolled_back"]);
    space.assert_ledger_matches_cloud();
}

fn a_stopped_deployment_goes_back_or_forward(space: &Space) {
    space.deploy(first(), "").exits(0);
    let before = objects(space);
    space.script("CREATE-Last", "fail fail");
    space.deploy(second(), "--on-failure stop").exits(1).says("`stackledger rollback app`");
    assert_eq!(space.json("show app")["deposed"][0]["logical_id"], "Db");
    space.run("rollback app --yes").exits(0);
    assert_eq!(objects(space), before);

    space.deploy(second(), "--on-failure stop").exits(1);
    space.deploy(second(), "").exits(0);
    assert_eq!(space.labels(), ["App", "Db", "Last", "New"]);
    assert_eq!(space.statuses(), ["succeeded", "failed", "succeeded", "failed", "succeeded"]);
    space.assert_ledger_matches_cloud();
}

#[test]
fn a_failed_first_deployment_is_simply_run_again() {
    let space = &Space::sqlite();
    space.script("CREATE-App", "fail fail");
    space.deploy(first(), "").exits(1);
    assert_eq!(objects(space), json!({}));
    space.deploy(first(), "--on-failure stop").exits(1).says("`stackledger destroy app`");
    space.run("rollback app --yes").exits(2).says("no earlier good deployment");
    space.deploy(first(), "").exits(0);
    assert_eq!(space.labels(), ["App", "Db", "Old"]);
}

#[test]
fn half_applied_calls_are_taken_back() {
    let space = &Space::sqlite();
    release(space, 1);
    let before = objects(space);
    space.script("UPDATE-A", "half");
    space.deploy(things(&["A Value=v2"]), "").exits(1).says("it broke halfway");
    space.script("CREATE-B", "half");
    space.deploy(things(&["A Value=v1", "B DeletionPolicy=Retain"]), "").exits(1);
    assert_eq!(space.effects(), ["CREATE A", "UPDATE A", "UPDATE A", "CREATE B", "DELETE B"]);
    assert_eq!(objects(space), before);
    assert_eq!(space.statuses(), ["succeeded", "rolled_back", "rolled_back"]);
}

#[test]
fn a_failed_undo_keeps_what_is_in_use_and_blocks_nothing() {
    let space = &Space::sqlite();
    space.deploy(first(), "").exits(0);
    let before = objects(space);
    space.script("CREATE-Last", "fail");
    space.script("UPDATE-App", "work fail");
    space.deploy(second(), "").exits(1).says("error: Last: ").says("partly applied");
    assert_eq!(space.statuses(), ["succeeded", "failed"]);
    space.assert_ledger_matches_cloud();
    space.run("rollback app --yes").exits(0);
    assert_eq!(objects(space), before);
}

fn a_failed_clean_up_is_tried_again(space: &Space) {
    space.deploy(things(&["Base", "Stuck Uses=Base", "Free", "Stays"]), "").exits(0);
    space.script("DELETE-Stuck", "fail");
    space.deploy(things(&["Stays"]), "").exits(1).says("could not delete every old object");
    assert_eq!(space.labels(), ["Base", "Stays", "Stuck"]);
    space.run("plan app app.yaml --exit-code").exits(3);
    space.deploy(things(&["Stays"]), "").exits(0);
    assert_eq!(space.labels(), ["Stays"]);
    assert_eq!(space.statuses(), ["succeeded", "cleanup_failed", "succeeded"]);
}

#[test]
fn an_undo_retains_only_new_resources_that_ask_for_it() {
    let space = &Space::sqlite();
    space.deploy(things(&["Db Zone=a DeletionPolicy=Retain UpdateReplacePolicy=Retain"]), "").exits(0);
    space.script("CREATE-Last", "fail");
    let next = [
        "Db Zone=b DeletionPolicy=Retain UpdateReplacePolicy=Retain",
        "Kept DeletionPolicy=Retain",
        "Fresh DeletionPolicy=RetainExceptOnCreate",
        "Last Uses=Db,Kept,Fresh",
    ];
    space.deploy(things(&next), "").exits(1);
    assert_eq!(space.labels(), ["Db", "Kept"]);
    assert_eq!(space.cloud()["things"]["thing-0"]["Zone"], "a");
    assert!(space.changes(2).contains(&"discarded Kept retained".to_owned()));
}

#[test]
fn rollback_keeps_the_safer_retention_policy() {
    let space = &Space::sqlite();
    space.deploy(things(&["Then Zone=a UpdateReplacePolicy=Retain", "Now Zone=a"]), "").exits(0);
    let next = ["Then Zone=b", "Now Zone=b", "Added DeletionPolicy=Retain"];
    space.deploy(things(&next), "").exits(0);
    space.deploy(things(&[next[0], "Now Zone=b UpdateReplacePolicy=Retain", next[2]]), "").exits(0);
    space.run("rollback app --to 1 --yes").exits(0);
    assert_eq!(space.labels(), ["Added", "Now", "Now", "Then", "Then"]);
}

fn plain_rollback_goes_further_back_each_time(space: &Space) {
    (1..=3).for_each(|version| release(space, version));
    std::fs::remove_file(space.path("app.yaml")).unwrap();
    space.run("rollback app --yes").exits(0);
    assert_eq!(value(space), "v2");
    release(space, 4);
    for version in ["v2", "v1"] {
        space.run("rollback app --yes").exits(0);
        assert_eq!(value(space), version);
    }
    space.run("rollback app --yes").exits(2).says("no earlier good deployment");
}

fn rollback_takes_a_number_or_a_time(space: &Space) {
    (1..=3).for_each(|version| release(space, version));
    let log = space.rows("SELECT hash FROM events ORDER BY seq");
    space.run("rollback app --to 1 --dry-run").exits(0);
    assert_eq!(space.rows("SELECT hash FROM events ORDER BY seq"), log);
    space.run("rollback app --to 1 --yes").exits(0);
    assert_eq!(value(space), "v1");
    let history = space.json("history app");
    for (time, version) in [(&history[2]["started_at"], "v2"), (&history[2]["finished_at"], "v3")] {
        space.run(&format!("rollback app --to {} --yes", time.as_str().unwrap())).exits(0);
        assert_eq!(value(space), version);
    }
    assert_eq!(space.rows("SELECT hash FROM events ORDER BY seq")[..log.len()], log);
}

#[test]
fn a_failed_rollback_names_the_command_with_the_same_target() {
    let space = &Space::sqlite();
    (1..=3).for_each(|version| release(space, version));
    space.script("UPDATE-A", "fail");
    space.run("rollback app --to 1 --yes").exits(1).says("`stackledger rollback app --to 1`");
    assert_eq!(value(space), "v3");
}

fn rollback_reverses_renames(space: &Space) {
    let named = |id: &str| json!({"Resources": {id: things(&["Same"])["Resources"]["Same"]}});
    space.deploy(named("One"), "").exits(0);
    space.deploy(named("Two"), "--move One=Two").exits(0);
    space.deploy(named("Three"), "--move Two=Three").exits(0);
    for (number, id) in [(1, "One"), (3, "Three"), (2, "Two")] {
        space.run(&format!("rollback app --to {number} --yes")).exits(0);
        assert_eq!(space.rows("SELECT logical_id FROM current_resources"), [id]);
    }
    assert_eq!(space.effects(), ["CREATE Same"]);
}

fn rollback_passes_a_destroy(space: &Space) {
    release(space, 1);
    space.script("DELETE-A", "fail");
    space.run("destroy app --yes").exits(1).says("`stackledger destroy app`");
    space.run("destroy app --yes").exits(0);
    space.run("rollback app --to 1 --yes").exits(0);
    assert_eq!(value(space), "v1");
    space.run("rollback app --to 2 --yes").exits(0);
    assert_eq!(objects(space), json!({}));
}

#[test]
fn a_discard_before_the_first_release_is_nothing_to_go_back_to() {
    let space = &Space::sqlite();
    space.script("CREATE-Last", "fail");
    space.deploy(things(&["B", "Last Uses=B"]), "--on-failure stop").exits(1);
    space.run("discard app B --yes").exits(0);
    release(space, 1);
    space.run("rollback app --yes").exits(2).says("no earlier good deployment");
    space.run("rollback app --to 2 --yes").exits(2);
    assert_eq!(space.labels(), ["A", "B"]);
}

#[test]
fn rollback_uses_the_old_parameters_unless_given_others() {
    let space = &Space::sqlite();
    let mut template = things(&["A"]);
    template["Parameters"] = json!({"V": {"Type": "String"}});
    template["Resources"]["A"]["Properties"]["Value"] = json!({"Ref": "V"});
    space.deploy(&template, "-p V=one").exits(0);
    space.deploy(&template, "-p V=two").exits(0);
    space.run("rollback app --to 1 -p V=other --yes").exits(0);
    assert_eq!(value(space), "other");
    space.run("rollback app --to 1 --yes").exits(0);
    assert_eq!(value(space), "one");
    space.run("rollback app --to 2 -p Nope=1 --yes").exits(2).says("Nope");
}

#[test]
fn rollback_passes_the_unknown_properties_that_were_allowed_then() {
    let space = &Space::sqlite();
    let queue =
        |properties| json!({"Resources": {"Q": {"Type": "AWS::SQS::Queue", "Properties": properties}}});
    space.rehearse(queue(json!({"Novel": "yes"})), "--allow-unknown-properties").exits(0);
    space.rehearse(queue(json!({})), "").exits(0);
    space.run("rollback app --yes").exits(0);
    assert_eq!(space.json("show app")["resources"]["Q"]["properties"]["Novel"], "yes");
}

#[test]
fn rollback_keeps_plain_lookups_and_resolves_secure_ones_afresh() {
    let space = &Space::sqlite();
    let set_sources = |value: &str| {
        let sources = json!({"Resources": {
            "P": {"Type": "AWS::SSM::Parameter", "Properties": {"Name": "plain", "Type": "String", "Value": value}},
            "S": {"Type": "AWS::SecretsManager::Secret",
                  "Properties": {"Name": "secure", "SecretString": format!("password-{value}")}},
        }});
        space.write("sources.json", sources.to_string());
        space.run("deploy sources sources.json --target sandbox --yes").exits(0);
    };
    let app = |description: &str| {
        let copy = |value| {
            json!({"Type": "AWS::SSM::Parameter",
                   "Properties": {"Type": "String", "Value": value, "Description": description}})
        };
        json!({
            "Resources": {"Plain": copy("{{resolve:ssm:plain}}"), "Secure": copy("{{resolve:secretsmanager:secure}}")},
        })
    };
    set_sources("old");
    space.rehearse(app("one"), "").exits(0);
    set_sources("new");
    space.rehearse(app("two"), "").exits(0);
    space.run("rollback app --yes").exits(0);
    let revalued = |deployment: u32| {
        space.rows(&format!(
            "SELECT logical_id, after FROM audit_property_changes \
             WHERE stack = 'app' AND deployment = {deployment} AND path = '/Value' ORDER BY 1"
        ))
    };
    assert_eq!(revalued(2), ["Plain|new", "Secure|****"]);
    assert_eq!(revalued(3), ["Plain|old"]);
}

#[test]
fn bad_numbers_and_times_are_refused() {
    let space = &Space::sqlite();
    release(space, 1);
    space.script("UPDATE-A", "fail");
    space.deploy(things(&["A Value=v2"]), "").exits(1);
    let refusals = [
        ("9", "has no deployment 9"),
        ("0", "has no deployment 0"),
        ("-1", "has no deployment -1"),
        ("2", "the last good one before it is 1"),
        ("2001-01-01", "had no good deployment by 2001-01-01"),
        ("yesterday", "a deployment number, a time"),
        ("2026-02-30", "a deployment number, a time"),
        ("99999999999999999999", "a deployment number, a time"),
    ];
    for (point, why) in refusals {
        space.run(&format!("rollback app --to={point} --yes")).exits(2).says(why);
    }
    space.run("rollback other --yes").exits(2).says("there is no stack other");
    assert_eq!(space.statuses().len(), 2);
}

#[test]
fn an_undo_makes_again_what_was_deleted_first() {
    let space = &Space::sqlite();
    space.deploy(things(&["Db Zone=a", "App Zone=a Uses=Db"]), "").exits(0);
    space.script("CREATE-App", "fail");
    space.deploy(things(&["Db Zone=a", "App Zone=b Uses=Db"]), "--delete-before-replace App").exits(1);
    assert_eq!(space.effects()[2..], ["DELETE App", "CREATE App"]);
    assert_eq!(space.json("show app")["resources"]["App"]["properties"]["Zone"], "a");
    assert_eq!(space.statuses(), ["succeeded", "rolled_back"]);
    space.assert_ledger_matches_cloud();
}

#[test]
fn an_undo_deposes_again_what_was_restored_under_a_new_name() {
    let space = Space::sqlite();
    space.deploy(things(&["A Zone=a"]), "").exits(0);
    space.script("DELETE-A", "fail");
    space.deploy(things(&["A Zone=b"]), "").exits(1);
    let held = || {
        space.rows("SELECT logical_id, physical_id, deposed, properties FROM current_resources ORDER BY 2")
    };
    let before = held();
    space.script("CREATE-Bad", "fail");
    space
        .deploy(things(&["B Label=A Zone=a Value=x", "Bad Uses=B"]), "--move A=B")
        .exits(1)
        .says("was rolled back");
    assert_eq!(held(), before);
    space.assert_ledger_matches_cloud();
}

#[test]
fn the_advised_command_keeps_the_flags_and_masks_the_secrets() {
    let space = &Space::sqlite();
    let mut template = things(&["A"]);
    template["Parameters"] = json!({"Env": {"Type": "String"}, "Word": {"Type": "String", "NoEcho": true}});
    space.script("CREATE-A", "fail*");
    let flags = "--ledger team.db -p 'Env=the prod' -p Word=open-sesame";
    let masked = "-p 'Env=the prod' -p 'Word=****'";
    let failed = space.deploy(&template, &format!("{flags} --on-failure stop")).exits(1);
    assert!(!failed.stderr.contains("open-sesame"));
    failed
        .says(&format!("`stackledger deploy app app.yaml --ledger team.db {masked} --on-failure stop`"))
        .says("`stackledger destroy app --ledger team.db`");

    space
        .run(&format!("plan app app.yaml {flags} --out saved"))
        .exits(0)
        .says("deploy --plan saved --ledger team.db");
    space
        .run("--ledger=team.db deploy --plan saved --yes")
        .exits(1)
        .says(&format!("`stackledger deploy app app.yaml {masked} --ledger=team.db`"));

    let space = &Space::postgres();
    space.script("CREATE-A", "fail*");
    let url = space.env["STACKLEDGER_LEDGER"].replacen('@', ":open-sesame@", 1);
    let failed = space.deploy(things(&["A"]), &format!("--ledger {url}")).exits(1).says("--ledger URL`");
    assert!(!failed.stderr.contains("open-sesame"));
}

#[test]
fn a_rollback_to_a_destroy_leaves_the_stack_destroyed() {
    let space = &Space::sqlite();
    release(space, 1);
    space.run("destroy app --yes").exits(0);
    release(space, 2);
    assert_eq!(space.json("list").as_array().unwrap().len(), 1);
    space.run("rollback app --to 2 --yes").exits(0);
    assert_eq!(space.json("list"), json!([]));
    space.run("list --all").exits(0).says("destroyed");
}
