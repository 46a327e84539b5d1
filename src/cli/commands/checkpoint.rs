//! `checkpoint`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Args;
use serde_json::json;

use crate::cli::files::read_text;
use crate::cli::options::FormatFlag;
use crate::cli::reading::existing;
use crate::cli::terminal::{clean, plural};
use crate::cli::{Exit, terminal};
use crate::engine::{Engine, EngineError, Result};
use crate::ledger;

/// Write the last hash of each stack to a file, to keep elsewhere for `verify`
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger checkpoint --out 2026-03.checkpoint")]
pub struct CheckpointArgs {
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    format: FormatFlag,
}

pub fn read_checkpoint(path: &Path) -> Result<ledger::Checkpoint> {
    let refused =
        |why: String| EngineError::refused(format!("{} is not a checkpoint: {why}", path.display()));
    let checkpoint: ledger::Checkpoint =
        serde_json::from_str(&read_text(path)?.text).map_err(|error| refused(error.to_string()))?;
    match checkpoint.version {
        ledger::Checkpoint::VERSION => Ok(checkpoint),
        other => Err(refused(format!("its version is {other}; upgrade stackledger"))),
    }
}

/// An earlier checkpoint is replaced whole or not at all.
fn write(path: &Path, checkpoint: &ledger::Checkpoint) -> io::Result<()> {
    let text = serde_json::to_string_pretty(checkpoint)? + "\n";
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return fs::write(path, text);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

impl CheckpointArgs {
    pub async fn run(self, engine: &Engine) -> Result<Exit> {
        let file = self.out.to_string_lossy();
        let is_taken = fs::metadata(&self.out).is_ok_and(|found| found.is_file() && found.len() > 0);
        if is_taken && read_checkpoint(&self.out).is_err() {
            return Err(EngineError::refused(format!(
                "{file} exists and is not a checkpoint; name another file"
            )));
        }
        let checkpoint = existing(engine).await?.checkpoint(engine.ambient.now()).await?;
        write(&self.out, &checkpoint)
            .map_err(|error| EngineError::Failed(format!("cannot write {file}: {error}")))?;
        let stacks = checkpoint.stacks.len();
        if self.format.is_json() {
            terminal::print_json(&json!({"file": file, "stacks": stacks, "taken_at": checkpoint.taken_at}));
        } else {
            terminal::note(&format!(
                "Wrote {}, which covers {}. Keep it where the database's owner cannot change it.",
                clean(&file),
                plural(stacks, "stack")
            ));
        }
        Ok(Exit::Done)
    }
}
