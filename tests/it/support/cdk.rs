//! The real CDK.

use std::path::Path;
use std::process::Command;

use super::{Space, finish, tools};

/// Synthesises an app, given by its path in the repository, into the space's `cdk.out`.
pub fn synthesise(space: &Space, app: &str) {
    let modules = tools::installed("cdk", "tests/tools/package.json").join("node_modules");
    let mut node = Command::new("node");
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(app)).current_dir(space.path(""));
    node.env_clear().envs(&space.env).env("NODE_PATH", modules).env("CDK_OUTDIR", space.path("cdk.out"));
    finish(&mut node).exits(0);
}
