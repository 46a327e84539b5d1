//! Finds the keys that seal secrets, and makes the first one.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::error::{EngineError, Result};
use crate::model::seal::{Key, Keyring, SealError};
use crate::source::files::write_atomically;

#[derive(Clone)]
pub enum KeySource {
    File(PathBuf),
    /// The text of `STACKLEDGER_KEY`.
    Inline(String),
}

impl KeySource {
    /// Newest first. A file that does not exist holds none.
    pub fn read(&self) -> Result<Vec<Key>> {
        let (text, origin) = match self {
            Self::Inline(text) => (text.clone(), "STACKLEDGER_KEY".to_owned()),
            Self::File(path) => match fs::read(path) {
                Ok(bytes) => (
                    encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
                    format!("the key file {}", path.display()),
                ),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
                Err(error) => {
                    return Err(EngineError::refused(format!(
                        "cannot read the key file {}: {error}",
                        path.display()
                    )));
                }
            },
        };
        let keys = text
            .split(|c: char| c == ',' || c.is_whitespace())
            .filter(|word| !word.is_empty())
            .map(Key::parse);
        match keys.collect::<Result<Vec<_>, _>>() {
            Ok(keys) if keys.is_empty() => Err(EngineError::refused(format!("{origin} holds no key"))),
            read => read.map_err(|error| EngineError::refused(format!("{origin} is not valid: {error}"))),
        }
    }

    /// `known` has the ids of the ledger's keys. With any there, a new key is never made or accepted
    /// silently, since others would then be unable to open what it seals.
    pub fn keyring(&self, known: BTreeSet<String>, make_on_need: bool) -> Result<Keyring> {
        let (keys, source) = (self.read()?, self.clone());
        let newest = keys.first().cloned();
        let belongs = known.is_empty() || keys.iter().any(|key| known.contains(key.id()));
        Ok(Keyring::new(keys, move || match &newest {
            _ if !belongs => Err(SealError::NoKey(format!(
                "this ledger's secrets are sealed with key {}, and {}; pass that key with --key-file or \
                 STACKLEDGER_KEY or, if it is lost, run `stackledger key rotate` and give the secrets again",
                known.iter().cloned().collect::<Vec<_>>().join(" or "),
                if newest.is_some() { "a different key was given" } else { "no key was found" },
            ))),
            Some(key) => Ok(key.clone()),
            None if make_on_need => source.make_first().map_err(|error| SealError::NoKey(error.to_string())),
            None => Err(SealError::NoKey(
                "secrets are sealed with a key that the whole team shares, and none was found; \
                 run `stackledger init` to make one, or pass it with --key-file or STACKLEDGER_KEY"
                    .into(),
            )),
        }))
    }

    /// Returns the newest key, having made one if there was none. Of two processes that race, one wins
    /// and the other reads its key.
    pub fn make_first(&self) -> Result<Key> {
        if let (Self::File(path), true) = (self, self.read()?.is_empty()) {
            make_folder_for(path)?;
            match write_new(path, &Key::new(rand::random())) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(EngineError::refused(format!(
                        "cannot write the key file {}: {error}",
                        path.display()
                    )));
                }
                _ => tracing::info!(path = %path.display(), "made a key"),
            }
        }
        self.read()?.into_iter().next().ok_or_else(|| EngineError::refused("the key file has disappeared"))
    }
}

/// The key is durable before anything is sealed with it. A temporary file has mode 0600.
fn write_new(path: &Path, key: &Key) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", key.encoded())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    File::open(folder)?.sync_all()
}

/// Puts a key first in the key file, which is replaced whole or not at all.
pub fn prepend_key(path: &Path, key: &Key) -> io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    // Of two rotations at once, neither may lose the other's key.
    let folder = File::open(path.parent().unwrap_or(&path))?;
    folder.lock()?;
    let older = KeySource::File(path.clone()).read().map_err(io::Error::other)?;
    let keys: Vec<String> = [key].into_iter().chain(&older).map(Key::encoded).collect();
    write_atomically(&path, &(keys.join(",") + "\n"))?;
    folder.sync_all()
}

/// Makes the folder of a ledger, sandbox or key file. Our own folder is kept out of git.
pub fn make_folder_for(file: &Path) -> Result<()> {
    let Some(folder) = file.parent().filter(|folder| !folder.as_os_str().is_empty()) else { return Ok(()) };
    let ignore = folder.join(".gitignore");
    let is_ours = folder.ends_with(".stackledger");
    let made = fs::create_dir_all(folder)
        .and_then(|()| if is_ours && !ignore.exists() { fs::write(ignore, "*\n") } else { Ok(()) });
    made.map_err(|error| {
        EngineError::Failed(format!("cannot make the folder for {}: {error}", file.display()))
    })
}
