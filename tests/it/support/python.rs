//! The Python packages that the tests use, in a virtual environment under `target`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::finish;

const REQUIREMENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/requirements.txt");

/// The environment's `bin` folder. It is installed from PyPI on first use.
pub fn programs() -> &'static Path {
    static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
        let (wanted, installed) = (fs::read(REQUIREMENTS).unwrap(), home.join("requirements.txt"));
        if fs::read(&installed).ok().as_ref() != Some(&wanted) {
            finish(Command::new("python3").args(["-m", "venv"]).arg(&home)).exits(0);
            let install = ["install", "-q", "--no-compile", "-r", REQUIREMENTS];
            finish(Command::new(home.join("bin/pip")).args(install)).exits(0);
            fs::write(installed, wanted).unwrap();
        }
        home.join("bin")
    });
    &PROGRAMS
}
