//! No command passes a missing or altered ledger, or removes the evidence of it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::fixtures::copy_of;
use crate::proof::tamper;
use crate::recovery::{chain, deploy_until, kill};
use crate::support::cloud::things;
use crate::support::{Space, finish, postgres};

on_both_databases!(
    a_missing_ledger_is_neither_verified_nor_reported,
    rebuilds_and_new_keys_are_on_record,
    views_are_verified_and_restored,
    a_checkpoint_vouches_only_for_a_whole_log,
    a_killed_deployment_reads_alike_everywhere,
);

/// Some members of each row of a JSON result, joined by spaces.
pub fn columns(space: &Space, command: &str, keys: &[&str]) -> Vec<String> {
    let rows = space.json(command);
    let text = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line = |row: &serde_json::Value| keys.iter().map(|key| text(&row[key])).collect::<Vec<_>>().join(" ");
    rows.as_array().unwrap().iter().map(line).collect()
}

fn a_missing_ledger_is_neither_verified_nor_reported(space: &Space) {
    for command in ["verify --format json", "report changes", "report --format html", "checkpoint --out mark"]
    {
        assert_eq!(space.run(command).exits(2).says("there is no ledger").stdout, "", "{command}");
    }
}

fn rebuilds_and_new_keys_are_on_record(space: &Space) {
    space.deploy(things(&["A"]), "").exits(0);
    space.rows("UPDATE deployments SET approver = 'ceo'");
    space.run("rebuild --yes --actor tidy").exits(0);
    let key = space.json("key rotate --key-file new.key --actor keeper")["key_id"].clone();
    space.run("rebuild --yes").exits(0).says("in 1 stack.");
    let wanted = [
        "rebuild tidy stack app: table deployments differs from the log: approver is wrong in the row with number 1"
            .to_owned(),
        format!("key_rotate keeper added key {}", key.as_str().unwrap()),
        "rebuild tester found nothing wrong".to_owned(),
    ];
    let exceptions =
        |flags: &str| columns(space, &format!("report exceptions {flags}"), &["kind", "actor", "detail"]);
    assert_eq!(exceptions("--stack other"), wanted);
    assert_eq!(exceptions("--until 1h"), [""; 0]);
    space.run("history --events").exits(0).says("key_rotate");
    assert_eq!(columns(space, "list --all", &["stack"]), ["app"]);
    space.run("show (ledger)").exits(2).says("no stack");

    assert_eq!(space.json("copy --to backup.db --backup")["stacks"], 1);
    assert_eq!(exceptions("--ledger backup.db"), wanted);
    space.run("rebuild --yes --ledger backup.db").exits(2).says("is a backup");

    assert_eq!(space.json("checkpoint --out mark")["stacks"], 1);
    tamper(space, "DELETE FROM events WHERE stack = '(ledger)' AND seq = 3");
    space.run("verify --checkpoint mark").exits(1).says("(ledger), event 3");
    tamper(space, "UPDATE events SET actor = 'nobody' WHERE actor = 'tidy'");
    space.run("verify").exits(1).says("(ledger), event 1");
}

fn views_are_verified_and_restored(space: &Space) {
    space.deploy(things(&["A"]), "").exits(0);
    let outputs = "SELECT s.stack, o.name, o.value, o.export_name, s.stack_id, s.target, s.account, s.region \
                   FROM outputs o JOIN stacks s ON s.stack_id = o.stack_id";
    let redefine =
        |query: String| format!("DROP VIEW current_outputs; CREATE VIEW current_outputs AS {query}");
    let changes = [
        // It hides no row yet.
        redefine(format!("{outputs} WHERE o.name <> 'Hidden'")),
        redefine(outputs.replace("o.name, o.value", "o.name AS value, o.value AS name")),
        "DROP VIEW current_outputs".to_owned(),
    ];
    for change in changes {
        space.rows(&change);
        let found = space.run("verify --format json").exits(1).says("view current_outputs").json();
        assert_eq!(found["problems"].as_array().unwrap().len(), 1, "{found}");
        assert_eq!(found["problems"][0]["kind"], "view");
        space.run("rebuild --yes").exits(0);
        space.run("verify").exits(0);
    }
    assert_eq!(
        space.rows("SELECT detail FROM audit_ledger_actions"),
        ["the view current_outputs is missing or redefined"; 3]
    );
}

fn a_checkpoint_vouches_only_for_a_whole_log(space: &Space) {
    space.deploy(things(&["A"]), "").exits(0);
    space.run("checkpoint --out mark").exits(0);
    space.run("protect app").exits(0);
    space.run("checkpoint --out mark").exits(0);
    let kept = fs::read(space.path("mark")).unwrap();

    tamper(space, "DELETE FROM events WHERE kind = 'protection_set'");
    space.run("rebuild --yes").exits(0);
    space.run("checkpoint --out mark").exits(2).says("contradicts");
    assert_eq!(fs::read(space.path("mark")).unwrap(), kept);
    space.run("checkpoint --out second").exits(0);

    for damage in [
        "DELETE FROM events WHERE seq > 3",
        "UPDATE events SET actor = 'nobody' WHERE seq = 2",
        "DELETE FROM events",
    ] {
        tamper(space, damage);
        space.run("checkpoint --out third").exits(2).says("not whole");
        assert!(!space.path("third").exists());
    }
}

fn a_killed_deployment_reads_alike_everywhere(space: &Space) {
    let statuses = || {
        let report = columns(space, "report deployments", &["status"]);
        [space.statuses(), report, space.rows("SELECT status FROM audit_deployments")].concat()
    };
    let running = deploy_until(space, &chain(), "CREATE B");
    assert_eq!(statuses(), ["running"; 3]);
    kill(running);
    space.rows("UPDATE leases SET expires_at = expires_at - 12000");
    assert_eq!(statuses(), ["interrupted"; 3]);
}

#[test]
fn a_ledger_that_is_not_migrated_gives_the_same_reports() {
    let (space, _) = &copy_of("format-1");
    let reports = || {
        ["deployments", "exceptions", "access", "inventory --until 9000-01-01"]
            .map(|report| space.json(&format!("report {report} --target all")))
    };
    let before = reports();
    space.run("report deployments").exits(0).says("interrupted");
    space.run("migrate").exits(0).says("from format 1");
    assert_eq!(reports(), before);
}

#[test]
fn a_backup_is_read_in_a_read_only_folder() {
    let mut space = Space::sqlite();
    space.deploy(things(&["A"]), "").exits(0);
    for name in ["plain", "plain", "older"] {
        space.run(&format!("copy --to vault/{name}.db --backup")).exits(0);
    }
    space.ledger = space.path("vault/plain.db").display().to_string();
    assert_eq!(space.rows("PRAGMA journal_mode"), ["delete"]);
    space.ledger = space.path("vault/older.db").display().to_string();
    space.rows("PRAGMA journal_mode = WAL");

    // The build folder may be closed to another user.
    let (built, program) = (env!("CARGO_BIN_EXE_stackledger"), space.path("program"));
    fs::hard_link(built, &program).or_else(|_| fs::copy(built, &program).map(drop)).unwrap();
    let chmod =
        |name: &str, mode| fs::set_permissions(space.path(name), Permissions::from_mode(mode)).unwrap();
    for (name, mode) in [("", 0o755), ("vault/plain.db", 0o444), ("vault/older.db", 0o444), ("vault", 0o555)]
    {
        chmod(name, mode);
    }
    for name in ["plain", "older"] {
        for command in ["verify", "report changes", "history app"] {
            let mut reader = postgres::unprivileged(&program);
            reader.args(command.split(' ')).env_clear().envs(&space.env);
            finish(reader.arg("--ledger").arg(space.path(format!("vault/{name}.db")))).exits(0);
        }
    }
    chmod("vault", 0o755);
}

#[test]
fn a_backup_that_takes_over_lets_readers_work_beside_writers() {
    let mut space = Space::sqlite();
    space.deploy(things(&["A"]), "").exits(0);
    space.run("copy --to next.db --backup").exits(0);
    space.run("copy --to next.db").exits(0);
    space.ledger = space.path("next.db").display().to_string();
    assert_eq!(space.rows("PRAGMA journal_mode"), ["wal"]);
}
