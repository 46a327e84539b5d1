//! The log as SQL clients see it, and the past as `show` folds it.

use sha2::{Digest, Sha256};

use crate::support::{Space, json};

on_both_databases!(
    the_log_cannot_be_rewritten,
    each_stack_has_a_chain_that_anyone_can_recompute,
    show_folds_the_log_up_to_a_deployment_or_a_time,
    secrets_are_masked_in_rows_and_templates,
    reading_and_refusals_create_nothing,
    init_and_migrate_can_be_repeated,
);

const NOTE: &str = "Parameters: {Text: {Type: String, Default: é}}
Resources: {Note: {Type: AWS::SSM::Parameter, Properties: {Type: String, Value: !Ref Text}}}
Outputs: {Text: {Value: !GetAtt Note.Value}}
";

fn the_log_cannot_be_rewritten(space: &Space) {
    space.rehearse(NOTE, "").exits(0);
    for (table, forged) in [("events", "* FROM events"), ("blobs", "hash, 'x' FROM blobs")] {
        let everything = format!("SELECT * FROM {table}");
        let before = space.rows(&everything);
        let own = match space.is_postgres() {
            true => format!("TRUNCATE {table}"),
            false => format!("INSERT OR REPLACE INTO {table} SELECT {forged}"),
        };
        for statement in [format!("UPDATE {table} SET hash = 'x'"), format!("DELETE FROM {table}"), own] {
            assert_ne!(space.sql(&statement).says("append-only").code, 0);
        }
        assert_eq!(space.rows(&everything), before);
    }
}

fn each_stack_has_a_chain_that_anyone_can_recompute(space: &Space) {
    space.rehearse(NOTE, "").exits(0);
    space.run("deploy other app.yaml --yes --target sandbox").exits(0);
    space.rehearse(NOTE, "-p Text=second").exits(0);
    let columns = "stack_id seq stack deployment kind version if_unknown logical_id resource_type physical_id \
        actor recorded_at payload hash";
    let cells: Vec<_> =
        columns.split(' ').map(|column| format!("coalesce(CAST({column} AS TEXT), '<null>')")).collect();
    for stack in ["app", "other"] {
        let query =
            format!("SELECT {} FROM events WHERE stack = '{stack}' ORDER BY seq", cells.join(" || '¦' || "));
        let (rows, mut previous) = (space.rows(&query), String::new());
        assert!(rows.len() >= 6);
        for row in rows {
            let (cells, hash) = row.rsplit_once('¦').unwrap();
            let framed =
                |cell: &str| if cell == "<null>" { "-".into() } else { format!("{}:{cell}", cell.len()) };
            previous = const_hex::encode(Sha256::digest(
                previous + &cells.split('¦').map(framed).collect::<String>(),
            ));
            assert_eq!(previous, hash);
        }
    }
    let stored = const_hex::encode(Sha256::digest(NOTE));
    assert_eq!(space.rows("SELECT hash FROM blobs"), [&*stored]);
    assert!(space.rows("SELECT payload FROM events").concat().contains(&stored));
}

fn show_folds_the_log_up_to_a_deployment_or_a_time(space: &Space) {
    let mut past = Vec::new();
    for text in ["one", "two"] {
        space.rehearse(format!("# {text}\n{NOTE}"), &format!("-p Text={text}")).exits(0);
        past.push(space.json("show app"));
    }
    space.run("destroy app --yes").exits(0);
    let ends = space.rows("SELECT finished_at FROM audit_deployments ORDER BY number");
    for (at, shown) in past.iter().enumerate() {
        assert_eq!(space.json(&format!("show app --at {}", at + 1)), *shown);
        assert_eq!(space.json(&format!("show app --at {}", ends[at])), *shown);
    }
    assert_eq!(past[0]["outputs"], json!({"Text": "one"}));
    assert_eq!(space.json("show app --at 2999-01-01")["resources"], json!({}));
    assert_eq!(space.run("show app --at 1 --template").exits(0).stdout, format!("# one\n{NOTE}"));
    space.run("show app --template").exits(2).says("--at");
    space.run("show app --at 4").exits(2).says("no deployment 4");
    space.run("show app --at 7d").exits(2).says("did not exist");
    assert_eq!((space.json("list"), &space.json("list --all")[0]["stack"]), (json!([]), &json!("app")));
    space.rehearse(NOTE, "").exits(0).says("Deployment 4 ").says("Text = é");
}

fn secrets_are_masked_in_rows_and_templates(space: &Space) {
    let template = NOTE.replace("Default: é", "NoEcho: true, Default: hidden-default");
    let ran = space.rehearse(template, "-p Text=hidden-value").exits(0);
    let shown = space.json("show app");
    assert_eq!([&shown["parameters"], &shown["outputs"]], [&json!({"Text": "****"}); 2]);
    assert_eq!(shown["resources"]["Note"]["properties"], json!({"Type": "String", "Value": "****"}));
    let copy = space.run("show app --template").exits(0);
    assert_eq!(copy.json()["Parameters"]["Text"]["Default"], "****");
    let rows = ["events", "blobs", "current_resources", "current_outputs", "audit_property_changes"]
        .map(|table| space.rows(&format!("SELECT * FROM {table}")).concat());
    assert!(![ran.stdout, ran.stderr, copy.stdout, rows.concat()].concat().contains("hidden-"));
}

fn reading_and_refusals_create_nothing(space: &Space) {
    space.write("t", NOTE);
    assert_eq!(space.json("list"), json!([]));
    for line in ["validate t", "plan app t --target sandbox", "types sqs"] {
        space.run(line).exits(0);
    }
    for line in
        ["show app", "outputs app", "history app", "destroy app --yes", "deploy app t --yes -p Typo=1"]
    {
        space.run(line).exits(2);
    }
    assert!(!space.path(".stackledger").exists());
    if space.is_postgres() {
        assert_eq!(space.rows("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), ["0"]);
    }
}

fn init_and_migrate_can_be_repeated(space: &Space) {
    assert_eq!([&space.json("init")["created"], &space.json("init")["created"]], [true, false]);
    space.run("migrate").exits(0).says("already has format");
    space.rows("UPDATE ledger SET format = 999");
    space.run("list").exits(2).says("upgrade stackledger");
}

#[test]
fn a_ledger_that_cannot_be_used_gets_a_plain_message_with_no_password() {
    let space = Space::sqlite();
    space.write("t", NOTE);
    let absent = format!("{}_absent", Space::postgres().ledger.replacen('@', ":hunter2@", 1));
    // Its port is free again once it is dropped.
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let cases = [
        (absent, 1, "does not exist"),
        (format!("postgres://me:hunter2@{closed}/db"), 1, "cannot open the ledger"),
        (format!("postgresql://{closed}/db?password=hunter2"), 1, "cannot open the ledger"),
        ("postgres://me:hunter2@127.0.0.1:port/db".into(), 2, "not valid"),
        ("mysql://me:hunter2@127.0.0.1/db".into(), 2, "postgres://"),
        ("t".into(), 1, "not a database"),
        ("cloud".into(), 1, "cannot open the ledger cloud"),
    ];
    for (ledger, code, words) in cases {
        for line in ["list -vvv", "deploy app t --yes --target sandbox"] {
            let ran = space.run(&format!("{line} --ledger {ledger}")).exits(code).says(words);
            assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
        }
    }
    assert_eq!(std::fs::read_to_string(space.path("t")).unwrap(), NOTE);
}
