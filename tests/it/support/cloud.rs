//! The fake cloud behind `Test::Fake::Thing`; `tests/plugins/thing/handler.py` lists what it can be told to do.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::tools::{self, OnDemand};
use super::{Json, Space, finish, json, wait_until};

/// Python itself, not a version manager's shim, which is slow and needs the user's environment.
static FOUND_PYTHON: LazyLock<Option<String>> = LazyLock::new(|| {
    let asked = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output().ok()?;
    asked.status.success().then(|| String::from_utf8_lossy(&asked.stdout).trim().to_owned())
});

pub static PYTHON: OnDemand<String> =
    OnDemand::new(|| FOUND_PYTHON.clone().unwrap_or_else(|| tools::leave_out("python3")));

/// The handler where there is no Python, so that only the tests which call the plugin are left out.
const STAND_IN: &str = r#"#!/bin/sh
printf python3 > "${0%/*}/lacked"
echo '{"status": "FAILED", "errorCode": "InvalidRequest", "message": "there is no python3"}'
"#;

/// A child process writes it: a file that this process had open could not be run by a test that forked meanwhile.
pub fn write_executable(path: &Path, text: &str) {
    finish(
        Command::new("/bin/sh")
            .args(["-c", r#"printf %s "$1" > "$0.$$" && chmod +x "$0.$$" && mv "$0.$$" "$0""#])
            .arg(path)
            .arg(text),
    )
    .exits(0);
}

static HANDLER: OnDemand<PathBuf> = OnDemand::new(|| {
    let (name, text) = match &*FOUND_PYTHON {
        Some(python) => {
            ("thing-handler", format!("#!{python} -SE\n{}", include_str!("../../plugins/thing/handler.py")))
        }
        None => ("thing-stand-in", STAND_IN.to_owned()),
    };
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    write_executable(&path, &text);
    path
});

/// Sets up an empty cloud and its plugin, and returns the providers folder.
pub fn install(root: &Path) -> String {
    fs::create_dir_all(root.join("cloud/script")).unwrap();
    fs::write(
        root.join("cloud/cloud.json"),
        json!({"things": {}, "answers": {}, "requests": [], "effects": []}).to_string(),
    )
    .unwrap();
    fs::create_dir_all(root.join("providers/thing")).unwrap();
    fs::write(root.join("providers/thing/schema.json"), include_str!("../../plugins/thing/schema.json"))
        .unwrap();
    symlink(&*HANDLER, root.join("providers/thing/handler")).unwrap();
    tools::watch(root.join("providers/thing/lacked"));
    root.join("providers").display().to_string()
}

/// A template of things, each written `Label Property=value Uses=Other,Another DeletionPolicy=Retain`.
pub fn things(resources: &[&str]) -> Json {
    let resource = |spec: &&str| {
        let mut words = spec.split_whitespace();
        let label = words.next().unwrap();
        let mut body = json!({"Type": "Test::Fake::Thing", "Properties": {"Label": label}});
        for (key, value) in words.map(|word| word.split_once('=').unwrap()) {
            match key {
                "Uses" => {
                    body["Properties"][key] = value.split(',').map(|used| json!({"Ref": used})).collect()
                }
                "Colours" => body["Properties"][key] = value.split(',').collect(),
                "DependsOn" | "DeletionPolicy" | "UpdateReplacePolicy" => body[key] = json!(value),
                _ => body["Properties"][key] = json!(value),
            }
        }
        (label.to_owned(), body)
    };
    json!({"Resources": resources.iter().map(resource).collect::<Json>()})
}

impl Space {
    /// Has `things` by id, `effects` and every one of the `requests`.
    pub fn cloud(&self) -> Json {
        serde_json::from_slice(&fs::read(self.path("cloud/cloud.json")).unwrap()).unwrap()
    }

    /// Tells the cloud how to behave, as in `script("CREATE-Db", "throttle pending")`.
    pub fn script(&self, action_and_label: &str, behaviours: &str) {
        self.write(&format!("cloud/script/{action_and_label}"), behaviours);
    }

    /// Lets the calls that were told to `hold` answer.
    pub fn release(&self) {
        self.write("cloud/release", "");
    }

    /// Each change that the cloud has made, as `ACTION Label`.
    pub fn effects(&self) -> Vec<String> {
        serde_json::from_value(self.cloud()["effects"].take()).unwrap()
    }

    pub fn wait_for_effect(&self, effect: &str) {
        wait_until(effect, || self.effects().iter().any(|made| made == effect));
    }

    /// The labels of the things that exist, sorted.
    pub fn labels(&self) -> Vec<String> {
        let cloud = self.cloud();
        let mut labels: Vec<_> = cloud["things"]
            .as_object()
            .unwrap()
            .values()
            .map(|thing| thing["Label"].as_str().unwrap().to_owned())
            .collect();
        labels.sort();
        labels
    }

    /// The ledger tracks exactly the things that exist, with their properties as they are.
    #[track_caller]
    pub fn assert_ledger_matches_cloud(&self) {
        let visible = |properties: &Json| {
            ["Label", "Zone", "Size", "Value", "Uses"].map(|name| properties[name].clone())
        };
        let rows = self.rows(
            "SELECT physical_id, properties FROM current_resources WHERE resource_type = 'Test::Fake::Thing'",
        );
        let rows = rows.iter().map(|row| row.split_once('|').unwrap());
        let tracked: BTreeMap<_, _> = rows
            .map(|(id, properties)| (id.to_owned(), visible(&serde_json::from_str(properties).unwrap())))
            .collect();
        let cloud = self.cloud();
        let real: BTreeMap<_, _> = cloud["things"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(id, thing)| (id.clone(), visible(thing)))
            .collect();
        assert_eq!(tracked, real);
    }
}
