//! A file or a folder as it is uploaded: named by its content, and zipped reproducibly.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use walkdir::{DirEntry, WalkDir};
use zip::write::SimpleFileOptions;
use zip::{DateTime, ZipArchive, ZipWriter};

/// One holds the ledger and its key, and both change with every deployment.
const LEFT_OUT: [&str; 2] = [".stackledger", ".git"];
/// A zip's last record starts with this, and is at most so far from the file's end.
const END_RECORD: (&[u8], u64) = (b"PK\x05\x06", 22 + u16::MAX as u64);

struct ZipMember {
    name: String,
    path: PathBuf,
    mode: u32,
}

pub struct Asset {
    members: Vec<ZipMember>,
    is_zipped: bool,
}

pub(super) fn about(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot read {}: {error}", path.display())
}

pub(super) fn is_left_out(entry: &DirEntry) -> bool {
    LEFT_OUT.iter().any(|name| entry.file_name() == *name)
}

/// Only whether it is executable is kept of a file's mode, which otherwise follows the user's umask.
pub(super) fn mode_of(path: &Path) -> Result<u32, String> {
    let is_executable = path.metadata().map_err(about(path))?.permissions().mode() & 0o100 != 0;
    Ok(if is_executable { 0o755 } else { 0o644 })
}

/// By its content, as AWS's tools judge. The zip reader alone would also find a zip that a program embeds.
fn is_zip(path: &Path) -> io::Result<bool> {
    let ((mark, reach), mut file, mut end) = (END_RECORD, File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(reach)))?;
    file.read_to_end(&mut end)?;
    Ok(end.windows(mark.len()).any(|bytes| bytes == mark) && ZipArchive::new(BufReader::new(file)).is_ok())
}

impl Asset {
    /// A folder is always zipped. With `zip`, so is a file that is no archive already.
    pub fn at(path: &Path, zip: bool) -> Result<Self, String> {
        let is_folder = path.metadata().map_err(about(path))?.is_dir();
        let root = if is_folder { path } else { path.parent().unwrap_or(path) };
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        let mut members = Vec::new();
        for entry in walk.filter_entry(|it| it.depth() == 0 || !is_left_out(it)) {
            let entry = entry.map_err(|error| error.to_string())?;
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(root).ok().and_then(Path::to_str).map(str::to_owned);
                let name =
                    name.ok_or_else(|| format!("the name of {} is not UTF-8", entry.path().display()))?;
                members.push(ZipMember { name, mode: mode_of(entry.path())?, path: entry.into_path() });
            }
        }
        if members.is_empty() {
            return Err(format!("{} holds no file to package", path.display()));
        }
        Ok(Self { members, is_zipped: is_folder || (zip && !is_zip(path).map_err(about(path))?) })
    }

    /// What its key in S3 ends with.
    pub fn ending(&self) -> String {
        let own = self.members.first().and_then(|only| only.path.extension()?.to_str());
        if self.is_zipped { ".zip".into() } else { own.map(|own| format!(".{own}")).unwrap_or_default() }
    }

    /// Of the names, modes and contents, so that it needs no compression and survives a new compressor.
    pub fn digest(&self) -> Result<String, String> {
        let digests: Result<Vec<_>, _> =
            self.members.iter().map(|member| copy(&member.path, &mut io::sink())).collect();
        Ok(self.combined(digests?))
    }

    fn combined(&self, mut digests: Vec<String>) -> String {
        if !self.is_zipped {
            return digests.pop().unwrap_or_default();
        }
        let listed = self.members.iter().zip(digests);
        crate::model::seal::sha256(
            listed.map(|(it, digest)| format!("{digest} {:o} {}\0", it.mode, it.name)).collect::<String>(),
        )
    }

    /// What is uploaded, with the digest of what went into it.
    pub fn build(&self) -> Result<(NamedTempFile, String), String> {
        let failed = |error: &dyn std::fmt::Display| format!("cannot write a temporary file: {error}");
        let mut file = NamedTempFile::new().map_err(|error| failed(&error))?;
        let mut digests = Vec::new();
        if self.is_zipped {
            let mut archive = ZipWriter::new(file.as_file_mut());
            for member in &self.members {
                let options = SimpleFileOptions::default().last_modified_time(DateTime::default());
                archive
                    .start_file(&member.name, options.unix_permissions(member.mode))
                    .map_err(|error| failed(&error))?;
                digests.push(copy(&member.path, &mut archive)?);
            }
            archive.finish().map_err(|error| failed(&error))?;
        } else {
            digests =
                self.members.iter().map(|only| copy(&only.path, &mut file)).collect::<Result<_, _>>()?;
        }
        Ok((file, self.combined(digests)))
    }
}

/// Returns the SHA-256 of what was copied.
pub(super) fn copy(path: &Path, into: &mut impl Write) -> Result<String, String> {
    struct Hashing(File, Sha256);
    impl Read for Hashing {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer).inspect(|read| self.1.update(&buffer[..*read]))
        }
    }
    let mut reader = BufReader::new(Hashing(File::open(path).map_err(about(path))?, Sha256::new()));
    io::copy(&mut reader, into).map_err(|error| format!("cannot package {}: {error}", path.display()))?;
    Ok(const_hex::encode(reader.into_inner().1.finalize()))
}
