//! A question at a terminal holds no lease, and its answer is for the plan that was shown.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use crate::gate::make_things_hold_data;
use crate::recovery::{deploy_until, kill};
use crate::support::cloud::{PYTHON, things};
use crate::support::{Ran, Space};

on_both_databases!(a_stack_that_changes_during_a_prompt_is_left_alone, waiting_plans_when_its_turn_comes);

/// Runs a command on a terminal. At each question it prints a line, and types the line that it reads.
const TERMINAL: &str = "import os, pty, subprocess, sys
keyboard, terminal = pty.openpty()
child = subprocess.Popen(sys.argv[1:], stdin=terminal, stdout=sys.stderr, stderr=subprocess.PIPE)
said = b''
while byte := child.stderr.read(1):
    said += byte
    if said.endswith(b'[y/N] '):
        print(flush=True)
        os.write(keyboard, (sys.stdin.readline() or 'n\\n').encode())
sys.stderr.write(said.decode())
sys.exit(child.wait())";

struct Asking(Child);

impl Asking {
    /// Returns once the command is waiting for its first answer.
    fn start(space: &Space, line: &str) -> Self {
        let inner = space.command(line);
        let mut command = Command::new(&*PYTHON);
        command.args(["-c", TERMINAL]).arg(inner.get_program()).args(inner.get_args());
        command.current_dir(space.path("")).env_clear().envs(&space.env);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap(), 1);
        Self(child)
    }

    fn answer(mut self, lines: &str) -> Ran {
        self.0.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
        let ended = self.0.wait_with_output().unwrap();
        Ran {
            code: ended.status.code().unwrap(),
            stdout: String::new(),
            stderr: String::from_utf8(ended.stderr).unwrap(),
        }
    }
}

fn a_stack_that_changes_during_a_prompt_is_left_alone(space: &Space) {
    space.deploy(things(&["A Value=good", "B"]), "").exits(0);
    space.write("next.json", things(&["A Value=next"]).to_string());
    space.write("stackledger.yaml", "name: shop\nstacks: {app: {template: next.json}}");
    let lines = ["deploy app next.json", "deploy --all", "destroy app", "discard app B", "move app/B app/C"];
    for (round, line) in lines.into_iter().enumerate() {
        let asking = Asking::start(space, line);
        space.deploy(things(&[&format!("A Value={round}"), "B"]), "").exits(0);
        let effects = space.effects();
        asking.answer("y\n").exits(4).says("has changed since the plan");
        assert_eq!((space.effects(), space.statuses().len()), (effects, round + 2), "{line}");
    }
}

#[test]
fn a_freeze_during_a_prompt_holds() {
    let space = &Space::sqlite();
    space.deploy(things(&["A"]), "").exits(0);
    for (guard, word) in [("freeze", "frozen"), ("protect", "protected")] {
        let asking = Asking::start(space, "destroy app");
        space.run(&format!("{guard} app")).exits(0);
        asking.answer("y\n").exits(2).says(word);
        space.run(&format!("{guard} app --off")).exits(0);
    }
    assert_eq!(space.labels(), ["A"]);
}

#[test]
fn a_yes_consents_to_the_data_loss_that_was_shown_and_no_more() {
    let space = &Space::sqlite();
    make_things_hold_data(space);
    kill(deploy_until(space, &things(&["Db", "Last Uses=Db"]), "CREATE Db"));
    space.script("CREATE-Last", "fail");
    Asking::start(space, "resume app").answer("y\n").exits(1).says("The undo kept");
    assert_eq!(space.labels(), ["Db"]);
    Asking::start(space, "resume app").answer("y\n").exits(1).says("Data will be lost: Db");
    assert!(space.labels().is_empty());
}

#[test]
fn a_recovery_and_the_change_after_it_are_each_asked_about() {
    let space = &Space::sqlite();
    kill(deploy_until(space, &things(&["A"]), "CREATE A"));
    Asking::start(space, "move app/A other/A --create-stack").answer("y\ny\n").exits(0);
    assert_eq!(space.rows("SELECT stack FROM current_resources"), ["other"]);
}

fn waiting_plans_when_its_turn_comes(space: &Space) {
    let first = deploy_until(space, &things(&["A Value=one"]), "CREATE A");
    space.write("next.json", things(&["A Value=two"]).to_string());
    let second = space.start("deploy app next.json --yes --wait 170");
    second.wait_to_say("waiting for up to");
    space.release();
    first.wait().exits(0);
    second.wait().exits(0);
    assert_eq!(space.effects(), ["CREATE A", "UPDATE A"]);
}

fn project(space: &Space, value: &str) {
    space.write("a.json", things(&[&format!("A Value={value}")]).to_string());
    space.write("b.json", things(&["B"]).to_string());
    space.write("stackledger.yaml", "name: shop\nstacks: {a: {template: a.json}, b: {template: b.json}}");
}

#[test]
fn protecting_one_stack_during_a_prompt_stops_the_whole_project() {
    let space = &Space::sqlite();
    project(space, "one");
    space.run("deploy --all --yes").exits(0);
    let asking = Asking::start(space, "destroy --all");
    space.run("protect b").exits(0);
    asking.answer("y\n").exits(2).says("is protected");
    assert_eq!(space.labels(), ["A", "B"]);
}

#[test]
fn a_project_that_has_waited_plans_again() {
    let space = &Space::sqlite();
    project(space, "one");
    space.run("deploy --all --yes").exits(0);
    space.script("CREATE-Extra", "hold");
    space.write("other.json", things(&["A Value=one", "Extra", "Late Uses=Extra"]).to_string());
    let other = space.start("deploy a other.json --yes");
    space.wait_for_effect("CREATE Extra");
    project(space, "two");
    let waiting = space.start("deploy --all --yes --wait 170");
    waiting.wait_to_say("waiting for up to");
    space.release();
    other.wait().exits(0);
    waiting.wait().exits(0);
    assert_eq!(space.labels(), ["A", "B"]);
}
