//! Events and their projection rows that share one commit.

use std::collections::BTreeMap;

use super::script::{Dialect, Script};
use super::{EventRow, Result, Terms, Tx};
use crate::state::cells;
use crate::state::{Cell, Row, RowChange, Table};

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub events: Vec<EventRow>,
    /// Bodies by hash.
    pub blobs: BTreeMap<String, String>,
    /// The id of a key that has sealed something in this batch.
    pub sealing_key: Option<String>,
    /// What must be true of other stacks for it to be appended.
    pub terms: Option<Terms>,
    /// The last word on each row, by table and key. None deletes it.
    pub rows: BTreeMap<Table, BTreeMap<Row, Option<Row>>>,
}

impl Batch {
    pub fn project(&mut self, changes: Vec<RowChange>) {
        for RowChange { table, key, values } in changes {
            self.rows.entry(table).or_default().insert(key, values);
        }
    }

    pub async fn write(&self, tx: &mut Tx, stack_id: &str) -> Result<()> {
        tx.run(self.script(tx.dialect(), stack_id)).await
    }

    pub(super) fn script(&self, dialect: Dialect, stack_id: &str) -> Script {
        let mut script = Script::new(dialect);
        let mut insert = |target: &str, rows: Vec<Row>, tail: &str| {
            let rows: Vec<_> = rows.iter().map(Vec::from_iter).collect();
            script.over_rows(&format!("INSERT INTO {target}"), &rows, tail);
        };
        let blobs = self.blobs.iter().map(|(hash, body)| cells![hash, body]);
        insert("blobs (hash, body)", blobs.collect(), "ON CONFLICT DO NOTHING");
        let key = self.sealing_key.iter().map(|id| cells![id]);
        insert("sealing_keys (id)", key.collect(), "ON CONFLICT DO NOTHING");
        let events = self.events.iter().map(EventRow::cells);
        insert(&format!("events ({})", EventRow::COLUMNS), events.collect(), "");
        for (table, rows) in &self.rows {
            write_rows(&mut script, &stack_id.into(), *table, rows);
        }
        script
    }
}

fn write_rows(script: &mut Script, stack_id: &Cell, table: Table, rows: &BTreeMap<Row, Option<Row>>) {
    let (mut deleted, mut written) = (Vec::new(), Vec::new());
    for (key, values) in rows {
        let row = [stack_id].into_iter().chain(key).chain(values.as_deref().unwrap_or_default()).collect();
        if values.is_some() { written.push(row) } else { deleted.push(row) }
    }
    let name = table.name();
    let key = ["stack_id"].into_iter().chain(table.key_columns()).collect::<Vec<_>>().join(", ");
    let values = table.value_columns().collect::<Vec<_>>().join(", ");
    script.over_rows(&format!("DELETE FROM {name} WHERE ({key}) IN ("), &deleted, ")");
    let mut on_conflict = String::new();
    if table.is_mutable() {
        let updates: Vec<_> =
            table.value_columns().map(|column| format!("{column} = excluded.{column}")).collect();
        on_conflict = format!("ON CONFLICT ({key}) DO UPDATE SET {}", updates.join(", "));
    }
    script.over_rows(&format!("INSERT INTO {name} ({key}, {values})"), &written, &on_conflict);
}
