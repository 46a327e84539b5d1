//! An export stays as it is for as long as another stack imports it.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::support::cloud::{PYTHON, things};
use crate::support::{Json, Ran, Space, json, wait_until};

/// Things, exporting each `name=Label` (its Ref) or `name=Label.Attribute`.
pub fn exporting(resources: &[&str], exports: &str) -> Json {
    let mut template = things(resources);
    for (at, (name, source)) in exports.split_whitespace().map(|it| it.split_once('=').unwrap()).enumerate() {
        let value = if source.contains('.') { json!({"Fn::GetAtt": source}) } else { json!({"Ref": source}) };
        template["Outputs"][format!("Out{at}")] = json!({"Value": value, "Export": {"Name": name}});
    }
    template
}

/// Has a thing use what some exports name, so that the cloud refuses to delete that first.
pub fn importing(mut template: Json, label: &str, names: &str) -> Json {
    let uses = names.split_whitespace().map(|name| json!({"Fn::ImportValue": name}));
    template["Resources"][label]["Properties"]["Uses"] = uses.collect();
    template
}

fn command(space: &Space, stack: &str, template: &Json) -> String {
    space.write(&format!("{stack}.json"), template.to_string());
    format!("deploy {stack} {stack}.json --yes")
}

fn deploy(space: &Space, stack: &str, template: &Json) -> Ran {
    space.run(&command(space, stack, template))
}

fn imports(space: &Space) -> Vec<String> {
    space.rows(
        "SELECT stack, export_name, source_stack, source_output, leaving FROM current_imports ORDER BY 1, 2",
    )
}

fn network() -> Json {
    exporting(&["Net"], "net=Net")
}

fn app() -> Json {
    importing(things(&["App"]), "App", "net")
}

fn an_export_in_use_neither_changes_nor_goes(space: &Space) {
    deploy(space, "net", &things(&["Net"])).exits(0);
    deploy(space, "net", &network()).exits(0);
    deploy(space, "app", &app()).exits(0).says("Imports");
    deploy(space, "web", &importing(things(&["Web"]), "Web", "net")).exits(0);
    assert_eq!(imports(space), ["app|net|net|Out0|0", "web|net|net|Out0|0"]);

    let (effects, events) = (space.effects(), space.rows("SELECT count(*) FROM events"));
    for template in
        [things(&["Net"]), exporting(&["Net Zone=b"], "net=Net"), exporting(&["Net"], "net=Net.Label")]
    {
        deploy(space, "net", &template).exits(2).says("export net cannot change or go").says("by app, web");
    }
    for line in ["destroy net --yes", "rollback net --yes", "plan net net.json"] {
        space.run(line).exits(2).says("by app, web");
    }
    assert_eq!((space.effects(), space.rows("SELECT count(*) FROM events")), (effects, events));
    deploy(space, "net", &exporting(&["Net Value=new"], "other=Net net=Net")).exits(0);

    // The same value written out changes no resource, and still ends the import.
    let mut literal = things(&["App"]);
    literal["Resources"]["App"]["Properties"]["Uses"] = json!([space.json("show net")["outputs"]["Out1"]]);
    deploy(space, "app", &literal).exits(0).says("No resource changes");
    space.run("destroy web --yes").exits(0);
    assert_eq!(imports(space), [""; 0]);
    deploy(space, "net", &things(&["Net Value=new"])).exits(0);
    space.run("verify").exits(0);
}

fn a_value_that_turns_out_different_is_undone(space: &Space) {
    let net = |spec| exporting(&[spec], "net=Net revision=Net.Revision");
    deploy(space, "net", &net("Net Size=2")).exits(0);
    deploy(space, "app", &app()).exits(0);
    deploy(space, "net", &net("Net Size=3")).exits(0);
    deploy(space, "net", &net("Net Size=1")).exits(1).says("imported by app").says("rolled back");
    assert_eq!(space.labels(), ["App", "Net"]);
    assert_eq!(space.rows("SELECT count(*) FROM export_claims"), ["0"]);
    space.assert_ledger_matches_cloud();
}

fn an_import_is_held_from_the_first_effect_to_the_last(space: &Space) {
    deploy(space, "net", &network()).exits(0);
    space.script("CREATE-App", "hold");
    let running = space.start(&command(space, "app", &app()));
    space.wait_for_effect("CREATE App");
    space.run("destroy net --yes").exits(2).says("imported by app");
    running.signal(Signal::KILL);
    running.wait();
    space.run("destroy net --yes").exits(2).says("imported by app");
    space.release();
    space.run("resume app --yes").exits(0);

    space.script("DELETE-App", "fail");
    deploy(space, "app", &things(&["Other"])).exits(1);
    assert_eq!(imports(space), ["app|net|net|Out0|1"]);
    space.run("destroy net --yes").exits(2).says("imported by app");
    deploy(space, "app", &things(&["Other"])).exits(0);

    space.script("CREATE-App", "fail");
    deploy(space, "app", &app()).exits(1).says("rolled back");
    space.run("destroy net --yes").exits(0);
}

fn what_is_being_changed_is_not_imported_or_taken(space: &Space) {
    deploy(space, "net", &network()).exits(0);
    space.script("CREATE-Net", "hold");
    let running = space.start(&command(space, "net", &exporting(&["Net Zone=b"], "net=Net new=Net")));
    wait_until("the replacement", || space.effects().len() == 2);
    deploy(space, "app", &app()).exits(2).says("being changed by stack net");
    deploy(space, "twin", &exporting(&["Twin"], "new=Twin")).exits(2).says("stack net");
    space.release();
    running.wait().exits(0);
    deploy(space, "app", &app()).exits(0);
}

fn of_two_that_race_exactly_one_wins(space: &Space) {
    deploy(space, "first", &things(&["First"])).exits(0);
    let topic = |name: Json| json!({"T": {"Type": "AWS::SNS::Topic", "Properties": {"DisplayName": name}}});
    for round in 0..6 {
        let name = format!("name{round}");
        let exporter = json!({"Resources": topic(json!("x")), "Outputs": {"O": {"Value": "v", "Export": {"Name": name}}}});
        let race = |lines: [String; 2]| {
            lines.map(|line| space.start(&format!("{line} --target sandbox"))).map(|it| it.wait().code)
        };
        let stacks = [format!("a{round}"), format!("b{round}")];
        let codes = race(stacks.each_ref().map(|stack| command(space, stack, &exporter)));
        assert!(codes == [0, 2] || codes == [2, 0], "{codes:?}");

        let winner = &stacks[usize::from(codes[0] != 0)];
        let importer = json!({"Resources": topic(json!({"Fn::ImportValue": name}))});
        let codes =
            race([command(space, &format!("c{round}"), &importer), format!("destroy {winner} --yes")]);
        assert!(codes == [0, 2] || codes == [2, 0], "{codes:?}");
    }
    assert_eq!(space.rows("SELECT stack FROM current_imports WHERE source_stack IS NULL"), [""; 0]);
    assert_eq!(space.rows("SELECT stack FROM audit_deployments WHERE status <> 'succeeded'"), [""; 0]);
}

/// Runs a command on a terminal, and answers its question once the file `answer` exists.
const AT_A_TERMINAL: &str = "
import os, pty, subprocess, sys, time
keyboard, terminal = pty.openpty()
child = subprocess.Popen(sys.argv[1:], stdin=terminal, stderr=open('asked', 'w'))
while child.poll() is None and os.path.exists('asked') and not os.path.exists('answer'):
    time.sleep(0.01)
os.write(keyboard, b'y\\n')
sys.exit(child.wait())";

/// Has a rival command succeed between another's plan and its approval.
fn overtaken(space: &Space, line: &str, rival: &str) -> Ran {
    let mut python = Command::new(&*PYTHON);
    python.args(["-c", AT_A_TERMINAL, env!("CARGO_BIN_EXE_stackledger")]);
    python.args(line.trim_end_matches(" --yes").split(' ')).current_dir(space.path(""));
    let mut child = python.env_clear().envs(&space.env).stdout(Stdio::null()).spawn().unwrap();
    let said = || fs::read_to_string(space.path("asked")).unwrap_or_default();
    wait_until("the question", || said().contains("Go ahead?"));
    let rival = space.run(rival);
    space.write("answer", "");
    let ran = Ran { code: child.wait().unwrap().code().unwrap(), stdout: String::new(), stderr: said() };
    ["asked", "answer"].into_iter().for_each(|file| fs::remove_file(space.path(file)).unwrap());
    rival.exits(0);
    ran
}

fn a_plan_that_is_overtaken_is_refused_at_its_first_commit(space: &Space) {
    deploy(space, "net", &network()).exits(0);
    let (import, destroy) = (command(space, "app", &app()), "destroy net --yes");
    overtaken(space, destroy, &import).exits(2).says("imported by app");
    space.run("destroy app --yes").exits(0);
    let replace = command(space, "net", &exporting(&["Net Zone=b"], "net=Net"));
    overtaken(space, &import, &replace).exits(2).says("has changed or gone");
    overtaken(space, &import, destroy).exits(2).says("has changed or gone");
    let twin = command(space, "twin", &exporting(&["Twin"], "net=Twin"));
    overtaken(space, &twin, &replace).exits(2).says("stack net exports it");
    assert_eq!(space.labels(), ["Net"]);
    assert_eq!(space.rows("SELECT stack FROM audit_deployments WHERE status <> 'succeeded'"), [""; 0]);
    space.run("show twin").exits(2);
    space.run("verify").exits(0);
}

fn a_rollback_reads_the_export_again(space: &Space) {
    deploy(space, "net", &network()).exits(0);
    deploy(space, "app", &app()).exits(0);
    deploy(space, "app", &things(&["App"])).exits(0);
    space.run("destroy net --yes").exits(0);
    space.run("rollback app --yes").exits(2).says("no export net");
    deploy(space, "net", &network()).exits(0);
    space.run("rollback app --yes").exits(0).says("uses what it is now");
    let uses = &space.json("show app")["resources"]["App"]["properties"]["Uses"];
    assert_eq!(uses[0], space.json("show net")["outputs"]["Out0"]);
    space.run("destroy net --yes").exits(2).says("imported by app");
}

fn late_names_are_held_and_outputs_are_not_pinned(space: &Space) {
    deploy(space, "net", &exporting(&["Net"], "net-1=Net free=Net.Label")).exits(0);
    let mut late = things(&["Key", "App"]);
    late["Resources"]["App"]["Properties"] = json!({
        "Label": "App",
        "Uses": [{"Fn::ImportValue": {"Fn::Sub": "net-${Key.Revision}"}}],
        "Value": {"Fn::GetStackOutput": {"StackName": "net", "OutputName": "Out1"}},
    });
    deploy(space, "app", &late).exits(0);
    let mut held = imports(space);
    held.sort();
    assert_eq!(held, ["app|net-1|net|Out0|0", "app||net|Out1|0"]);
    deploy(space, "app", &late).exits(0).says("Nothing to do");
    deploy(space, "net", &exporting(&["Net"], "net-1=Net")).exits(0);

    space.rows("DELETE FROM imports");
    space.run("verify").exits(1).says("imports");
    space.run("rebuild --yes").exits(0);
    space.run("copy --to copy.db").exits(0);
    space.run("destroy net --yes --ledger copy.db").exits(2).says("imported by app");
}

fn each_place_has_its_own_names(space: &Space) {
    let rehearse = |stack, template: &Json, flags| {
        space.run(&format!("{} --target sandbox {flags}", command(space, stack, template)))
    };
    deploy(space, "prod:net", &network()).exits(0);
    deploy(space, "qa:net", &network()).exits(2).says("qa:net.json:1: cannot export net: stack prod:net");
    rehearse("a:net", &network(), "").exits(0);
    rehearse("b:net", &network(), "").exits(0);
    rehearse("a:far", &app(), "--region eu-west-1")
        .exits(2)
        .says("no export net")
        .says("a:net exports one, but is in the region us-east-1");
    rehearse("c:app", &app(), "").exits(2).says("is in another environment");
    rehearse("a:app", &app(), "").exits(0).says("Imports");
    assert_eq!(space.json("show a:app")["imports"], json!(["net"]));
    space.run("show a:app").exits(0).says("Imports\n  net\n");
    let exporter = space.json("show a:net");
    assert_eq!(exporter["exports"]["net"], exporter["resources"]["Net"]["physical_id"]);
    space.run("show a:net").exits(0).says("Exports\n  net = ");
    assert_eq!(imports(space), ["a:app|net|a:net|Out0|0"]);
    space.run("destroy b:net --yes").exits(0);
    space.run("destroy prod:net --yes").exits(0);
    space.run("destroy a:net --yes").exits(2).says("imported by a:app");
}

on_both_databases!(
    an_export_in_use_neither_changes_nor_goes,
    a_value_that_turns_out_different_is_undone,
    an_import_is_held_from_the_first_effect_to_the_last,
    what_is_being_changed_is_not_imported_or_taken,
    of_two_that_race_exactly_one_wins,
    a_plan_that_is_overtaken_is_refused_at_its_first_commit,
    a_rollback_reads_the_export_again,
    late_names_are_held_and_outputs_are_not_pinned,
    each_place_has_its_own_names,
);

#[test]
fn more_imports_than_one_query_takes_are_all_read_and_held() {
    for space in [Space::sqlite(), Space::postgres()] {
        let template = |output: fn(usize) -> Json| {
            let outputs: Json = (0..520).map(|at| (format!("O{at}"), output(at))).collect();
            json!({"Resources": {"T": {"Type": "AWS::SNS::Topic"}}, "Outputs": outputs})
        };
        let source = template(|at| json!({"Value": format!("v{at}"), "Export": {"Name": format!("e{at}")}}));
        space.write("source.json", source.to_string());
        space.run("deploy source source.json --target sandbox --yes").exits(0);
        space.rehearse(template(|at| json!({"Value": {"Fn::ImportValue": format!("e{at}")}})), "").exits(0);
        assert_eq!(space.json("outputs app"), space.json("outputs source"));
        let refused = space.run("destroy source --yes").exits(2);
        assert_eq!(refused.stderr.matches("imported by app").count(), 520);
    }
}
