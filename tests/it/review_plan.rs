//! Plans against a ledger: renderings, change sets, renames, history and graphs.

use crate::review_diff::each;
use crate::support::cloud::things;
use crate::support::{Json, Ran, Space, json};

on_both_databases!(two_points_of_history_compare_without_the_key);

fn plan(space: &Space, template: impl ToString, flags: &str) -> Ran {
    space.write("app.yaml", template.to_string());
    space.run(&format!("plan app app.yaml {flags}"))
}

/// Every name is fixed, so that the sandbox makes up no id.
fn shop(bucket: &str, note: &str, extra: &str) -> String {
    format!(
        "Parameters: {{Name: {{Type: String, Default: {bucket}}}}}
Resources:
  Files: {{Type: AWS::S3::Bucket, Properties: {{BucketName: !Ref Name}}}}
  Where: {{Type: AWS::SSM::Parameter, Properties: {{Name: where, Type: String, Value: !GetAtt Files.Arn}}}}
  Note: {{Type: AWS::SSM::Parameter, Properties: {{Name: note, Type: String, Value: {note}}}}}
  {extra}: {{Type: AWS::Logs::LogGroup, Properties: {{LogGroupName: {extra}}}}}
Outputs: {{Bucket: {{Value: !Ref Files}}}}"
    )
}

#[test]
fn a_plan_and_a_rollback_in_each_format() {
    let space = Space::sqlite();
    plan(&space, shop("one", "a", "Old"), "--target sandbox --exit-code").exits(3).says("new stack");
    assert!(!space.path(".stackledger/ledger.db").exists());
    space.rehearse(shop("one", "a", "Old"), "").exits(0);
    plan(&space, shop("one", "a", "Old"), "--exit-code").exits(0).says("No changes.");
    assert_eq!(
        plan(&space, shop("one", "a", "Old"), "--format changeset").exits(0).json()["Changes"],
        json!([])
    );
    insta::assert_snapshot!("graph_of_stack", space.run("graph app").exits(0).stdout);

    let next = shop("two", "b", "New");
    let printed = |flags: &str| plan(&space, &next, flags).exits(0);
    insta::assert_snapshot!("plan_text", printed("").stdout);
    insta::assert_snapshot!("plan_markdown", printed("--format markdown").stdout);
    insta::assert_snapshot!("plan_changeset", printed("--format changeset").stdout);
    insta::assert_snapshot!(
        "plan_changeset_values",
        printed("--format changeset --include-property-values").stdout
    );
    let described = printed("--format json");
    let digest = described.json()["digest"].as_str().unwrap().to_owned();
    insta::assert_snapshot!("plan_json", described.stdout.replace(&digest, "DIGEST"));
    for format in ["dot", "mermaid"] {
        let graph = space.run(&format!("graph app app.yaml --format {format}")).exits(0);
        insta::assert_snapshot!(format!("graph_{format}"), graph.stdout);
    }

    space.rehearse(&next, "--allow-data-loss").exits(0);
    insta::assert_snapshot!("rollback_text", space.run("rollback app --dry-run").exits(0).stdout);
    space.run("rollback app --dry-run --format markdown").exits(0).says("Created empty");
    space.run("rollback app --dry-run --format changeset").exits(0).says("ReplaceAndDelete");
    space.run("rollback app --yes --format markdown").exits(2).says("--dry-run");
    space.run("rollback app --yes --allow-data-loss --format json").exits(0).says(r#""kind":"added""#);
}

#[test]
fn holds_policies_and_conditional_replacement_show() {
    let space = Space::sqlite();
    space
        .deploy(things(&["A Size=1", "B Uses=A", "C", "D Zone=1", "E DeletionPolicy=Retain", "F Zone=1"]), "")
        .exits(0);
    let next = things(&["A Size=2", "B Uses=A", "C DeletionPolicy=Retain", "D Zone=2", "F Zone=2"]);
    let flags = "--exclude D --delete-before-replace F";
    assert_eq!(
        each(&plan(&space, &next, &format!("{flags} --format json")).json(), "action"),
        ["A update_or_replace", "B update", "C record", "D hold", "E retain", "F replace"]
    );
    plan(&space, &next, flags).says("IRREVERSIBLE").says("DeletionPolicy: Delete → Retain").says("excluded");
    let changes = plan(&space, &next, &format!("{flags} --format changeset")).json()["Changes"].take();
    let [a, b, e] = [0, 1, 2].map(|at| &changes[at]["ResourceChange"]);
    assert_eq!((&a["Replacement"], &e["PolicyAction"]), (&json!("Conditional"), &json!("Retain")));
    assert_eq!(b["Details"][0]["Evaluation"], "Dynamic");
}

#[test]
fn restores_and_pending_clean_up_show() {
    let space = Space::sqlite();
    let first = things(&["A Zone=1"]);
    space.deploy(&first, "").exits(0);
    space.script("CREATE-B", "fail");
    space.deploy(things(&["A Zone=2", "B Uses=A"]), "--on-failure stop").exits(1);
    plan(&space, &first, "").says("1 to restore").says("serves again");
    plan(&space, things(&["A Zone=2"]), "").says("1 to clean up");
}

#[test]
fn drift_and_imports_show() {
    let space = Space::sqlite();
    let template = things(&["A Value=1", "B"]);
    space.deploy(&template, "").exits(0);
    let mut cloud = space.cloud();
    let all = cloud["things"].as_object_mut().unwrap();
    all.retain(|_, thing| thing["Label"] == "A");
    all.values_mut().for_each(|thing| thing["Value"] = json!("2"));
    space.write("cloud/cloud.json", cloud.to_string());
    assert_eq!(
        each(&plan(&space, &template, "--refresh --format json").json(), "drift"),
        ["A modified", "B vanished"]
    );
    plan(&space, &template, "--refresh").says("because the object has drifted");

    let space = Space::sqlite();
    space.rehearse(shop("one", "a", "Logs"), "").exits(0);
    space.run("discard app Note --yes").exits(0);
    plan(&space, shop("one", "b", "Logs"), "--additive --out app.plan").says("1 to import, 1 to update");
    space.run("deploy --plan app.plan --yes").exits(0);
    assert_eq!(space.changes(3), ["added Note imported", "modified Note"]);
}

#[test]
fn renames_are_suggested_through_a_chain_and_made_only_when_accepted() {
    let chain = |prefix: &str| {
        let link = |n: usize| {
            let value =
                if n == 0 { json!("x") } else { json!({"Fn::Sub": format!("${{{prefix}{}.Arn}}", n - 1)}) };
            (
                format!("{prefix}{n}"),
                json!({"Type": "AWS::SSM::Parameter", "Properties": {"Type": "String", "Value": value}}),
            )
        };
        json!({"Resources": (0..4).map(link).collect::<Json>()})
    };
    let space = Space::sqlite();
    space.rehearse(chain("Old"), "").exits(0);
    plan(&space, chain("New"), "").says("Old3 looks renamed to New3").says("4 to create, 4 to delete");
    space.rehearse(chain("New"), "--accept-moves").exits(0).says("Plan: 4 to move.");
    assert_eq!(space.changes(2), ["moved New0", "moved New1", "moved New2", "moved New3"]);
    assert!(space.rows("SELECT seq FROM events WHERE deployment = 2 AND kind = 'intent'").is_empty());

    let space = Space::sqlite();
    space.rehearse(shop("one", "a", "Logs"), "").exits(0);
    let fixed_name = shop("one", "a", "Logs").replace("Files", "Uploads");
    space.rehearse(&fixed_name, "").exits(2).says("--move Files=Uploads");
    space.rehearse(&fixed_name, "--accept-moves").exits(0);
    assert_eq!(space.changes(2), ["moved Uploads"]);
}

fn two_points_of_history_compare_without_the_key(space: &Space) {
    space
        .deploy(things(&["A Zone=1", "B Uses=A", "C Password=first-secret", "D Password=same", "E", "F"]), "")
        .exits(0);
    let mut next = things(&["A Zone=2", "B Uses=A", "C Password=second-secret", "D Password=same", "F", "H"]);
    let resources = next["Resources"].as_object_mut().unwrap();
    let renamed = resources.remove("F").unwrap();
    resources.insert("G".into(), renamed);
    space.deploy(next, "--move F=G").exits(0);

    let run = |flags: &str| space.run(&format!("diff --stack app --key-file none {flags}"));
    let actions = |flags| each(&run(flags).exits(0).json(), "action");
    assert_eq!(
        actions("--from 1 --format json"),
        ["A replace", "B update", "C update", "E remove", "G move", "H create"]
    );
    assert_eq!(
        actions("--from 2 --to 1 --format json"),
        ["A replace", "B update", "C update", "E create", "F move", "H remove"]
    );
    run("--from 1 --exit-code").exits(3).says("Password: **** → ****").says("because A is replaced");
    run("--from 2 --exit-code").exits(0);
    run("--from 9").exits(2).says("no deployment 9");
}

#[test]
fn an_attribute_that_stays_the_same_is_no_reason() {
    let space = Space::sqlite();
    let template = |delay: u32, ending: &str| {
        format!(
            "Resources:
  B: {{Type: AWS::SQS::Queue, Properties: {{DelaySeconds: {delay}}}}}
  A: {{Type: AWS::SSM::Parameter, Properties: {{Type: String, Value: !Sub '${{B.Arn}}-{ending}'}}}}"
        )
    };
    space.rehearse(template(1, "one"), "").exits(0);
    space.write("app.yaml", template(2, "two"));
    let plan = space.run("plan app app.yaml").exits(0).says("-two");
    assert!(!plan.stdout.contains("because"), "{}", plan.stdout);
}
