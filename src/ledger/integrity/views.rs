//! Checks that the views are as shipped, and puts them back.

use crate::ledger::db::format::{FORMAT, LedgerFormat, empty_table};
use crate::ledger::db::views::shipped;
use crate::ledger::{LedgerError, Result, Tx};
use crate::model::state::cells;

/// The views that are gone or redefined, each with its shipped query.
pub(super) async fn altered(tx: &mut Tx) -> Result<Vec<(&'static str, &'static str)>> {
    let format = LedgerFormat::find(tx).await?.ok_or_else(empty_table)?.format;
    let mut altered = Vec::new();
    // A later format may define any of them anew.
    if format > FORMAT {
        return Ok(altered);
    }
    for (name, query) in shipped(tx.dialect(), format) {
        let is_intact = match tx.is_postgres() {
            true => is_intact_on_postgres(tx, name, query).await?,
            false => is_intact_on_sqlite(tx, name, query).await?,
        };
        if !is_intact {
            altered.push((name, query));
        }
    }
    Ok(altered)
}

async fn is_intact_on_sqlite(tx: &mut Tx, name: &str, query: &str) -> Result<bool> {
    let select = "SELECT 1 FROM sqlite_master WHERE type = 'view' AND sql = $1";
    Ok(!tx.fetch(select, cells![format!("CREATE VIEW {name} AS\n{query}")]).await?.is_empty())
}

/// Postgres keeps no view's text, and a reader may not create a view to compare with. So the view must have
/// the same column names and the same plan as the shipped query.
async fn is_intact_on_postgres(tx: &mut Tx, name: &str, query: &str) -> Result<bool> {
    let exists = "SELECT 1 FROM pg_class WHERE oid = to_regclass($1) AND relkind = 'v'";
    if tx.fetch(exists, cells![name]).await?.is_empty() {
        return Ok(false);
    }
    let wanted = format!("({query}) AS {name}");
    // New statistics can change the plan between two statements, so a difference must show twice.
    for _ in 0..2 {
        if columns_and_plan(tx, name).await? == columns_and_plan(tx, &wanted).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn columns_and_plan(tx: &mut Tx, source: &str) -> Result<Vec<String>> {
    let columns = format!(
        "SELECT CAST(row_to_json(nulls) AS TEXT) AS names FROM (SELECT empty.* FROM (SELECT 1) one \
         LEFT JOIN (SELECT * FROM {source} LIMIT 0) empty ON true) nulls"
    );
    let mut lines: Vec<String> = tx.fetch_as(&columns, cells![], |row| row.get("names")).await?;
    let explain = format!("EXPLAIN (VERBOSE, COSTS OFF) SELECT * FROM {source}");
    lines.extend(tx.fetch_as(&explain, cells![], |row| row.get::<String>("QUERY PLAN")).await?);
    lines.retain(|line| !line.starts_with("Query Identifier"));
    Ok(lines)
}

pub(super) async fn restore(tx: &mut Tx, name: &str, query: &str) -> Result<()> {
    if tx.is_postgres() {
        // Replacing a view keeps its grants, but cannot change its columns.
        tx.script("SAVEPOINT one_view").await?;
        match tx.execute(&format!("CREATE OR REPLACE VIEW {name} AS\n{query}"), cells![]).await {
            Err(LedgerError::Database(_)) => tx.script("ROLLBACK TO one_view").await?,
            replaced => return replaced.map(drop),
        }
    }
    tx.execute(&format!("DROP VIEW IF EXISTS {name}"), cells![]).await?;
    tx.execute(&format!("CREATE VIEW {name} AS\n{query}"), cells![]).await.map(drop)
}
