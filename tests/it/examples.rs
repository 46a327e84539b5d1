//! The examples, run as their documentation says.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::cloud::PYTHON;
use crate::support::postgres::{psql, shared};
use crate::support::{Space, finish, tools};

fn with_example(name: &str) -> Space {
    let space = Space::sqlite();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name);
    finish(Command::new("cp").arg("-R").arg(example).arg(space.path(name))).exits(0);
    space
}

#[test]
fn a_site_is_released_and_rolled_back_with_no_working_tree() {
    let space = with_example("site");
    let served = |name: &str| fs::read_to_string(space.path("served/current").join(name)).unwrap();
    let first = fs::read_to_string(space.path("site/pages/index.html")).unwrap();
    space.run("deploy site site/site.yaml --yes -p Root=../served").exits(0);
    assert_eq!([served("index.html"), served("version.txt")], [&first, "v1\n"]);

    space.write("site/pages/index.html", "second");
    space.run("deploy site site/site.yaml --yes -p Release=v2").exits(0);
    assert_eq!([served("index.html"), served("version.txt")], ["second", "v2\n"]);
    let order =
        space.rows("SELECT kind || ' ' || logical_id FROM audit_changes WHERE deployment = 2 ORDER BY seq");
    assert_eq!(
        order[3], "modified Current",
        "the switch comes between the new release and the old: {order:?}"
    );
    assert!(!space.path("served/release-v1").exists());

    fs::remove_dir_all(space.path("site")).unwrap();
    let mut rollback = space.command("rollback site --yes");
    finish(
        rollback.current_dir(space.path("cloud")).env("STACKLEDGER_KEY_FILE", space.path(".stackledger/key")),
    )
    .exits(0);
    assert_eq!([served("index.html"), served("version.txt")], [&first, "v1\n"]);
    space.run("destroy site --yes").exits(0);
    assert!(!space.path("served").exists());
}

#[test]
fn a_team_gets_its_roles_and_database() {
    let (space, server) = (with_example("team"), shared());
    let url = server.url("postgres");
    let passwords = "-p AppPassword=first-secret -p ReportsPassword=second-secret";
    space.run(&format!("deploy team team/team.yaml --yes -p Connection={url} {passwords}")).exits(0);
    let app = space.run("outputs team AppUrl").exits(0).stdout;
    psql(app.trim(), "CREATE TABLE people (email citext)").exits(0);
    let reports = app.trim().replace("shop_app", "shop_reports");
    psql(&reports, "CREATE TABLE more (id int)").says("read-only transaction");
    psql(&url, "CREATE ROLE shop_stranger LOGIN").exits(0);
    psql(&app.trim().replace("shop_app", "shop_stranger"), "SELECT 1").says("CONNECT privilege");
    space.run("drift team --exit-code").exits(0);
    space.run("destroy team --yes").exits(0);
    let left = psql(&url, "SELECT rolname FROM pg_roles WHERE rolname LIKE 'shop%'").exits(0);
    assert_eq!(left.stdout, "shop_stranger\n");
}

/// Takes a plugin through create, update, drift, refresh and delete, and looks at its file each time.
fn exercise(space: &Space, noun: &str, parameter: &str, extension: &str) {
    let run = |line: &str| space.run(&format!("--providers plugins/providers {line}"));
    let deploy = |flags: &str| run(&format!("deploy app plugins/{noun}.yaml --yes {flags}")).exits(0);
    deploy(&format!("-p {parameter}=first"));
    let file = space.path(format!("notes/{}.{extension}", run("outputs app Id").exits(0).stdout.trim()));
    assert_eq!(fs::read_to_string(&file).unwrap(), "first");
    deploy(&format!("-p {parameter}=second"));
    fs::write(&file, "by hand").unwrap();
    run("drift app --exit-code").exits(3).says("by hand");
    deploy("--refresh");
    assert_eq!(fs::read_to_string(&file).unwrap(), "second");
    fs::remove_file(&file).unwrap();
    deploy("--refresh");
    assert_eq!(fs::read_dir(space.path("notes")).unwrap().count(), 1);
    run("destroy app --yes").exits(0);
    assert_eq!(fs::read_dir(space.path("notes")).unwrap().count(), 0);
}

fn with_python_from(folder: &Path) -> Space {
    let mut space = with_example("plugins");
    space.env.insert("PATH".into(), format!("{}:{}", folder.display(), space.env["PATH"]));
    space
}

#[test]
fn the_plugin_in_plain_python_works() {
    exercise(&with_python_from(Path::new(&*PYTHON).parent().unwrap()), "note", "Text", "txt");
}

#[test]
fn the_plugin_on_the_cloudformation_library_works() {
    let home = tools::installed("cloudformation-python", "examples/plugins/providers/label/requirements.txt");
    exercise(&with_python_from(&home.join("bin")), "label", "Colour", "label");
}
