//! Finds the objects that a stack has stopped tracking without deleting them.

use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::ledger::{Ledger, LedgerError, Result, SqlRow};
use crate::model::state::{ObjectId, Reason, Record, StackEvent, cells};

pub struct ReleasedObject {
    pub object: ObjectId,
    pub resource_type: String,
    /// False if `discard` forgot it.
    pub was_retained: bool,
    stack_id: String,
    record_seq: i64,
    record: OnceCell<Arc<Record>>,
}

impl ReleasedObject {
    /// Its last record, which is read from the log when it is first needed.
    pub async fn record(&self, ledger: &Ledger) -> Result<Arc<Record>> {
        let read = || async {
            match ledger.event_at(&self.stack_id, self.record_seq).await? {
                StackEvent::Added(it) | StackEvent::Modified(it) | StackEvent::Moved(it) => Ok(it.record),
                _ => Err(LedgerError::Damaged("a resource has no record".into())),
            }
        };
        self.record.get_or_try_init(read).await.cloned()
    }
}

impl Ledger {
    /// Those that the stack has not tracked again since, newest first.
    pub async fn released_objects(&self, stack_id: &str) -> Result<Vec<ReleasedObject>> {
        let select = "SELECT c.object_id, c.resource_type, c.reason, v.record_seq FROM changes c \
                      JOIN versions v ON v.stack_id = c.stack_id AND v.to_seq = c.seq AND v.object_id = c.object_id \
                      WHERE c.stack_id = $1 AND c.kind = 'discarded' AND c.reason IN ('retained', 'forgotten') \
                      AND NOT EXISTS (SELECT 1 FROM changes l WHERE l.lineage = c.lineage \
                      AND l.object_id = c.object_id AND l.stack_id || '' = c.stack_id AND l.seq > c.seq) \
                      ORDER BY c.seq DESC";
        let read = |row: &SqlRow| {
            let object = row.get::<&str>("object_id")?.parse();
            Ok(ReleasedObject {
                object: ObjectId(
                    object.map_err(|_| LedgerError::Damaged("an object's id cannot be read".into()))?,
                ),
                resource_type: row.get("resource_type")?,
                was_retained: row.get::<&str>("reason")? == Reason::Retained.name(),
                stack_id: stack_id.to_owned(),
                record_seq: row.get("record_seq")?,
                record: OnceCell::new(),
            })
        };
        self.fetch(select, cells![stack_id]).await?.iter().map(read).collect()
    }
}
