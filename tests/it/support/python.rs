//! The Python packages that the AWS tests use.

use std::path::PathBuf;

use super::tools;

/// The `bin` folder of their virtual environment.
pub fn programs() -> PathBuf {
    tools::installed("python", "tests/tools/requirements.txt").join("bin")
}
