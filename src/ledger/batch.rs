//! Events and their projection rows that share one commit.

use std::collections::BTreeMap;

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
        let blobs = self.blobs.iter().map(|(hash, body)| cells![hash, body]).collect::<Vec<_>>();
        tx.execute_rows("INSERT INTO blobs (hash, body) VALUES", blobs, "ON CONFLICT DO NOTHING").await?;
        let key = self.sealing_key.as_ref().map(|id| cells![id]);
        tx.execute_rows("INSERT INTO sealing_keys (id) VALUES", key, "ON CONFLICT DO NOTHING").await?;
        let insert = format!("INSERT INTO events ({}) VALUES", EventRow::COLUMNS);
        tx.execute_rows(&insert, self.events.iter().map(EventRow::cells).collect::<Vec<_>>(), "").await?;
        for (table, rows) in &self.rows {
            write_rows(tx, stack_id, *table, rows).await?;
        }
        Ok(())
    }
}

async fn write_rows(
    tx: &mut Tx,
    stack_id: &str,
    table: Table,
    rows: &BTreeMap<Row, Option<Row>>,
) -> Result<()> {
    let (mut deleted, mut written) = (Vec::new(), Vec::new());
    let stack_id = [Cell::from(stack_id)];
    for (key, values) in rows {
        let row = [&stack_id, key.as_slice(), values.as_deref().unwrap_or_default()].concat();
        if values.is_some() { written.push(row) } else { deleted.push(row) }
    }
    let name = table.name();
    let key = ["stack_id"].into_iter().chain(table.key_columns()).collect::<Vec<_>>().join(", ");
    let values = table.value_columns().collect::<Vec<_>>().join(", ");
    // SQLite uses the primary key for a row-value IN only when it is given a SELECT.
    tx.execute_rows(
        &format!("DELETE FROM {name} WHERE ({key}) IN (SELECT * FROM (VALUES"),
        deleted,
        ") AS gone)",
    )
    .await?;
    let mut on_conflict = String::new();
    if table.is_mutable() {
        let updates: Vec<_> =
            table.value_columns().map(|column| format!("{column} = excluded.{column}")).collect();
        on_conflict = format!("ON CONFLICT ({key}) DO UPDATE SET {}", updates.join(", "));
    }
    tx.execute_rows(&format!("INSERT INTO {name} ({key}, {values}) VALUES"), written, &on_conflict).await
}
