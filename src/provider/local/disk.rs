//! Durable changes to one path, none of which follows a symlink that is there.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use tempfile::{Builder, NamedTempFile};
use uuid::Uuid;

use crate::model::state::Record;
use crate::provider::controller::{Result, already_exists, optional, required};
use crate::provider::{ErrorCode, HandlerError};

const NAMES_SHOWN: usize = 5;

#[derive(Clone)]
pub struct DiskPath {
    pub path: PathBuf,
    /// Where the path led when its object was made or adopted.
    pub known_as: Option<PathBuf>,
}

impl DiskPath {
    /// The identifier comes first, as an import gives only that for certain.
    pub fn of(record: &Record) -> Result<Self> {
        let given = optional(&record.identifier, "Path")?;
        let path = given.map_or_else(|| required(&record.properties, "Path"), Ok)?;
        let unusable = |error| HandlerError::new(ErrorCode::InvalidRequest, format!("`{path}`: {error}"));
        Ok(Self {
            path: super::machine::tidy(&std::path::absolute(path).map_err(unusable)?).into(),
            known_as: optional(&record.attributes, "RealPath")?.map(PathBuf::from),
        })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// An error that names the path.
    pub fn cannot(&self, verb: &str, error: io::Error) -> HandlerError {
        let path = self.path.display();
        let code = match error.kind() {
            ErrorKind::AlreadyExists => return already_exists(&path.to_string()),
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => "AccessDenied",
            _ => "GeneralServiceException",
        };
        HandlerError::new(ErrorCode::parse(code), format!("cannot {verb} {path}: {error}"))
    }

    /// What is at the path itself.
    pub fn look(&self) -> io::Result<Option<Metadata>> {
        match fs::symlink_metadata(&self.path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The path with the symlinks above it resolved.
    pub fn real(&self) -> io::Result<String> {
        let real = self.folder().canonicalize()?.join(self.path.file_name().unwrap_or_default());
        Ok(real.to_string_lossy().into_owned())
    }

    /// Whether a symlink above the path now leads it to somebody else's object.
    pub fn is_diverted(&self) -> io::Result<bool> {
        self.known_as.as_ref().map_or(Ok(false), |known| Ok(*known != Path::new(&self.real()?)))
    }

    pub fn open(&self) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::open(&self.path, flags, Mode::empty())?.into())
    }

    fn sync_folder(&self) -> io::Result<()> {
        match File::open(self.folder()) {
            // A drop folder can be written but not opened.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
            folder => folder?.sync_all(),
        }
    }

    /// A draft is named after its call, so that settling the call finds what a crash left.
    pub fn sweep(&self, token: Uuid) -> io::Result<String> {
        let name = format!(".stackledger-{token}");
        let draft = self.folder().join(&name);
        if fs::symlink_metadata(&draft).is_ok() {
            fs::remove_file(draft)?;
        }
        Ok(name)
    }

    /// A new file beside the path, which only its owner can read.
    pub fn draft(&self, token: Uuid) -> io::Result<NamedTempFile> {
        Builder::new().prefix(&self.sweep(token)?).rand_bytes(0).tempfile_in(self.folder())
    }

    /// Moves a draft into place in one step. A file that it overwrites passes its owner on.
    pub fn publish(&self, draft: NamedTempFile, mode: u32, overwrite: bool) -> io::Result<()> {
        let own = draft.as_file().metadata()?;
        if let Some(old) = self.look()?.filter(|old| overwrite && old.is_file())
            && (old.uid(), old.gid()) != (own.uid(), own.gid())
        {
            fchown(draft.as_file(), Some(old.uid()), Some(old.gid())).map_err(|error| {
                io::Error::new(error.kind(), format!("its owner cannot be kept: {error}"))
            })?;
        }
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        draft.as_file().sync_all()?;
        if overwrite { draft.persist(&self.path) } else { draft.persist_noclobber(&self.path) }?;
        self.sync_folder()
    }

    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        let mode = Permissions::from_mode(mode);
        match self.open() {
            Ok(file) => file.set_permissions(mode).and_then(|()| file.sync_all()),
            // Its owner may change a mode that forbids opening it. A symlink gives another error.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                fs::set_permissions(&self.path, mode)
            }
            Err(error) => Err(error),
        }
    }

    pub fn make_directory(&self, mode: u32) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(&self.path)?;
        self.set_mode(mode)?;
        self.sync_folder()
    }

    pub fn make_link(&self, target: &str) -> io::Result<()> {
        symlink(target, &self.path)?;
        self.sync_folder()
    }

    /// There is no moment at which the link is missing.
    pub fn switch_link(&self, target: &str, token: Uuid) -> io::Result<()> {
        let name = self.sweep(token)?;
        let draft =
            Builder::new().prefix(&name).rand_bytes(0).make_in(self.folder(), |at| symlink(target, at))?;
        draft.persist(&self.path)?;
        self.sync_folder()
    }

    pub fn unlink(&self) -> io::Result<()> {
        fs::remove_file(&self.path)?;
        self.sync_folder()
    }

    pub fn remove_empty_directory(&self) -> io::Result<()> {
        match fs::remove_dir(&self.path) {
            Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {
                let entries = fs::read_dir(&self.path)?.flatten().take(NAMES_SHOWN);
                let names: Vec<_> = entries.map(|it| it.file_name().to_string_lossy().into_owned()).collect();
                Err(io::Error::other(format!(
                    "it is not empty ({}); move its content away, or keep the directory with `stackledger discard`",
                    names.join(", ")
                )))
            }
            removed => removed.and_then(|()| self.sync_folder()),
        }
    }
}
