//! One writer a stack: races, readers, and holders that die or are paused.

use std::process::Stdio;

use rustix::process::Signal;

use crate::recovery::{assert_chain_is_whole, chain, deploy_until, kill};
use crate::support::cloud::things;
use crate::support::{Running, Space, wait_until};

on_both_databases!(
    racing_deploys_take_turns,
    first_runs_do_not_race_in_migration,
    a_busy_stack_refuses_only_its_own_writers,
    a_dead_holder_elsewhere_is_replaced_when_its_lease_ends,
    a_paused_holder_appends_nothing_more,
    a_reader_that_pauses_does_not_cost_the_lease,
);

fn racing_deploys_take_turns(space: &Space) {
    let racers = [1, 2, 3, 4].map(|racer| {
        space.write(&format!("{racer}.json"), things(&[&format!("A Zone={racer}"), "B Uses=A"]).to_string());
        space.start(&format!("deploy app {racer}.json --yes --wait 170 -m {racer}"))
    });
    racers.into_iter().for_each(|racer| drop(racer.wait().exits(0)));
    assert_eq!(space.statuses(), ["succeeded"; 4]);
    let zone = &space.json("show app")["resources"]["A"]["properties"]["Zone"];
    assert_eq!(*zone, space.json("history app")[3]["message"]);
    assert_eq!(space.labels(), ["A", "B"]);
    space.assert_ledger_matches_cloud();
}

fn first_runs_do_not_race_in_migration(space: &Space) {
    space.write("app.json", things(&["A"]).to_string());
    let racers = [1, 2, 3, 4, 5, 6].map(|racer| space.start(&format!("deploy s{racer} app.json --yes")));
    racers.into_iter().for_each(|racer| drop(racer.wait().exits(0)));
    assert_eq!(space.rows("SELECT count(*) FROM ledger"), ["1"]);
    assert_eq!(space.labels().len(), 6);
    space.assert_ledger_matches_cloud();
}

fn a_busy_stack_refuses_only_its_own_writers(space: &Space) {
    let running = deploy_until(space, &chain(), "CREATE B");
    space.deploy(things(&["Other"]), "").exits(4).says("busy: tester");
    for writer in ["resume app", "destroy app", "rollback app", "discard app A"] {
        space.run(&format!("{writer} --yes")).exits(4);
    }
    assert_eq!(space.statuses(), ["running"]);
    assert_eq!(space.json("show app")["resources"]["A"]["type"], "Test::Fake::Thing");
    space.run("plan app app.yaml").exits(0);
    space.run("deploy other app.yaml --yes").exits(0);
    space.release();
    running.wait().exits(0);
    let files = std::fs::read_dir(space.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(files.filter(|name| name.to_string_lossy().ends_with(".lock")).count(), 0);
}

fn a_dead_holder_elsewhere_is_replaced_when_its_lease_ends(space: &Space) {
    kill(deploy_until(space, &chain(), "CREATE B"));
    std::fs::create_dir(space.path("elsewhere")).unwrap();
    let resume =
        || crate::support::finish(space.command("resume app --yes").env("TMPDIR", space.path("elsewhere")));
    let now = if space.is_postgres() { "extract(epoch FROM now())" } else { "unixepoch()" };
    assert_eq!(
        space.rows(&format!("SELECT stack FROM leases WHERE expires_at / 1000 < {now} + 15")),
        ["app"]
    );
    space.rows("UPDATE leases SET expires_at = expires_at + 600000");
    resume().exits(4);
    space.rows("UPDATE leases SET expires_at = 1");
    resume().exits(0);
    assert_chain_is_whole(space);
}

/// Pauses a process outside any commit: inside one it would keep SQLite's only write lock.
fn pause(space: &Space, running: &Running) {
    wait_until("a pause between commits", || {
        running.signal(Signal::STOP);
        let is_free =
            space.is_postgres() || space.sql("PRAGMA busy_timeout = 200; BEGIN IMMEDIATE").code == 0;
        if !is_free {
            running.signal(Signal::CONT);
        }
        is_free
    });
}

fn a_paused_holder_appends_nothing_more(space: &Space) {
    let paused = deploy_until(space, &chain(), "CREATE B");
    pause(space, &paused);
    space.rows("UPDATE leases SET expires_at = 1");
    space.release();
    space.run("resume app --yes").exits(0);
    let log = space.rows("SELECT hash FROM events ORDER BY seq");
    paused.signal(Signal::CONT);
    paused.wait().exits(1).says("another process has taken over");
    assert_eq!(space.rows("SELECT hash FROM events ORDER BY seq"), log);
    assert_chain_is_whole(space);
}

fn a_reader_that_pauses_does_not_cost_the_lease(space: &Space) {
    const NOTES: usize = 400;
    let note =
        |at| format!("  P{at}: {{Type: AWS::SSM::Parameter, Properties: {{Type: String, Value: v}}}}\n");
    space.write("app.yaml", format!("Resources:\n{}", (0..NOTES).map(note).collect::<String>()));
    space.run("init").exits(0);
    // Its events are several times what the pipe holds, and nothing reads them yet.
    let mut deploy = space.command("deploy app app.yaml --yes --target sandbox --format json");
    let blocked = deploy.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let look = || {
        let seen = space.rows("SELECT (SELECT count(*) FROM events), max(expires_at) FROM leases").concat();
        seen.split_once('|').map(|(events, expiry)| (events.to_owned(), expiry.to_owned())).unwrap()
    };
    let (mut last, mut renewals) = (look(), 0);
    wait_until("three renewals with no event between", || {
        let now = look();
        renewals = if now.0 == last.0 && now.0 != "0" { renewals + usize::from(now.1 != last.1) } else { 0 };
        last = now;
        renewals == 3
    });
    assert_eq!(space.statuses(), ["running"]);
    space.run("deploy app app.yaml --yes").exits(4);
    let output = blocked.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8_lossy(&output.stdout).matches(r#""kind":"added""#).count(), NOTES);
}

#[test]
fn a_holder_paused_for_its_whole_lease_retries_no_call() {
    let space = &Space::sqlite();
    let requests = || space.cloud()["requests"].as_array().unwrap().len();
    // The handler's answer comes during the pause, and asks for a retry.
    space.script("CREATE-A", "stall");
    space.write("app.json", things(&["A"]).to_string());
    let paused = space.start("deploy app app.json --yes");
    wait_until("the call", || requests() == 1);
    pause(space, &paused);
    space.release();
    space.run("destroy app --yes --wait 170").exits(0);
    let made = requests();
    // While the write lock is taken, the heartbeat cannot tell the holder that it has lost.
    let mut lock = std::process::Command::new(crate::support::tools::need("sqlite3"));
    lock.args([&space.ledger, "BEGIN IMMEDIATE", ".shell touch locked; sleep 2"]).current_dir(space.path(""));
    let mut lock = lock.spawn().unwrap();
    wait_until("the lock", || space.path("locked").exists());
    paused.signal(Signal::CONT);
    paused.wait().exits(1).says("another process has taken over");
    lock.wait().unwrap();
    assert_eq!(requests(), made);
}

#[test]
fn postgres_frees_the_lease_of_a_holder_paused_inside_a_commit() {
    let space = &Space::postgres();
    let sessions =
        |condition: &str| format!("FROM pg_stat_activity WHERE datname = current_database() AND {condition}");
    let wait_for = |condition| {
        wait_until(condition, || !space.rows(&format!("SELECT 1 {}", sessions(condition))).is_empty())
    };
    let paused = deploy_until(space, &chain(), "CREATE B");
    std::thread::scope(|scope| {
        scope.spawn(|| space.sql("SELECT FROM leases FOR UPDATE; SELECT pg_sleep(170)"));
        wait_for("wait_event = 'PgSleep'");
        wait_for("wait_event_type = 'Lock'");
        paused.signal(Signal::STOP);
        space.rows(&format!("SELECT pg_terminate_backend(pid) {}", sessions("wait_event = 'PgSleep'")));
    });
    wait_for("state = 'idle in transaction'");
    space.run("show app").exits(0);
    space.release();
    space.run("resume app --yes --wait 170").exits(0);
    paused.signal(Signal::CONT);
    paused.wait().exits(1).says("another process has taken over");
    assert_chain_is_whole(space);
}
