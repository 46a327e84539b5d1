//! `Local::FS::Directory`, `File` and `Symlink`.

use std::fs::{self, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use async_trait::async_trait;

use super::disk::DiskPath;
use super::machine::{Machine, tidy};
use super::source::sha256_of;
use super::{ContentsSlot, blocking, machine};
use crate::model::lookup::Lookup;
use crate::model::schema::{
    ImpliedLinks, PropertyError, RecordedContent, RuleContext, Rules, respelt, spelling,
};
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::controller::{
    BuiltIn, ResourceHandler, Result, WriteContext, already_exists, model, optional, required,
};
use crate::provider::{ErrorCode, HandlerError};

/// Changed content that is longer than this is reported by its size and hash.
const LONGEST_REPORTED: u64 = 16 << 10;
/// The two ways in which a record gives a file's content.
const CONTENT: [&str; 2] = ["Content", "Sha256"];
const DIVERTED: &str = "now leads elsewhere through a symlink, which is not followed; put the directory back, \
                        or let go of it with `stackledger discard`";
const FILE_MODE: u32 = 0o644;
const SECRET_FILE_MODE: u32 = 0o600;
const DIRECTORY_MODE: u32 = 0o755;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FsEntry {
    Directory,
    File,
    Symlink,
}

fn parse_mode(text: &str) -> Option<u32> {
    let digits = text.trim().trim_start_matches("0o");
    let is_whole = digits.len() >= 3 && digits.bytes().all(|digit| digit.is_ascii_digit());
    u32::from_str_radix(digits, 8).ok().filter(|mode| is_whole && *mode <= 0o7777)
}

fn spelt_mode(mode: u32) -> Value {
    Value::Text(format!("{:04o}", mode & 0o7777))
}

fn mode_in(properties: &Map) -> Option<u32> {
    parse_mode(properties.get("Mode")?.scalar()?)
}

fn has_secret_content(properties: &Map) -> bool {
    properties.get("Content").is_some_and(Value::has_secret)
}

/// The mode to set, if any. The default never opens a file that holds a secret, as one still does after its
/// template drops `Content`.
fn mode_for(job: &WriteContext<'_>) -> Option<u32> {
    let keeps_content = !CONTENT.iter().any(|name| job.wanted.contains_key(*name));
    let is_secret = has_secret_content(&job.wanted)
        || (keeps_content && job.call.previous.is_some_and(|before| has_secret_content(&before.properties)));
    let is_default = !job.record().properties.contains_key("Mode");
    mode_in(&job.wanted)
        .map(|mode| if is_secret && is_default && mode == FILE_MODE { SECRET_FILE_MODE } else { mode })
}

impl Rules for FsEntry {
    fn check(&self, properties: &Map) -> Vec<PropertyError> {
        let text = |name| properties.get(name).and_then(Value::scalar);
        let mut complaints = Vec::new();
        for name in ["Path", "Target", "Source"] {
            let why = match text(name) {
                Some(path) if path.trim().is_empty() => "must not be empty",
                Some(path) if path.contains(['\0', '\n', '\r']) => "must not hold a line break or NUL",
                Some(path) if path.starts_with('~') && !Path::new(path).starts_with("~") => {
                    "cannot name another user's home; spell it out, or start with ./ if the name begins with ~"
                }
                _ => continue,
            };
            complaints.push(PropertyError::new(name, why));
        }
        if text("Mode").is_some_and(|mode| parse_mode(mode).is_none()) {
            complaints.push(PropertyError::new("Mode", "must be three or four octal digits, such as 0644"));
        }
        match properties.get("Source") {
            Some(_) if properties.get("Content").is_some_and(|content| !content.has_unknown()) => {
                complaints.push(PropertyError::new("Source", "cannot be given together with `Content`"));
            }
            Some(source) if source.has_secret() => {
                complaints.push(PropertyError::new(
                    "Source",
                    "is recorded in the clear, so it cannot hold a secret",
                ));
            }
            _ => {}
        }
        complaints
    }

    fn defaults(&self) -> Map {
        match self {
            Self::Directory => model([("Mode", spelt_mode(DIRECTORY_MODE))]),
            Self::File => model([("Mode", spelt_mode(FILE_MODE))]),
            Self::Symlink => Map::new(),
        }
    }

    fn normalise(&self, properties: &mut Map, around: &RuleContext<'_>) -> Result<(), PropertyError> {
        if let Some((mode, value)) = mode_in(properties).zip(properties.get_mut("Mode")) {
            *value = respelt(value, spelt_mode(mode).to_string());
        }
        // Recorded, unlike other defaults, so that a plan shows it and `drift` guards it.
        if has_secret_content(properties) {
            properties.entry("Mode".into()).or_insert_with(|| spelt_mode(SECRET_FILE_MODE));
        }
        let Some(machine) = Machine::bind(properties, around)? else { return Ok(()) };
        machine.make_absolute(properties, "Path")?;
        machine.make_absolute(properties, "Target")?;
        // `Source` stays as it is written, so that the same content from another checkout is no change.
        if let Some(source) = properties.get("Source") {
            let complain = |why: &str| PropertyError::new("Source", why);
            if properties.contains_key("Content") {
                return Err(complain("cannot be given together with `Content`"));
            }
            let source = source.scalar().ok_or_else(|| complain("must be known when the plan is made"))?;
            let hash = (around.look_up)(Lookup::FileHash { path: machine.absolute("Source", source)? })
                .map_err(|why| complain(&format!("cannot be used: {why}")))?;
            properties.insert("Sha256".into(), hash);
        }
        Ok(())
    }

    fn links(&self, properties: &Map) -> ImpliedLinks {
        let path_at = |name| properties.get(name).and_then(spelling).map(Path::new);
        let named = |what: &str, path: &Path| format!("{what} {}", path.display());
        let Some(path) = path_at("Path") else { return ImpliedLinks::default() };
        let above = |what| path.ancestors().skip(1).map(|folder| named(what, folder)).collect::<Vec<_>>();
        let mut links =
            ImpliedLinks { is: Some(named("path", path)), offers: Vec::new(), needs: above("path") };
        match path_at("Target") {
            // A link is switched only once all that it will show is in place.
            Some(target) => links.needs.extend([named("path", target), named("content of", target)]),
            None => links.offers = above("content of"),
        }
        links
    }

    fn content<'p>(&self, properties: &'p Map) -> Option<RecordedContent<'p>> {
        let given = CONTENT.iter().find_map(|name| Some((*name, properties.get(*name)?)));
        (*self == Self::File).then(|| match given {
            Some((_, value)) if value.missing_key().is_some() => RecordedContent::Sealed,
            Some(("Sha256", hash)) => {
                hash.scalar().map_or(RecordedContent::Given(None), RecordedContent::Hashed)
            }
            // A read gives long or binary content as a map with its hash.
            Some((_, content)) => match content.plain().get("Sha256").and_then(Value::scalar) {
                Some(hash) => RecordedContent::Hashed(hash),
                None => RecordedContent::Given(content.scalar()),
            },
            // Offline, a `Source` is not hashed.
            None if properties.contains_key("Source") => RecordedContent::Given(None),
            None => RecordedContent::Unmanaged,
        })
    }
}

impl FsEntry {
    /// A symlink that has taken a managed file's place counts as that file, changed. It is replaced or
    /// removed itself, and what it points to is never touched.
    fn fits(self, place: &DiskPath, about: &Metadata) -> bool {
        match self {
            Self::Directory => about.is_dir(),
            Self::File => about.is_file() || (about.is_symlink() && place.known_as.is_some()),
            Self::Symlink => about.is_symlink(),
        }
    }

    fn observe(self, place: &DiskPath, recorded: &Map) -> io::Result<Option<Map>> {
        // Taken for gone, it would be made again wherever the link leads.
        if place.folder().is_dir() && place.is_diverted()? {
            return Err(io::Error::other(format!("it {DIVERTED}")));
        }
        let Some(about) = place.look()?.filter(|about| self.fits(place, about)) else { return Ok(None) };
        let path = recorded.get("Path").unwrap_or(&Value::Null);
        let mut found =
            model([("Path", Value::Text(tidy(&place.path))), ("RealPath", respelt(path, place.real()?))]);
        let mut report = |name: &str, value| found.insert(name.to_owned(), value);
        recorded.get("Host").cloned().map(|host| report("Host", host));
        if self == Self::Symlink {
            let (written, real) = (fs::read_link(&place.path)?, place.real()?);
            report("Target", Value::Text(tidy(&Path::new(&real).with_file_name("").join(written))));
        } else if !about.is_symlink() {
            report("Mode", spelt_mode(about.mode()));
        }
        // A mode that keeps the owner from reading leaves the record as all there is to go by.
        if about.is_file() && about.mode() & 0o400 == 0 && place.open().is_err() {
            found.extend(
                CONTENT.iter().filter_map(|name| Some(((*name).to_owned(), recorded.get(*name)?.clone()))),
            );
            return Ok(Some(found));
        }
        if about.is_file() && recorded.contains_key("Sha256") {
            report("Sha256", Value::Text(sha256_of(place.open()?)?));
        }
        if let Some(content) = recorded.get("Content").filter(|_| about.is_file()) {
            let seen = content_of(place, about.len(), content)?;
            // What others may not read on the disk, they may not read in the ledger.
            let is_private =
                about.mode() & 0o004 == 0 && seen.scalar().is_some_and(|text| Some(text) != content.scalar());
            report("Content", if is_private { seen.concealed() } else { seen });
        }
        Ok(Some(found))
    }
}

fn content_of(place: &DiskPath, size: u64, recorded: &Value) -> io::Result<Value> {
    let expected = recorded.scalar().unwrap_or_default();
    if size <= LONGEST_REPORTED || size == expected.len() as u64 {
        let mut bytes = Vec::new();
        place.open()?.take(size).read_to_end(&mut bytes)?;
        if let Ok(text) = String::from_utf8(bytes)
            && (text == expected || (size <= LONGEST_REPORTED && !text.contains('\0')))
        {
            return Ok(Value::Text(text));
        }
    }
    // Not text, so that it can never be written back as if it were the content.
    let hash = Value::Text(sha256_of(place.open()?)?);
    Ok(Value::Map(model([("Bytes", Value::Number(size.to_string())), ("Sha256", hash)])))
}

/// Does some work on a record's path; an error names the path and the verb.
async fn at<T: Send + 'static>(
    record: &Record,
    verb: &'static str,
    work: impl FnOnce(&DiskPath) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let place = DiskPath::of(record)?;
    blocking(move || work(&place).map_err(|error| place.cannot(verb, error))).await
}

async fn write_file(
    contents: &ContentsSlot,
    job: &WriteContext<'_>,
    mode: u32,
    overwrite: bool,
) -> Result<()> {
    let (record, token, place) = (job.record(), job.call.intent.token, DiskPath::of(job.record())?);
    let failed = |why: String| place.cannot("write", io::Error::other(why));
    // Content that was found, and is long or binary, is named by its hash.
    let found_hash = job.wanted.get("Content").and_then(|content| content.get("Sha256")?.scalar());
    if job.wanted.contains_key("Content") && job.wanted.contains_key("Sha256") {
        return Err(failed(
            "--additive cannot change between Content and Source, as it drops neither".into(),
        ));
    }
    let text = optional(&job.wanted, "Content")?.unwrap_or_default().to_owned();
    let draft = at(record, "write", move |place| {
        let mut draft = place.draft(token)?;
        draft.write_all(text.as_bytes()).map(|()| draft)
    });
    let draft = draft.await?;
    if let Some(hash) = optional(&job.wanted, "Sha256")?.or(found_hash) {
        let store = contents.get().ok_or_else(|| failed("there is no ledger to hold its content".into()))?;
        let into = draft.as_file().try_clone().map_err(|error| place.cannot("write", error))?;
        store.copy(job.call.stack_ref, hash, into).await.map_err(failed)?;
    }
    at(record, "write", move |place| place.publish(draft, mode, overwrite)).await
}

impl BuiltIn for FsEntry {
    fn schema(&self) -> &'static str {
        match self {
            Self::Directory => include_str!("directory.json"),
            Self::File => include_str!("file.json"),
            Self::Symlink => include_str!("symlink.json"),
        }
    }
}

#[async_trait]
impl ResourceHandler for FsEntry {
    type Service = ContentsSlot;

    fn label(&self, record: &Record) -> String {
        record.properties.get("Path").unwrap_or(&record.physical_id).to_string()
    }

    fn governs(&self, record: &Record, property: &str) -> bool {
        let names = if CONTENT.contains(&property) { &CONTENT[..] } else { &[property] };
        names.iter().any(|name| record.properties.contains_key(*name))
    }

    fn objection(&self, record: &Record) -> Option<String> {
        machine::objection(record)
    }

    async fn candidates(&self, _: &ContentsSlot, record: &Record) -> Result<Vec<Map>> {
        let (entry, recorded) = (*self, record.properties.clone());
        Ok(at(record, "read", move |place| entry.observe(place, &recorded)).await?.into_iter().collect())
    }

    async fn check_room(&self, _: &ContentsSlot, record: &Record) -> Result<()> {
        let is_taken = at(record, "create", |place| match place.look()? {
            None if !place.folder().is_dir() => Err(io::Error::other(format!(
                "there is no directory {}; add a Local::FS::Directory for it",
                place.folder().display()
            ))),
            found => Ok(found.is_some()),
        });
        if is_taken.await? { Err(already_exists(&self.label(record))) } else { Ok(()) }
    }

    async fn create(&self, contents: &ContentsSlot, job: &WriteContext<'_>) -> Result<Map> {
        let mode = mode_for(job);
        match self {
            Self::File => write_file(contents, job, mode.unwrap_or(FILE_MODE), false).await,
            Self::Directory => {
                at(job.record(), "create", move |place| place.make_directory(mode.unwrap_or(DIRECTORY_MODE)))
                    .await
            }
            Self::Symlink => {
                let target = required(&job.wanted, "Target")?.to_owned();
                at(job.record(), "create", move |place| place.make_link(&target)).await
            }
        }?;
        Ok(Map::new())
    }

    /// A directory gets its mode in a second step, which a crash may have cut off.
    fn is_made_by(&self, job: &WriteContext<'_>, found: &Map) -> bool {
        let is_half_made =
            *self == Self::Directory && mode_in(found).is_some_and(|mode| mode & 0o777 == 0o700);
        let has_mode = mode_for(job).is_none_or(|mode| Some(mode) == mode_in(found));
        is_half_made
            || (has_mode && ["Content", "Sha256", "Target"].iter().all(|name| !job.differs(name, found)))
    }

    async fn modify(&self, contents: &ContentsSlot, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let (record, token) = (job.record(), job.call.intent.token);
        at(record, "change", move |place| place.sweep(token)).await?;
        // An edit by hand is overwritten only by a step whose plan shows a change of content.
        let is_rewritten = CONTENT.iter().any(|name| job.resends(name) && job.differs(name, found));
        let is_displaced = *self == Self::File && !found.contains_key("Mode");
        let mode = mode_for(job);
        if is_rewritten || is_displaced {
            write_file(contents, job, mode.or(mode_in(found)).unwrap_or(FILE_MODE), true).await
        } else if job.differs("Target", found) {
            let target = required(&job.wanted, "Target")?.to_owned();
            at(record, "switch", move |place| place.switch_link(&target, token)).await
        } else if let Some(mode) = mode.filter(|mode| Some(*mode) != mode_in(found)) {
            at(record, "change the mode of", move |place| place.set_mode(mode)).await
        } else {
            Ok(())
        }
    }

    async fn remove(&self, _: &ContentsSlot, record: &Record) -> Result<()> {
        let entry = *self;
        let removed = at(record, "delete", move |place| match place.look()? {
            // Whatever else has taken the name is not ours.
            about if !about.as_ref().is_some_and(|about| entry.fits(place, about)) => Ok(true),
            _ if place.is_diverted()? => Ok(false),
            _ if entry == Self::Directory => place.remove_empty_directory().map(|()| true),
            _ => place.unlink().map(|()| true),
        });
        let diverted =
            || HandlerError::new(ErrorCode::InvalidRequest, format!("{} {DIVERTED}", self.label(record)));
        removed.await?.then_some(()).ok_or_else(diverted)
    }
}
