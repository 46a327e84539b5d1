//! The files that an image is built from, named by their content.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use super::ImageSource;
use super::ignore::IgnoreFile;
use crate::model::seal::sha256;
use crate::model::template::SourceFile;
use crate::source::package::archive::{about, copy, is_left_out, mode_of};

pub struct BuildContext {
    root: PathBuf,
    dockerfile: PathBuf,
    /// Files, folders and links, each with its path from the root.
    members: Vec<(String, DirEntry)>,
    flags: Vec<String>,
}

/// A copy of just what was hashed. The folder itself may also hold the ledger and its key.
pub struct StagedContext {
    folder: TempDir,
    pub digest: String,
}

impl StagedContext {
    pub fn root(&self) -> PathBuf {
        self.folder.path().join("context")
    }

    pub fn dockerfile(&self) -> PathBuf {
        self.folder.path().join("Dockerfile")
    }
}

/// As with Docker, one that is named after the Dockerfile comes first.
fn ignore_file(root: &Path, dockerfile: &Path) -> Result<IgnoreFile, String> {
    for path in [dockerfile.with_added_extension("dockerignore"), root.join(".dockerignore")] {
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            read => read.map_err(about(&path))?,
        };
        let file =
            SourceFile::decode(&path.to_string_lossy(), &bytes).map_err(|report| report.to_string())?;
        return IgnoreFile::parse(&file);
    }
    Ok(IgnoreFile::default())
}

impl BuildContext {
    pub fn at(root: &Path, source: &ImageSource) -> Result<Self, String> {
        let dockerfile = root.join(source.dockerfile());
        dockerfile.metadata().map_err(about(&dockerfile))?;
        let (ignored, mut members) = (ignore_file(root, &dockerfile)?, Vec::new());
        let mut walk = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry.map_err(|error| error.to_string())?;
            let name = entry.path().strip_prefix(root).ok().and_then(Path::to_str).map(str::to_owned);
            let name = name.ok_or_else(|| format!("the name of {} is not UTF-8", entry.path().display()))?;
            let (kind, is_private) = (entry.file_type(), is_left_out(&entry));
            if is_private || ignored.ignores(&name) {
                if kind.is_dir() && (is_private || !ignored.has_exceptions()) {
                    walk.skip_current_dir();
                }
            } else if kind.is_dir() || kind.is_file() || kind.is_symlink() {
                members.push((name, entry));
            }
        }
        Ok(Self { root: root.to_owned(), dockerfile, members, flags: source.flags() })
    }

    /// Of the Dockerfile, the build's settings, and each member's name, mode and content.
    pub fn digest(&self) -> Result<String, String> {
        self.read(None)
    }

    pub fn stage(&self) -> Result<StagedContext, String> {
        let failed = |error| format!("cannot copy {} to a temporary folder: {error}", self.root.display());
        let staged = StagedContext { folder: TempDir::new().map_err(failed)?, digest: String::new() };
        fs::create_dir(staged.root()).map_err(failed)?;
        // What is to be ignored is gone already.
        fs::write(staged.dockerfile().with_added_extension("dockerignore"), "").map_err(failed)?;
        Ok(StagedContext { digest: self.read(Some(&staged))?, ..staged })
    }

    fn read(&self, into: Option<&StagedContext>) -> Result<String, String> {
        let failed = |path: &Path, error| format!("cannot copy {}: {error}", path.display());
        let file = |from: &Path, to: Option<&PathBuf>| match to {
            Some(to) => copy(from, &mut File::create(to).map_err(|error| failed(from, error))?),
            None => copy(from, &mut io::sink()),
        };
        let dockerfile = file(&self.dockerfile, into.map(StagedContext::dockerfile).as_ref())?;
        let mut listing = format!("{dockerfile}\0{}\0\0", self.flags.join("\0"));
        for (name, entry) in &self.members {
            let (from, kind, to) = (entry.path(), entry.file_type(), into.map(|it| it.root().join(name)));
            // A folder that is ignored may have a member that is not.
            let folder = to.as_deref().and_then(|to| if kind.is_dir() { Some(to) } else { to.parent() });
            folder.map(fs::create_dir_all).transpose().map_err(|error| failed(from, error))?;
            let (content, made) = if kind.is_symlink() {
                let target = fs::read_link(from).map_err(about(from))?;
                (format!("link {}", target.display()), to.map(|to| symlink(&target, to)))
            } else {
                let (digest, mode) = if kind.is_dir() {
                    ("folder".to_owned(), 0o755)
                } else {
                    (file(from, to.as_ref())?, mode_of(from)?)
                };
                (
                    format!("{digest} {mode:o}"),
                    to.map(|to| fs::set_permissions(to, Permissions::from_mode(mode))),
                )
            };
            made.transpose().map_err(|error| failed(from, error))?;
            listing += &format!("{name}\0{content}\0");
        }
        Ok(sha256(listing))
    }
}
