//! The real CDK, installed from npm under `target`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Space, finish};

static MODULES: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cdk");
    let (wanted, installed) = (include_str!("../../tools/package.json"), home.join("installed.json"));
    if fs::read_to_string(&installed).ok().as_deref() != Some(wanted) {
        fs::create_dir_all(&home).unwrap();
        fs::write(home.join("package.json"), wanted).unwrap();
        finish(Command::new("npm").args(["install", "--no-audit", "--no-fund"]).current_dir(&home)).exits(0);
        fs::write(installed, wanted).unwrap();
    }
    home.join("node_modules")
});

/// Synthesises an app, given by its path in the repository, into the space's `cdk.out`.
pub fn synthesise(space: &Space, app: &str) {
    let mut node = Command::new("node");
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(app)).current_dir(space.path(""));
    node.env_clear().envs(&space.env).env("NODE_PATH", &*MODULES).env("CDK_OUTDIR", space.path("cdk.out"));
    finish(&mut node).exits(0);
}
