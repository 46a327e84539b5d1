//! Finds the objects that stacks have stopped tracking without deleting them.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::owners::shares_names;
use crate::ledger::{Ledger, LedgerError, Result, SqlRow};
use crate::model::state::{Cell, NameScope, ObjectId, Reason, Record, StackEvent, StackRef, cells};

pub struct ReleasedObject {
    pub object: ObjectId,
    pub resource_type: String,
    /// False if `discard` forgot it.
    pub was_retained: bool,
    stack_id: String,
    physical_id: Option<String>,
    released_at: String,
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

    /// Whether a stack has deleted it since, or found it gone. Whatever has its id now is somebody else's.
    pub async fn is_known_gone(
        &self,
        ledger: &Ledger,
        stack_ref: &StackRef,
        scope: NameScope,
    ) -> Result<bool> {
        let select = "SELECT s.stack, s.account, s.region FROM changes c JOIN stacks s ON s.stack_id = c.stack_id \
                      WHERE c.recorded_at > $1 AND c.resource_type = $2 AND c.physical_id = $3 AND s.target = $4 \
                      AND (c.kind = 'removed' OR c.reason = 'vanished')";
        let parameters =
            cells![&self.released_at, &self.resource_type, &self.physical_id, stack_ref.target.name()];
        let rows = ledger.fetch(select, parameters).await?;
        rows.iter().try_fold(false, |is_gone, row| Ok(is_gone || shares_names(row, stack_ref, scope)?))
    }
}

impl Ledger {
    /// Those that the stack has not tracked again since, newest first.
    pub async fn released_objects(&self, stack_ref: &StackRef) -> Result<Vec<ReleasedObject>> {
        let which = "c.stack_id = $1 AND c.reason IN ('retained', 'forgotten') ORDER BY c.seq DESC";
        self.released(which, cells![stack_ref.stack_id], |_| Ok(true)).await
    }

    /// The same for the objects of a type that other stacks of its environment have retained, within a scope.
    pub async fn retained_by_others(
        &self,
        stack_ref: &StackRef,
        kind: &str,
        scope: NameScope,
    ) -> Result<Vec<ReleasedObject>> {
        let which = "c.reason = 'retained' AND c.resource_type = $1 AND s.stack <> $2 AND s.environment = $3 \
                     AND s.target = $4 ORDER BY c.recorded_at DESC";
        let parameters = cells![kind, &stack_ref.stack, stack_ref.environment(), stack_ref.target.name()];
        self.released(which, parameters, |row| shares_names(row, stack_ref, scope)).await
    }

    async fn released(
        &self,
        which: &str,
        parameters: Vec<Cell>,
        is_wanted: impl Fn(&SqlRow) -> Result<bool>,
    ) -> Result<Vec<ReleasedObject>> {
        let select = format!(
            "SELECT c.object_id, c.resource_type, c.reason, c.stack_id, c.physical_id, c.recorded_at, \
             v.record_seq, s.stack, s.account, s.region \
             FROM changes c JOIN stacks s ON s.stack_id = c.stack_id \
             JOIN versions v ON v.stack_id = c.stack_id AND v.to_seq = c.seq AND v.object_id = c.object_id \
             WHERE c.kind = 'discarded' AND NOT EXISTS (SELECT 1 FROM changes l WHERE l.lineage = c.lineage \
             AND l.object_id = c.object_id AND l.stack_id || '' = c.stack_id AND l.seq > c.seq) AND {which}"
        );
        let read = |row: &SqlRow| -> Result<ReleasedObject> {
            let object = row.get::<&str>("object_id")?.parse();
            Ok(ReleasedObject {
                object: ObjectId(
                    object.map_err(|_| LedgerError::Damaged("an object's id cannot be read".into()))?,
                ),
                resource_type: row.get("resource_type")?,
                was_retained: row.get::<&str>("reason")? == Reason::Retained.name(),
                stack_id: row.get("stack_id")?,
                physical_id: row.get("physical_id")?,
                released_at: row.get("recorded_at")?,
                record_seq: row.get("record_seq")?,
                record: OnceCell::new(),
            })
        };
        let mut released = Vec::new();
        for row in self.fetch(&select, parameters).await? {
            released.extend(is_wanted(&row)?.then(|| read(&row)).transpose()?);
        }
        Ok(released)
    }
}
