//! Compares a stack's projections with the rows of a replay, holding only those that may still change.

use std::collections::{BTreeMap, BTreeSet};

use crate::ledger::write::Batch;
use crate::ledger::{Result, SqlRow, Tx};
use crate::model::state::{Cell, Row, Table, cells};
use crate::model::value::{is_json_number, number};

const KEYS_A_QUERY: usize = 256;

#[derive(Default)]
pub(super) struct RowComparison {
    unsettled: BTreeMap<Table, BTreeMap<Row, Row>>,
    compared: BTreeMap<Table, i64>,
    /// The first difference in each table.
    differences: BTreeMap<Table, String>,
}

impl RowComparison {
    pub async fn page(&mut self, tx: &mut Tx, stack_id: &str, batch: Batch) -> Result<()> {
        for (table, changes) in batch.rows {
            let rows = self.unsettled.entry(table).or_default();
            for (key, values) in changes {
                match values {
                    Some(values) => rows.insert(key, values),
                    None => rows.remove(&key),
                };
            }
            let last = rows.keys().next_back().cloned();
            let is_final = |key: &Row, values: &mut Row| table.is_final(values, last.as_ref() == Some(key));
            let settled = rows.extract_if(.., is_final).collect();
            self.check(tx, stack_id, table, settled).await?;
        }
        Ok(())
    }

    /// A sentence for each table that differs.
    pub async fn finish(mut self, tx: &mut Tx, stack_id: &str) -> Result<Vec<String>> {
        for table in Table::ALL {
            let rest = self.unsettled.remove(&table).unwrap_or_default();
            self.check(tx, stack_id, table, rest.into_iter().collect()).await?;
            let count = format!("SELECT count(*) AS n FROM {} WHERE stack_id = $1", table.name());
            let found = tx.fetch_first(&count, cells![stack_id]).await?.map_or(Ok(0), |row| row.get("n"))?;
            let expected = self.compared.get(&table).copied().unwrap_or(0);
            if found != expected {
                let extra = || format!("it has {found} rows, and a replay gives {expected}");
                self.differences.entry(table).or_insert_with(extra);
            }
        }
        let sentence =
            |(table, how): (Table, _)| format!("table {} differs from the log: {how}", table.name());
        Ok(self.differences.into_iter().map(sentence).collect())
    }

    async fn check(
        &mut self,
        tx: &mut Tx,
        stack_id: &str,
        table: Table,
        rows: Vec<(Row, Row)>,
    ) -> Result<()> {
        *self.compared.entry(table).or_default() += rows.len() as i64;
        for chunk in rows.chunks(KEYS_A_QUERY) {
            if !self.differences.contains_key(&table)
                && let Some(how) = difference(tx, stack_id, table, chunk).await?
            {
                self.differences.insert(table, how);
            }
        }
        Ok(())
    }
}

/// A column read as the same type as `like`; None if it holds another.
fn cell_like(row: &SqlRow, column: &str, like: &Cell) -> Option<Cell> {
    match like {
        Cell::Int(_) => row.get(column).ok().map(Cell::Int),
        Cell::Text(_) => row.get(column).ok().map(Cell::Text),
    }
}

/// Version 0.1.0 wrote a number's cell as the template spelt it, so `1e3` where the log has `1e+3`.
fn agrees(found: &Cell, replayed: &Cell) -> bool {
    found == replayed
        || matches!((found, replayed), (Cell::Text(Some(found)), Cell::Text(Some(replayed)))
            if is_json_number(found) && number::with_signed_exponent(found) == **replayed)
}

async fn difference(
    tx: &mut Tx,
    stack_id: &str,
    table: Table,
    rows: &[(Row, Row)],
) -> Result<Option<String>> {
    let Some((sample, _)) = rows.first() else { return Ok(None) };
    let (mut select, mut parameters) =
        (format!("SELECT * FROM {} WHERE stack_id = ", table.name()), cells![stack_id]);
    tx.dialect().placeholders(&mut select, 0, 1);
    if let Some(column) = table.key_columns().next() {
        let leading: BTreeSet<&Cell> = rows.iter().filter_map(|(key, _)| key.first()).collect();
        select += &format!(" AND {column} IN (");
        tx.dialect().placeholders(&mut select, 1, leading.len());
        select.push(')');
        parameters.extend(leading.into_iter().cloned());
    }
    let key_of = |row: &SqlRow| {
        table.key_columns().zip(sample).map(|(column, like)| cell_like(row, column, like)).collect()
    };
    let found = tx.fetch(&select, parameters).await?;
    let stored: BTreeMap<Row, &SqlRow> =
        found.iter().filter_map(|row| Option::map(key_of(row), |key| (key, row))).collect();
    let columns: Vec<&str> = table.value_columns().collect();
    Ok(rows.iter().find_map(|(key, values)| {
        let Some(row) = stored.get(key) else { return Some(format!("{} is missing", row_name(table, key))) };
        let differs = |(column, cell): &(&&str, &Cell)| {
            !cell_like(row, column, cell).is_some_and(|found| agrees(&found, cell))
        };
        let (column, _) = columns.iter().zip(values).find(differs)?;
        Some(format!("{column} is wrong in {}", row_name(table, key)))
    }))
}

fn row_name(table: Table, key: &Row) -> String {
    let parts = table.key_columns().zip(key).map(|(column, cell)| match cell {
        Cell::Int(number) => format!("{column} {}", number.unwrap_or_default()),
        Cell::Text(text) => format!("{column} {}", text.as_deref().unwrap_or_default()),
    });
    let parts: Vec<String> = parts.collect();
    if parts.is_empty() { "the stack's row".into() } else { format!("the row with {}", parts.join(" and ")) }
}
