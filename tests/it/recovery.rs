//! Kills, signals, `cancel`, plugins that give no answer, and `discard`.

use std::process::Command;

use rustix::process::Signal;

use crate::rollback::objects;
use crate::support::cloud::{PYTHON, things};
use crate::support::{Json, Running, Space, finish, json, wait_until};

on_both_databases!(
    resume_goes_on_forward,
    resume_goes_on_undoing,
    resume_goes_on_cleaning_up,
    another_command_settles_and_closes_what_was_killed,
    a_create_in_doubt_blocks_only_its_dependents,
    cancel_stops_and_undoes,
);

/// Starts a deploy, and returns once the cloud has made `effect` and is holding back its answer.
pub fn deploy_until(space: &Space, template: &Json, effect: &str) -> Running {
    let count = || space.effects().iter().filter(|made| *made == effect).count();
    let earlier = count();
    space.script(&effect.replace(' ', "-"), "hold");
    space.write("held.json", template.to_string());
    let running = space.start("deploy app held.json --yes");
    wait_until(effect, || count() > earlier);
    running
}

pub fn kill(running: Running) {
    running.signal(Signal::KILL);
    running.wait().exits(-1);
}

pub fn chain() -> Json {
    things(&["A", "B Uses=A", "C Uses=B"])
}

/// Each of the chain was made once and is tracked.
#[track_caller]
pub fn assert_chain_is_whole(space: &Space) {
    assert_eq!(space.effects(), ["CREATE A", "CREATE B", "CREATE C"]);
    space.assert_ledger_matches_cloud();
}

fn in_doubt(space: &Space) -> Vec<String> {
    let shown = space.json("show app");
    let open = shown["in_doubt"].as_array().unwrap().iter();
    open.map(|open| format!("{} {}", open["call"].as_str().unwrap(), open["logical_id"].as_str().unwrap()))
        .collect()
}

fn resume_goes_on_forward(space: &Space) {
    kill(deploy_until(space, &chain(), "CREATE B"));
    assert_eq!(space.statuses(), ["interrupted"]);
    assert_eq!(in_doubt(space), ["create B"]);
    std::fs::remove_file(space.path("held.json")).unwrap();
    space.run("resume app").exits(2).says("--yes");
    space.run("resume app --yes").exits(0);
    assert_chain_is_whole(space);
    assert_eq!(space.statuses(), ["succeeded"]);
    assert_eq!(space.run("resume app").exits(0).says("Nothing to do").stderr, "");
}

#[test]
fn resume_says_when_the_last_deployment_failed() {
    let space = &Space::sqlite();
    space.script("CREATE-B", "fail");
    space.deploy(chain(), "--on-failure stop").exits(1);
    space.run("resume app").exits(0).says("Nothing to do").says("deployment 1 of app has ended as failed");
}

#[test]
fn resume_names_the_target_of_a_rollback_that_left_work() {
    let space = &Space::sqlite();
    for labels in [&["A"][..], &["A", "B"], &["A", "B", "Stuck"]] {
        space.deploy(things(labels), "").exits(0);
    }
    space.script("DELETE-Stuck", "fail");
    space.run("rollback app --yes").exits(1);
    space.run("resume app").exits(0).says("cleanup_failed").says("`stackledger rollback app --to 2`");
    space.run("rollback app --to 2 --yes").exits(0);
    assert_eq!(space.labels(), ["A", "B"]);
}

#[test]
fn advice_to_resume_names_the_same_places() {
    let space = &Space::sqlite();
    space.deploy(things(&["Web Value=one"]), "").exits(0);
    kill(deploy_until(space, &things(&["Web Value=one", "B"]), "CREATE B"));
    space.write("cloud/cloud.json", space.cloud().to_string().replace(r#""one""#, r#""edited""#));
    space.run("drift app --sandbox s.db").exits(0).says("`stackledger resume app --sandbox s.db`");
}

#[test]
fn an_interrupt_at_the_question_is_a_no() {
    let space = &Space::sqlite();
    space.write("app.yaml", chain().to_string());
    let interrupt = "import pty, signal, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdin=pty.openpty()[1], stderr=subprocess.PIPE)
said = b''
while not said.endswith(b'[y/N] '):
    said += child.stderr.read(1) or sys.exit(said)
child.send_signal(signal.SIGINT)
sys.stderr.buffer.write(child.stderr.read())
sys.exit(child.wait())";
    let mut python = Command::new(&*PYTHON);
    python.args(["-c", interrupt, env!("CARGO_BIN_EXE_stackledger"), "deploy", "app", "app.yaml"]);
    let ran = finish(python.current_dir(space.path("")).env_clear().envs(&space.env)).exits(2);
    assert_eq!(ran.stderr, "\nerror: stopped at your request; that was not applied\n");
    assert!(space.effects().is_empty());
}

fn resume_goes_on_undoing(space: &Space) {
    space.deploy(things(&["Db Zone=a", "App Uses=Db"]), "").exits(0);
    let before = objects(space);
    space.script("CREATE-Last", "fail");
    kill(deploy_until(space, &things(&["Db Zone=b", "App Uses=Db", "Last Uses=App"]), "DELETE Db"));
    space.run("resume app --yes").exits(1).says("error: Last: ").says("was rolled back");
    assert_eq!(objects(space), before);
    assert_eq!(space.statuses(), ["succeeded", "rolled_back"]);
    space.assert_ledger_matches_cloud();
}

fn resume_goes_on_cleaning_up(space: &Space) {
    space.deploy(chain(), "").exits(0);
    kill(deploy_until(space, &things(&["A"]), "DELETE C"));
    space.run("resume app --yes").exits(0);
    assert_eq!(space.effects()[3..], ["DELETE C", "DELETE B"]);
    assert_eq!(space.statuses(), ["succeeded", "succeeded"]);
    space.assert_ledger_matches_cloud();
}

fn another_command_settles_and_closes_what_was_killed(space: &Space) {
    space.deploy(things(&["Db Zone=a", "App Uses=Db"]), "").exits(0);
    let before = objects(space);
    kill(deploy_until(space, &things(&["Db Zone=b", "App Uses=Db"]), "UPDATE App"));
    space.run("rollback app --yes").exits(0).says("closed as interrupted");
    assert_eq!(objects(space), before);

    kill(deploy_until(space, &things(&["Db Zone=b", "App Uses=Db"]), "DELETE Db"));
    space.deploy(things(&["Db Zone=a", "App Uses=Db"]), "").exits(0);
    space.assert_ledger_matches_cloud();

    kill(deploy_until(space, &things(&["New"]), "CREATE New"));
    space.run("destroy app --yes").exits(0);
    assert_eq!(objects(space), json!({}));
    assert_eq!(space.statuses()[1..], ["interrupted", "succeeded"].repeat(3));
}

#[test]
fn a_bad_template_is_refused_before_recovery_changes_anything() {
    let space = &Space::sqlite();
    kill(deploy_until(space, &chain(), "CREATE B"));
    space.deploy(things(&["A Uses=Missing"]), "").exits(2);
    space.run("resume app --yes").exits(0);
    assert_eq!(space.statuses(), ["succeeded"]);
}

fn a_create_in_doubt_blocks_only_its_dependents(space: &Space) {
    space.script("CREATE-B", "crash*");
    space.deploy(chain(), "--on-failure stop").exits(1).says("`stackledger discard app B`");
    assert_eq!(in_doubt(space), ["create B"]);
    let wider = things(&["A", "B Uses=A", "C Uses=B", "Other Uses=A"]);
    space.deploy(&wider, "").exits(1).says("in doubt");
    assert_eq!(space.labels(), ["A", "Other"]);

    space.run("discard app B --yes").exits(0).says("left untracked");
    assert!(in_doubt(space).is_empty());
    space.script("CREATE-B", "");
    space.deploy(&wider, "").exits(0);
    assert_eq!(space.labels(), ["A", "B", "C", "Other"]);
}

#[test]
fn a_create_that_was_made_in_doubt_is_found_by_its_token() {
    let space = &Space::sqlite();
    space.script("CREATE-B", "vanish crash crash denied");
    space.deploy(chain(), "").exits(1);
    assert_eq!(space.statuses(), ["failed"]);
    // Lapsed credentials say nothing of what the first call did.
    space.run("resume app --yes").exits(1);
    assert_eq!(in_doubt(space), ["create B"]);
    space.deploy(chain(), "").exits(0);
    assert_chain_is_whole(space);
}

#[test]
fn an_update_in_doubt_is_settled_without_forgetting_its_object() {
    let space = &Space::sqlite();
    space.deploy(things(&["A Value=one"]), "").exits(0);
    space.script("UPDATE-A", "vanish crash*");
    let failed = space.deploy(things(&["A Value=two"]), "").exits(1).says("`stackledger resume app`");
    assert!(!failed.stderr.contains("discard"), "{}", failed.stderr);
    space.run("resume app --yes").exits(0);
    space.assert_ledger_matches_cloud();
    space.script("UPDATE-A", "");
    space.run("rollback app --yes").exits(0);
    assert_eq!(space.cloud()["things"]["thing-0"]["Value"], "one");
}

#[test]
fn a_plugin_that_gives_no_answer_fails_only_its_step() {
    let cases =
        [("crash*", "the handler fell over"), ("garbage*", "ProgressEvent"), ("hang*", "no answer within")];
    for (behaviour, message) in cases {
        let mut space = Space::sqlite();
        space.deploy(things(&["A"]), "").exits(0);
        space.script("CREATE-B", behaviour);
        if behaviour == "hang*" {
            space.env.insert("STACKLEDGER_PLUGIN_TIMEOUT".into(), "1".into());
        }
        space.deploy(chain(), "").exits(1).says("error: B: ").says(message);
        assert_eq!(in_doubt(&space), ["create B"]);
        space.env.remove("STACKLEDGER_PLUGIN_TIMEOUT");
        space.script("CREATE-B", "garbage vanish");
        space.deploy(chain(), "").exits(0);
        assert_chain_is_whole(&space);
    }
}

#[test]
fn discard_forgets_without_deleting() {
    let space = &Space::sqlite();
    space.deploy(things(&["A", "B"]), "").exits(0);
    space.run("discard app Nope --yes").exits(2).says("tracks no resource Nope");
    space.run("discard app B").exits(2).says("--yes");
    space.run("discard app B --yes").exits(0);
    assert_eq!(space.changes(2), ["discarded B forgotten"]);
    space.run("destroy app --yes").exits(0);
    assert_eq!(space.labels(), ["B"]);
}

#[test]
fn the_first_signal_lets_running_steps_finish() {
    for signal in [Signal::INT, Signal::TERM] {
        let space = &Space::sqlite();
        let running = deploy_until(space, &chain(), "CREATE B");
        running.signal(signal);
        running.wait_to_say("Stopping: no new step");
        space.release();
        running.wait().exits(1).says("`stackledger resume app`");
        assert_eq!(space.labels(), ["A", "B"]);
        assert_eq!(space.statuses(), ["interrupted"]);
        space.assert_ledger_matches_cloud();
        space.run("resume app --yes").exits(0);
        assert_chain_is_whole(space);
    }
}

#[test]
fn the_second_signal_exits_at_once() {
    let space = &Space::sqlite();
    let running = deploy_until(space, &chain(), "CREATE B");
    running.signal(Signal::INT);
    running.wait_to_say("Stopping: no new step");
    running.signal(Signal::TERM);
    running.wait().exits(130);
    space.run("resume app --yes").exits(0);
    assert_chain_is_whole(space);
}

/// Returns once the holder has heard, which is by the second heartbeat.
fn cancel(space: &Space, answer: &str) {
    space.run("cancel app --actor sam").exits(0).says(answer);
    for _ in 0..2 {
        let expiry = || space.rows("SELECT expires_at FROM leases");
        let before = expiry();
        wait_until("a heartbeat", || expiry() != before);
    }
}

fn cancel_stops_and_undoes(space: &Space) {
    let running = deploy_until(space, &chain(), "CREATE B");
    cancel(space, "to stop and undo");
    space.release();
    running.wait().exits(1).says("cancelled by sam");
    assert_eq!(space.effects(), ["CREATE A", "CREATE B", "DELETE B", "DELETE A"]);
    space.run("cancel app").exits(0).says("No deployment of app is running");
    space.run("cancel other").exits(2);
    space.deploy(chain(), "").exits(0);
    assert_eq!(space.statuses(), ["rolled_back", "succeeded"]);
}

#[test]
fn cancel_never_undoes_once_clean_up_has_begun() {
    let space = &Space::sqlite();
    space.deploy(chain(), "").exits(0);
    let running = deploy_until(space, &things(&["A"]), "DELETE C");
    cancel(space, "is deleting old objects");
    space.run("cancel app --sandbox s.db").exits(0).says("`stackledger rollback app --sandbox s.db`");
    space.release();
    running.wait().exits(1);
    assert_eq!(space.labels(), ["A", "B"]);
    assert_eq!(space.statuses(), ["succeeded", "cleanup_failed"]);
}
