//! Pins what programs depend on: flags, JSON shapes and view columns. A snapshot here may only ever gain lines.

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::{Json, Space, finish};

fn commands(space: &Space, parent: &str) -> Vec<String> {
    let help = space.run(&format!("{parent} --help")).exits(0).stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let own = names.filter(|name| *name != "help").map(|name| format!("{parent} {name}").trim().to_owned());
    own.flat_map(|name| [vec![name.clone()], commands(space, &name)].concat()).collect()
}

fn flags(space: &Space, command: &str) -> BTreeSet<String> {
    let help = space.run(&format!("{command} -h")).exits(0).stdout;
    let lines = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    lines.map(|line| line.trim().split("  ").next().unwrap().to_owned()).collect()
}

#[test]
fn every_command_keeps_its_flags_and_has_an_example() {
    let space = &Space::sqlite();
    let everywhere = flags(space, "");
    let mut lines: Vec<String> = everywhere.iter().map(|flag| format!("* {flag}")).collect();
    for command in commands(space, "") {
        let help = space.run(&format!("{command} --help")).exits(0).stdout;
        let examples = help.split_once("\nExample").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("stackledger {command}")), "{help}");
        let usage = help.lines().find_map(|line| line.strip_prefix("Usage: stackledger ")).unwrap();
        lines.push(usage.to_owned());
        lines.extend(flags(space, &command).difference(&everywhere).map(|flag| format!("{command} {flag}")));
    }
    insta::assert_snapshot!("flags", lines.join("\n"));
}

/// The path to each leaf. A key with a capital letter is one that a template chose.
fn paths(json: &Json, path: String, found: &mut BTreeSet<String>) {
    match json {
        Json::Array(items) => items.iter().for_each(|item| paths(item, format!("{path}[]"), found)),
        Json::Object(members) => {
            for (key, member) in members {
                if key.contains(char::is_uppercase) && !member.is_object() {
                    continue;
                }
                paths(
                    member,
                    format!("{path}.{}", if key.contains(char::is_uppercase) { "*" } else { key }),
                    found,
                );
            }
        }
        _ => {}
    }
    let kind = ["null", "boolean", "number", "string", "array", "object"];
    let is = [
        json.is_null(),
        json.is_boolean(),
        json.is_number(),
        json.is_string(),
        json.is_array(),
        json.is_object(),
    ];
    found.insert(format!("{path}: {}", kind[is.iter().position(|it| *it).unwrap()]));
}

fn deployed(space: Space) -> Space {
    space.rehearse(include_str!("../templates/review/old.yaml"), "-m first").exits(0);
    space.rehearse(include_str!("../templates/review/new.yaml"), "--allow-data-loss").exits(0);
    space.write("old.yaml", include_str!("../templates/review/old.yaml"));
    space
}

#[test]
fn every_json_result_keeps_its_shape() {
    let space = deployed(Space::sqlite());
    let id = space.json("show app")["resources"].as_object().unwrap().keys().next().unwrap().clone();
    let mut found = BTreeSet::new();
    let results = [
        "blame app ID",
        "checkpoint --out checkpoint.json",
        "diff old.yaml app.yaml",
        "drift app",
        "history app",
        "history app --events",
        "history app ID",
        "init",
        "list",
        "migrate",
        "plan app old.yaml",
        "protect app",
        "show app",
        "show app --template",
        "validate app.yaml",
        "verify",
    ];
    for command in results {
        paths(&space.json(&command.replace("ID", &id)), format!("{command} $"), &mut found);
    }
    insta::assert_snapshot!("json", Vec::from_iter(found).join("\n"));
}

#[test]
fn the_views_keep_their_columns_on_both_databases() {
    let (sqlite, postgres) = (deployed(Space::sqlite()), deployed(Space::postgres()));
    let columns = sqlite.rows(
        "SELECT v.name || '.' || c.name FROM sqlite_master v, pragma_table_info(v.name) c \
         WHERE v.type = 'view' ORDER BY v.name, c.cid",
    );
    let same = "SELECT table_name || '.' || column_name FROM information_schema.columns \
                JOIN information_schema.views USING (table_schema, table_name) \
                WHERE table_schema = 'public' ORDER BY table_name, ordinal_position";
    assert_eq!(columns, postgres.rows(same));
    insta::assert_snapshot!("views", columns.join("\n"));
}

#[test]
fn bash_completes_commands_and_flags() {
    let space = Space::sqlite();
    space.write("completions", space.run("completions bash").exits(0).stdout);
    let complete = |words: &str| {
        let script = format!(
            "source completions; COMP_WORDS=(stackledger {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _stackledger stackledger \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        finish(Command::new("bash").args(["-c", &script]).current_dir(space.path(""))).exits(0).stdout
    };
    assert_eq!(complete("rollb"), "rollback\n");
    assert_eq!(complete("rollback --dry"), "--dry-run\n");
    space.run("completions zsh").exits(0).says("#compdef stackledger");
    space.run("completions cmd").exits(2).says("bash");
    space.run("--version").exits(0).says(env!("CARGO_PKG_VERSION"));
}
