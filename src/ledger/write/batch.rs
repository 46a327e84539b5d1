//! Events and their projection rows that share one commit.

use std::collections::BTreeMap;

use crate::ledger::db::script::Script;
use crate::ledger::{EventRow, ExportPreconditions, Result, Tx};
use crate::model::state::{Cell, Row, RowChange, Table, cells};

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub events: Vec<EventRow>,
    /// Bodies by hash.
    pub blobs: BTreeMap<String, String>,
    /// The id of a key that has sealed something in this batch.
    pub sealing_key: Option<String>,
    /// What must be true of other stacks for it to be appended.
    pub preconditions: Option<ExportPreconditions>,
    /// The last word on each row, by table and key. None deletes it.
    pub rows: BTreeMap<Table, BTreeMap<Row, Option<Row>>>,
}

impl Batch {
    pub fn project(&mut self, changes: Vec<RowChange>) {
        for RowChange { table, key, values } in changes {
            self.rows.entry(table).or_default().insert(key, values);
        }
    }

    /// Takes in a batch of the events that came after this one's.
    pub(super) fn extend(&mut self, later: Self) {
        self.events.extend(later.events);
        self.blobs.extend(later.blobs);
        self.sealing_key = later.sealing_key.or(self.sealing_key.take());
        self.preconditions = later.preconditions.or(self.preconditions.take());
        for (table, mut rows) in later.rows {
            self.rows.entry(table).or_default().append(&mut rows);
        }
    }

    pub async fn write(&self, tx: &mut Tx, stack_id: &str) -> Result<()> {
        let mut script = Script::new(tx.dialect());
        self.add_to(&mut script, stack_id, 0);
        tx.run(script).await
    }

    /// None if it has no events.
    pub(super) fn stack_id(&self) -> Option<&str> {
        self.events.first().map(|row| row.stack_id.as_str())
    }

    /// A script followed by the statements that write a journal's batch, but for its first `written` events.
    pub(super) fn script(&self, mut script: Script, written: usize) -> Script {
        self.stack_id().inspect(|stack_id| self.add_to(&mut script, stack_id, written));
        script
    }

    fn add_to(&self, script: &mut Script, stack_id: &str, written: usize) {
        let mut insert = |target: &str, rows: Vec<Row>, tail: &str| {
            let Some(width) = rows.first().map(Vec::len) else { return };
            let cells: Vec<_> = rows.iter().flatten().collect();
            script.over_rows(&format!("INSERT INTO {target}"), &cells, width, tail);
        };
        let blobs = self.blobs.iter().map(|(hash, body)| cells![hash, body]);
        insert("blobs (hash, body)", blobs.collect(), "ON CONFLICT DO NOTHING");
        let key = self.sealing_key.iter().map(|id| cells![id]);
        insert("sealing_keys (id)", key.collect(), "ON CONFLICT DO NOTHING");
        let events = self.events.iter().skip(written).map(EventRow::cells);
        insert(&format!("events ({})", EventRow::COLUMNS), events.collect(), "");
        let stack_id = stack_id.into();
        for (table, rows) in &self.rows {
            write_rows(script, &stack_id, *table, rows);
        }
    }
}

fn write_rows(script: &mut Script, stack_id: &Cell, table: Table, rows: &BTreeMap<Row, Option<Row>>) {
    let key: Vec<_> = ["stack_id"].into_iter().chain(table.key_columns()).collect();
    let values: Vec<_> = table.value_columns().collect();
    let (key_width, width) = (key.len(), key.len() + values.len());
    let (mut deleted, mut written) = (Vec::new(), Vec::with_capacity(rows.len() * width));
    for (key, values) in rows {
        let cells = if values.is_some() { &mut written } else { &mut deleted };
        cells.extend([stack_id].into_iter().chain(key).chain(values.as_deref().unwrap_or_default()));
    }
    let (name, key) = (table.name(), key.join(", "));
    script.over_rows(&format!("DELETE FROM {name} WHERE ({key}) IN ("), &deleted, key_width, ")");
    let mut on_conflict = String::new();
    if table.is_mutable() {
        let updates: Vec<_> = values.iter().map(|column| [column, " = excluded.", column].concat()).collect();
        on_conflict = format!("ON CONFLICT ({key}) DO UPDATE SET {}", updates.join(", "));
    }
    script.over_rows(
        &format!("INSERT INTO {name} ({key}, {})", values.join(", ")),
        &written,
        width,
        &on_conflict,
    );
}
