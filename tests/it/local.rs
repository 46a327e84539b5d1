//! What is particular to the `Local::` types.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::builtin::kill_before_the_record;
use crate::support::postgres::unprivileged;
use crate::support::{Json, Space, finish, json};

/// Each resource's type is its logical id without the digits.
fn template(resources: Json) -> Json {
    let resource = |(name, properties): (&String, &Json)| {
        let noun = name.trim_end_matches(char::is_numeric);
        let service = if noun == "Command" { "Exec" } else { "FS" };
        (name.clone(), json!({"Type": format!("Local::{service}::{noun}"), "Properties": properties}))
    };
    json!({"Resources": resources.as_object().unwrap().iter().map(resource).collect::<Json>()})
}

fn read(space: &Space, name: &str) -> String {
    fs::read_to_string(space.path(name)).unwrap()
}

fn mode(space: &Space, name: &str) -> u32 {
    fs::metadata(space.path(name)).unwrap().permissions().mode() & 0o7777
}

#[test]
fn bad_properties_are_refused_before_any_change() {
    let space = Space::sqlite();
    fs::File::create(space.path("huge")).unwrap().set_len((64 << 20) + 1).unwrap();
    for (resources, words) in [
        (json!({"File": {"Path": "f", "Mode": "0999"}}), "octal"),
        (json!({"File": {"Path": " "}}), "must not be empty"),
        (json!({"File": {"Path": "~bob/f"}}), "another user's home"),
        (json!({"File": {"Path": "f", "Host": "other"}}), "read-only"),
        (json!({"File": {"Path": "f", "Content": "", "Source": "app.yaml"}}), "together"),
        (json!({"File": {"Path": "f", "Source": "missing"}}), "missing: No such file"),
        (json!({"File": {"Path": "f", "Source": "cloud"}}), "not a regular file"),
        (json!({"File": {"Path": "f", "Source": "huge"}}), "limit of 64 MiB"),
        (json!({"File": {"Path": "f"}, "Directory": {"Path": "./x/../f/"}}), "describe the same object"),
        (json!({"Command": {"Create": []}}), "the program to run"),
        (json!({"Command": {"Create": "touch f"}}), "must be a list"),
        (
            json!({"Command": {"Create": ["true"]}, "File": {"Path": "f", "Source": {"Fn::GetAtt": "Command.Output"}}}),
            "must be known",
        ),
    ] {
        space.deploy(template(resources), "").exits(2).says(words);
    }
    assert!(!space.path("f").exists() && !space.path(".stackledger").exists());
}

#[test]
fn other_spellings_are_no_change_and_a_dropped_mode_is_reset() {
    let space = Space::sqlite();
    let file = |rest: &str| format!("Resources: {{F: {{Type: 'Local::FS::File', Properties: {{{rest}}}}}}}");
    space.deploy(file("Path: f, Mode: 0600, Content: x"), "").exits(0);
    for spelling in ["Path: ~/f, Mode: 600, Content: x", "Path: ./d/..//f, Mode: 0o600, Content: x"] {
        space.deploy(file(spelling), "").exits(0);
    }
    assert_eq!((mode(&space, "f"), space.statuses().len()), (0o600, 1));
    space.deploy(file("Path: f"), "").exits(0);
    assert_eq!((mode(&space, "f"), read(&space, "f")), (0o644, "x".to_owned()));
    space.write("f", "not managed");
    space.run("drift app --exit-code").exits(0);
}

#[test]
fn a_directory_comes_first_and_keeps_what_is_not_managed() {
    let space = Space::sqlite();
    let resources = json!({
        "File": {"Path": "top/inner/f"}, "Directory1": {"Path": {"Fn::Sub": "${Directory2}/inner"}},
        "Directory2": {"Path": "top"},
    });
    space.deploy(template(resources), "").exits(0);
    assert_eq!(space.changes(1), ["added Directory2", "added Directory1", "added File"]);
    space.write("top/inner/theirs", "kept");
    space.run("destroy app --yes").exits(1).says("not empty (theirs)");
    assert_eq!(read(&space, "top/inner/theirs"), "kept");
    space.deploy(template(json!({"File": {"Path": "nowhere/f"}})), "").exits(1).says("there is no directory");
}

#[test]
fn an_implied_order_yields_to_the_templates_own() {
    let space = Space::sqlite();
    let resources = json!({
        "Directory": {"Path": "d"}, "Symlink": {"Path": "link", "Target": "d"},
        "File": {"Path": "d/f", "Content": {"Ref": "Symlink"}},
    });
    space.deploy(template(resources), "").exits(0);
    assert!(read(&space, "link/f").ends_with("/link"));
}

#[test]
fn a_symlink_is_never_followed() {
    let space = Space::sqlite();
    let files =
        |text| template(json!({"Directory": {"Path": "d"}, "File": {"Path": "d/f", "Content": text}}));
    space.write("theirs/f", "precious");
    symlink("theirs/new", space.path("dangling")).unwrap();
    space.deploy(template(json!({"File": {"Path": "dangling"}})), "").exits(1).says("already exists");
    assert!(!space.path("theirs/new").exists());

    space.deploy(files("one"), "").exits(0);
    fs::remove_file(space.path("d/f")).unwrap();
    symlink("../theirs/f", space.path("d/f")).unwrap();
    assert!(!space.run("drift app --exit-code").exits(3).stdout.contains("precious"));
    space.deploy(files("two"), "").exits(0);
    assert_eq!([read(&space, "d/f"), read(&space, "theirs/f")], ["two", "precious"]);

    fs::remove_dir_all(space.path("d")).unwrap();
    symlink("theirs", space.path("d")).unwrap();
    space.deploy(files("three"), "").exits(1);
    space.run("destroy app --yes").exits(1).says("leads elsewhere");
    assert_eq!(read(&space, "theirs/f"), "precious");
}

#[test]
fn another_host_refuses_before_anything_changes() {
    let mut space = Space::sqlite();
    let file = |text| template(json!({"File": {"Path": "f", "Content": text}}));
    space.env.insert("STACKLEDGER_HOST".into(), "first".into());
    space.deploy(file("one"), "").exits(0);
    space.deploy(file("two"), "").exits(0);
    space.env.insert("STACKLEDGER_HOST".into(), "second".into());
    space.deploy(file("three"), "").exits(2).says("on the host first");
    space.run("rollback app --yes").exits(2).says("on the host first");
    space.run("destroy app --yes").exits(2).says("on the host first");
    assert_eq!((read(&space, "f"), space.statuses().len()), ("two".into(), 2));
}

fn sources_are_sealed_once_and_serve_an_undo(space: &Space) {
    let mut files =
        json!({"File1": {"Path": "f1", "Source": "source"}, "File2": {"Path": "f2", "Source": "source"}});
    space.write("source", "first swordfish");
    space.run("init").exits(0);
    space.write("app.yaml", template(files.clone()).to_string());
    space.run("plan app app.yaml").exits(0);
    assert_eq!(space.rows("SELECT count(*) FROM blobs"), ["0"]);
    space.deploy(template(files.clone()), "").exits(0);
    assert_eq!(space.rows("SELECT count(*) FROM blobs WHERE body NOT LIKE '%swordfish%'"), ["2"]);

    space.write("source", "second");
    files["Command"] = json!({"Create": ["false"], "Triggers": [{"Ref": "File1"}, {"Ref": "File2"}]});
    space.deploy(template(files), "").exits(1).says("Create ended with");
    assert_eq!(space.statuses(), ["succeeded", "rolled_back"]);
    assert_eq!([read(space, "f1"), read(space, "f2")], ["first swordfish"; 2]);
}

on_both_databases!(sources_are_sealed_once_and_serve_an_undo);

#[test]
fn large_or_binary_drift_is_recorded_by_its_hash() {
    let space = Space::sqlite();
    let files =
        template(json!({"File1": {"Path": "f1", "Content": "x"}, "File2": {"Path": "f2", "Content": "x"}}));
    space.deploy(&files, "").exits(0);
    space.write("f1", "swordfish".repeat(10_000));
    space.write("f2", b"swordfish\xff");
    space.run("drift app --accept --yes").exits(0).says("Sha256");
    assert_eq!(space.rows("SELECT count(*) FROM events WHERE payload LIKE '%swordfish%'"), ["0"]);
    space.run("drift app --exit-code").exits(0);
    space.deploy(&files, "").exits(0);
    assert_eq!([read(&space, "f1"), read(&space, "f2")], ["x"; 2]);
}

#[test]
fn additive_sets_only_what_the_template_names() {
    let space = Space::sqlite();
    space.write("d/f", "theirs");
    fs::set_permissions(space.path("d/f"), fs::Permissions::from_mode(0o600)).unwrap();
    let resources = json!({
        "Directory1": {"Path": "d"}, "File1": {"Path": "d/f", "Content": "ours"},
        "Directory2": {"Path": "new"}, "File2": {"Path": {"Fn::Sub": "${Directory2}/f"}},
    });
    space.deploy(template(resources), "--additive").exits(0);
    space.run("destroy app --yes").exits(0);
    assert_eq!((read(&space, "d/f"), mode(&space, "d/f")), ("ours".into(), 0o600));
    assert!(!space.path("new").exists());
}

#[test]
fn a_missing_permission_names_the_path() {
    let space = Space::sqlite();
    space.write("app.yaml", template(json!({"File": {"Path": "locked/f"}})).to_string());
    fs::create_dir(space.path("locked")).unwrap();
    // The build's own folder may be closed to another user.
    finish(std::process::Command::new("cp").arg(env!("CARGO_BIN_EXE_stackledger")).arg(space.path("")))
        .exits(0);
    for (name, mode) in [("locked", 0o555), ("", 0o777)] {
        fs::set_permissions(space.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    let mut deploy = unprivileged(space.path("stackledger"));
    deploy
        .args(["deploy", "app", "app.yaml", "--yes"])
        .current_dir(space.path(""))
        .env_clear()
        .envs(&space.env);
    finish(&mut deploy).exits(1).says("locked/f: Permission denied");
}

#[test]
fn a_command_gets_its_words_and_token_and_no_shell() {
    let space = Space::sqlite();
    let mut resources = template(json!({
        "Command1": {"Create": ["echo", "a b; touch f", "$HOME"]},
        "Command2": {"Create": ["printenv", "STACKLEDGER_TOKEN"]},
    }));
    let output = |name: &str| json!({"Value": {"Fn::GetAtt": [name, "Output"]}});
    resources["Outputs"] = json!({"Words": output("Command1"), "Token": output("Command2")});
    space.deploy(&resources, "").exits(0);
    let outputs = space.json("show app")["outputs"].take();
    assert_eq!(outputs["Words"], "a b; touch f $HOME");
    let token = outputs["Token"].as_str().unwrap();
    assert_eq!(token.len(), 36);
    assert_eq!(
        space
            .rows(&format!("SELECT count(*) FROM events WHERE kind = 'intent' AND payload LIKE '%{token}%'")),
        ["1"]
    );
}

#[test]
fn a_command_with_no_read_stays_in_doubt_and_never_runs_twice() {
    let space = Space::postgres();
    space.run("init").exits(0);
    let command =
        |word: &str| template(json!({"Command": {"Create": ["sh", "-c", "echo $0 >> runs", word]}}));
    for (word, runs) in [("create", "create\n"), ("update", "create\nupdate\n")] {
        space.write("app.yaml", command(word).to_string());
        kill_before_the_record(&space, "deploy app app.yaml --yes");
        space.run("resume app --yes").exits(1).says("no Read");
        space.deploy(command(word), "").exits(1).says("in doubt");
        if word == "create" {
            space.run("import app app.yaml --yes --resource Command=by-hand").exits(0);
            space.deploy(command(word), "").exits(0);
        }
        assert_eq!(read(&space, "runs"), runs);
    }
}

#[test]
fn recovery_leaves_a_file_that_somebody_else_made() {
    let space = Space::postgres();
    space.run("init").exits(0);
    space.write("app.yaml", template(json!({"File": {"Path": "f", "Content": "ours"}})).to_string());
    kill_before_the_record(&space, "deploy app app.yaml --yes");
    space.write("f", "theirs");
    space.run("resume app --yes").exits(1).says("already exists");
    assert_eq!(read(&space, "f"), "theirs");
}

#[test]
#[cfg(target_os = "linux")]
fn many_sources_do_not_take_a_thread_each() {
    let space = Space::sqlite();
    let mut resources = json!({"Command": {"Create": ["sh", "-c", "ls /proc/$PPID/task > threads"]}});
    for n in 0..1000 {
        space.write(&format!("source{n}"), "the same");
        resources[format!("File{n}")] = json!({"Path": format!("copy{n}"), "Source": format!("source{n}")});
    }
    space.deploy(template(resources), "").exits(0);
    let threads = read(&space, "threads").lines().count();
    assert!((2..=72).contains(&threads), "{threads} threads");
}
