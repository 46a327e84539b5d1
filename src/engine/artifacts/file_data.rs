//! Corrects a plan's data marks on files, which the planner set from the records alone. A file may have been
//! edited since it was recorded, and an earlier deployment may have stored its content.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;

use tokio::sync::Mutex;

use crate::engine::error::{EngineError, Result};
use crate::engine::session::Session;
use crate::engine::stored_contents::{ContentIndex, off_thread};
use crate::ledger;
use crate::ledger::Ledger;
use crate::model::lookup::Lookup;
use crate::model::plan::{ActionPlan, rewritten_content};
use crate::model::schema::RecordedContent;
use crate::model::seal::sha256;
use crate::model::state::{NESTED_STACK, Record, StackRef, Target};
use crate::provider::hash_source;

/// What is at a file's path.
enum FoundContent {
    /// No regular file.
    Nothing,
    Hashed(String),
    /// The ledger could not store a copy.
    TooLarge,
    Unreadable,
}

async fn read(record: &Record) -> Result<FoundContent> {
    let Some(path) = record.physical_id.scalar().map(str::to_owned) else {
        return Ok(FoundContent::Unreadable);
    };
    let found = off_thread(move || {
        let hash = fs::symlink_metadata(&path)
            .and_then(|about| about.is_file().then(|| hash_source(&path)).transpose());
        Ok(match hash.map_err(|error| error.kind()) {
            Ok(Some(hash)) => FoundContent::Hashed(hash),
            Ok(None) | Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => FoundContent::Nothing,
            Err(ErrorKind::FileTooLarge) => FoundContent::TooLarge,
            Err(_) => FoundContent::Unreadable,
        })
    });
    found.await
}

fn has_hash(content: RecordedContent<'_>, hash: &str) -> bool {
    match content {
        RecordedContent::Given(Some(text)) => sha256(text) == hash,
        RecordedContent::Hashed(own) => own == hash,
        _ => false,
    }
}

/// The contents that the ledger has for a stack, or will have before the plan's first step.
struct ContentCopies<'a> {
    ledger: &'a Ledger,
    stack_ref: &'a StackRef,
    index: &'a mut ContentIndex,
    planned: HashSet<&'a str>,
}

impl ContentCopies<'_> {
    async fn has(&mut self, hash: &str) -> Result<bool> {
        Ok(self.planned.contains(hash)
            || self.index.blob_of(self.ledger, self.stack_ref, hash).await?.is_some())
    }

    /// For a file that cannot be read, which is taken to be as recorded.
    async fn has_recorded(&mut self, record: &Record, content: RecordedContent<'_>) -> Result<bool> {
        match content {
            // An import records the template's text for a file that it cannot read.
            RecordedContent::Given(_) => Ok(!record.imported),
            RecordedContent::Hashed(hash) => self.has(hash).await,
            RecordedContent::Sealed | RecordedContent::Unmanaged => Ok(false),
        }
    }

    async fn delete_loses_data(&mut self, record: &Record, content: RecordedContent<'_>) -> Result<bool> {
        // Even an empty one, as its owner may write to it before the delete.
        if matches!(content, RecordedContent::Sealed | RecordedContent::Unmanaged) {
            return Ok(true);
        }
        Ok(match read(record).await? {
            FoundContent::Nothing => false,
            FoundContent::Hashed(hash) => {
                let is_in_record = matches!(content, RecordedContent::Given(_)) && has_hash(content, &hash);
                !is_in_record && !self.has(&hash).await?
            }
            FoundContent::TooLarge => true,
            FoundContent::Unreadable => !self.has_recorded(record, content).await?,
        })
    }

    /// A template may overwrite the content that it manages, as long as an undo could put that back.
    async fn write_loses_data(
        &mut self,
        record: &Record,
        (old, new): (RecordedContent<'_>, RecordedContent<'_>),
    ) -> Result<bool> {
        Ok(match read(record).await? {
            FoundContent::Nothing => false,
            FoundContent::Hashed(hash) => {
                old == RecordedContent::Unmanaged && hash != sha256("") && !has_hash(new, &hash)
            }
            FoundContent::TooLarge => true,
            FoundContent::Unreadable => !self.has_recorded(record, old).await?,
        })
    }
}

/// Reads only the files that the plan deletes or rewrites.
pub async fn check_marks(plan: &mut ActionPlan, ledger: Option<&Ledger>) -> Result<()> {
    let Some(ledger) = ledger.filter(|_| plan.stack_ref.target == Target::Live) else { return Ok(()) };
    let is_undo = plan.desired_stack().is_none();
    let ActionPlan { changes, schemas, stack_ref, inputs, .. } = plan;
    let lookups = inputs.iter().flat_map(|inputs| &inputs.lookups);
    let sources = lookups.filter(|(lookup, _)| matches!(lookup, Lookup::FileHash { .. }));
    let planned = sources.filter_map(|(_, hash)| hash.scalar()).collect();
    let mut copies = ContentCopies { ledger, stack_ref, index: &mut ContentIndex::default(), planned };

    for change in &mut changes.resources {
        if let Some(live) =
            change.live.as_ref().filter(|_| change.may_change_object() && !change.disposal.retains())
            && let Some(content) =
                schemas.get(&live.resource_type).and_then(|it| it.content(&live.properties))
        {
            change.stateful = copies.delete_loses_data(live, content).await?;
        }
        if let Some(subject) = change.subject.as_ref().filter(|_| !is_undo)
            && let Some(contents) = rewritten_content(change, schemas)
        {
            change.overwrites_data = copies.write_loses_data(subject, contents).await?;
        }
    }
    for removal in changes.removals.iter_mut().filter(|removal| !removal.policy.retains()) {
        let record = &removal.record;
        if let Some(content) =
            schemas.get(&record.resource_type).and_then(|it| it.content(&record.properties))
        {
            removal.stateful = copies.delete_loses_data(record, content).await?;
        }
    }
    Ok(())
}

/// Whether deleting an object would lose data as things are now. A file may have been written since the plan.
pub async fn holds_data_now(
    session: &Session,
    record: &Record,
    index: &Mutex<ContentIndex>,
) -> ledger::Result<bool> {
    let Session { ledger, stack_ref, context, .. } = session;
    let Some(schema) = context.registry.catalog.get(&record.resource_type) else { return Ok(true) };
    let Some(content) = schema.content(&record.properties) else {
        return Ok(record.resource_type != NESTED_STACK && schema.is_stateful());
    };
    if stack_ref.target == Target::Sandbox {
        return Ok(matches!(content, RecordedContent::Sealed | RecordedContent::Unmanaged));
    }
    // The contents that this deployment has stored are found by its first event.
    session.journal.flush().await?;
    let mut copies =
        ContentCopies { ledger, stack_ref, index: &mut *index.lock().await, planned: HashSet::new() };
    match copies.delete_loses_data(record, content).await {
        Err(EngineError::Ledger(error)) => Err(error),
        found => Ok(found.unwrap_or(true)),
    }
}
