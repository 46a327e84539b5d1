//! Reads the source, and holds it to the layers that `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Each top-level module, with the others that it may import.
const LAYERS: &[(&str, &str)] = &[
    ("model", ""),
    ("ambient", "model"),
    ("warnings", "model"),
    ("ledger", "model ambient warnings"),
    ("provider", "model ambient warnings ledger"),
    ("source", "model ambient warnings ledger provider"),
    ("engine", "model ambient warnings ledger provider source"),
    ("stacks", "model ambient warnings ledger provider source engine"),
    ("app", "model ambient warnings ledger provider source engine stacks"),
    ("api", "model app provider"),
    ("cli", "model app"),
];
const IO: &[&str] = &["std::fs", "std::process", "std::env", "std::net", "tokio", "sqlx"];
const SQL: &[&str] =
    &["SELECT ", "INSERT INTO ", "UPDATE ", "DELETE FROM ", "CREATE TABLE ", "ALTER TABLE ", "PRAGMA "];
const WITH_SQL: &[&str] = &["ledger::", "provider::sandbox::", "provider::postgres::"];

/// The parts of a path, such as `model`, `plan` and `Planner`.
type Segments = Vec<String>;

/// A source file, without its comments and its test code.
#[derive(Default)]
struct Module {
    file: String,
    /// Every path that it names, from the crate's root if it is ours. `pub use` lines are left out.
    paths: Vec<Segments>,
    /// What its `pub use` lines name.
    reexports: Vec<Segments>,
    /// Each item's keyword and name.
    items: Vec<(String, String)>,
    /// Its string literals, but for those in attributes, which are help text.
    strings: Vec<String>,
}

/// Words, string literals, `::` and single marks.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let after = |from: usize, end: &str| from + text[from..].find(end).expect("it is closed") + end.len();
        let word = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        let hashes = text[word..].bytes().take_while(|byte| *byte == b'#').count();
        let length = match first {
            '/' if text.starts_with("//") => after(0, "\n"),
            '/' if text.starts_with("/*") => after(0, "*/"),
            _ if matches!(&text[..word], "r" | "br") && text[word + hashes..].starts_with('"') => {
                after(word + hashes + 1, &format!("\"{}", "#".repeat(hashes)))
            }
            '"' => {
                let mut at = 1;
                while text.as_bytes()[at] != b'"' {
                    at += 1 + usize::from(text.as_bytes()[at] == b'\\');
                }
                at + 1
            }
            '\'' if text.starts_with("'\\") => after(3, "'"),
            '\'' if text.chars().nth(2) == Some('\'') => after(1, "'"),
            ':' if text.starts_with("::") => 2,
            _ => word.max(first.len_utf8()),
        };
        let (token, rest) = text.split_at(length);
        let is_comment = first == '/' && length > 1;
        tokens.extend((!is_comment && !first.is_whitespace()).then_some(token));
        text = rest;
    }
    tokens
}

/// What follows the first of `ends` that is outside all brackets.
fn skip<'t>(tokens: &'t [&'t str], ends: &[&str]) -> &'t [&'t str] {
    let mut depth = 0;
    let last = tokens.iter().position(|token| {
        depth += i32::from(["(", "[", "{"].contains(token)) - i32::from([")", "]", "}"].contains(token));
        depth <= 0 && ends.contains(token)
    });
    &tokens[last.map_or(tokens.len(), |last| last + 1)..]
}

/// Reads a path, or each path of a tree such as `a::{b, c::d}`, and returns what follows it.
fn read_paths<'t>(mut rest: &'t [&'t str], mut path: Segments, found: &mut Vec<Segments>) -> &'t [&'t str] {
    if rest[0] == "{" {
        while rest[0] != "}" && rest[1] != "}" {
            rest = read_paths(&rest[1..], path.clone(), found);
            rest = rest.strip_prefix(&["as"]).map_or(rest, |renamed| &renamed[1..]);
        }
        return &rest[if rest[0] == "}" { 1 } else { 2 }..];
    }
    match rest[0] {
        "crate" => path.clear(),
        "super" => _ = path.pop(),
        "self" => {}
        name => path.push(name.to_owned()),
    }
    if rest.get(1) == Some(&"::") {
        return read_paths(&rest[2..], path, found);
    }
    found.push(path);
    &rest[1..]
}

/// Reads a module, and those that it declares.
fn read_module(path: Segments, all: &mut BTreeMap<Segments, Module>) {
    let (root, stem) = (Path::new(env!("CARGO_MANIFEST_DIR")), format!("src/{}", path.join("/")));
    let files = [format!("{stem}.rs"), format!("{stem}/mod.rs"), "src/lib.rs".to_owned()];
    let file = files.into_iter().take(2 + usize::from(path.is_empty())).find(|it| root.join(it).is_file());
    let mut module = Module { file: file.expect("each module has a file"), ..Module::default() };
    let text = std::fs::read_to_string(root.join(&module.file)).unwrap();
    let tokens = tokens(&text);
    let children: Vec<&str> = tokens.windows(2).filter(|it| it[0] == "mod").map(|it| it[1]).collect();
    let base = |first| match ["self", "super"].contains(&first) || children.contains(&first) {
        true => path.clone(),
        false => Vec::new(),
    };
    let mut rest = &tokens[..];
    while let [token, next @ ..] = rest {
        rest = match rest {
            ["#", "[", "cfg", "(", "test", ..] | ["#", "[", "cfg", "(", "any" | "all", "(", "test", ..] => {
                skip(next, &[";", "}"])
            }
            ["#", "[", ..] => skip(next, &["]"]),
            ["pub", "use", tree @ ..] | ["pub", "(", _, ")", "use", tree @ ..] => {
                read_paths(tree, base(tree[0]), &mut module.reexports)
            }
            ["mod", name, ";", ..] => {
                read_module([&path[..], &[name.to_string()]].concat(), all);
                next
            }
            ["struct" | "enum" | "trait" | "type" | "fn" | "const" | "static", name, ..] => {
                module.items.push((token.to_string(), name.to_string()));
                next
            }
            [_, "::", ..] => read_paths(rest, base(token), &mut module.paths),
            _ => {
                module.strings.extend(token.contains('"').then(|| token.to_string()));
                next
            }
        };
    }
    all.insert(path, module);
}

fn modules() -> BTreeMap<Segments, Module> {
    let mut all = BTreeMap::new();
    read_module(Vec::new(), &mut all);
    all
}

/// The module that defines what a path names, through any `pub use`. None for another crate's.
fn definition<'m>(all: &'m BTreeMap<Segments, Module>, path: &[String]) -> Option<&'m Segments> {
    let (at, module) = (1..=path.len()).rev().find_map(|length| all.get_key_value(&path[..length]))?;
    let Some(name) = path.get(at.len()) else { return Some(at) };
    let defines = |found: &&Segments| all[*found].items.iter().any(|(_, item)| item == name);
    let reexported = module.reexports.iter().find_map(|from| match from.split_last()? {
        (last, _) if last == name && from != path => definition(all, from),
        (last, source) if last == "*" => {
            definition(all, &[source, std::slice::from_ref(name)].concat()).filter(defines)
        }
        _ => None,
    });
    reexported.or(Some(at))
}

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults = Vec::from_iter(BTreeSet::from_iter(faults));
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn a_module_imports_only_the_layers_below_it() {
    let (all, mut faults) = (modules(), Vec::new());
    for (at, module) in all.iter().filter(|(at, _)| !at.is_empty()) {
        let (_, allowed) = LAYERS.iter().find(|(layer, _)| *layer == at[0]).expect(&module.file);
        let ours = module.paths.iter().chain(&module.reexports).filter(|path| path.len() > 1);
        for path in ours.filter(|path| all.contains_key(&path[..1]) && path[0] != at[0]) {
            if !allowed.split(' ').any(|layer| layer == path[0]) {
                faults.push(format!("{}: {} may not import {}", module.file, at[0], path.join("::")));
            }
        }
    }
    assert_none(faults);
}

#[test]
fn the_model_does_no_io() {
    let (all, mut faults) = (modules(), Vec::new());
    for module in all.values().filter(|module| module.file.starts_with("src/model/")) {
        let paths = module.paths.iter().map(|path| path.join("::"));
        let io = paths.filter(|path| IO.iter().any(|io| path.starts_with(io)));
        faults.extend(io.map(|path| format!("{} uses {path}", module.file)));
    }
    assert_none(faults);
}

#[test]
fn imports_form_no_circle() {
    let (all, mut faults) = (modules(), Vec::new());
    // An edge joins two files or folders of one folder, and has an import as its example.
    let mut edges: BTreeMap<&[String], BTreeMap<&[String], String>> = BTreeMap::new();
    for (from, module) in &all {
        for path in &module.paths {
            let Some(to) = definition(&all, path).filter(|to| *to != from) else { continue };
            let shared = from.iter().zip(to).take_while(|(one, other)| one == other).count();
            let folder: Vec<&str> = from[..shared].iter().map(String::as_str).collect();
            if let ["model"]
            | ["model", "desired" | "diff" | "plan" | "review", ..]
            | ["engine" | "stacks", ..] = folder[..]
            {
                let [from, to] = [from, to].map(|end| &end[..end.len().min(shared + 1)]);
                let example = format!("{} imports {}", module.file, path.join("::"));
                edges.entry(from).or_default().entry(to).or_insert(example);
            }
        }
    }
    assert!(edges.len() > 30, "the imports were not found");
    for start in edges.keys() {
        // Breadth first, for the shortest circle through each.
        let (mut routes, mut seen) = (vec![(*start, Vec::new())], BTreeSet::new());
        while !routes.is_empty() && !seen.contains(start) {
            let (at, route) = routes.remove(0);
            for (to, example) in edges.get(at).into_iter().flatten().filter(|(to, _)| seen.insert(**to)) {
                let mut route = [&route[..], &[example.as_str()]].concat();
                route.sort();
                faults.extend((to == start).then(|| format!("a circle: {}", route.join("; "))));
                routes.push((to, route));
            }
        }
    }
    assert_none(faults);
}

#[test]
fn each_type_name_is_defined_once() {
    let (all, mut files) = (modules(), BTreeMap::<&str, Vec<&str>>::new());
    for module in all.values() {
        let types = module.items.iter().filter(|(kind, _)| ["struct", "enum", "trait"].contains(&&**kind));
        types.for_each(|(_, name)| files.entry(name).or_default().push(&module.file));
    }
    // The `aws` feature chooses between two of that name.
    files.retain(|name, files| *name != "$" && files.len() > 1 + usize::from(*name == "Aws"));
    assert_none(files.iter().map(|(name, files)| format!("{name} is defined in {}", files.join(", "))));
}

#[test]
fn sql_stays_with_the_databases() {
    let (all, mut faults, mut allowed) = (modules(), Vec::new(), 0);
    for (at, module) in &all {
        let sql = module.strings.iter().filter(|text| SQL.iter().any(|keyword| text.contains(keyword)));
        if WITH_SQL.iter().any(|owner| format!("{}::", at.join("::")).starts_with(owner)) {
            allowed += sql.count();
        } else {
            faults.extend(sql.map(|text| format!("{} has SQL: {text}", module.file)));
        }
    }
    assert!(allowed > 0, "the ledger's own SQL was not found");
    assert_none(faults);
}
