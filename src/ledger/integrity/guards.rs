//! Checks the triggers that keep the log append-only, and puts them back.

use crate::ledger::db::format::MIGRATIONS;
use crate::ledger::{Result, Tx};
use crate::model::state::cells;

const SQLITE_TRIGGERS: [&str; 6] = [
    "events_no_update",
    "events_no_delete",
    "events_no_replace",
    "blobs_no_update",
    "blobs_no_delete",
    "blobs_no_replace",
];
const POSTGRES_TRIGGERS: [&str; 2] = ["events_append_only", "blobs_append_only"];

/// The last section of the first migration, which creates the triggers.
fn definitions(tx: &Tx) -> &'static str {
    let migration = MIGRATIONS[0].sql(tx.dialect());
    migration.find("-- Append-only.").map_or("", |start| &migration[start..])
}

/// The triggers that are gone, switched off or rewritten.
pub(super) async fn missing(tx: &mut Tx) -> Result<Vec<&'static str>> {
    let (wanted, select) = if tx.is_postgres() {
        // Type 58 is BEFORE UPDATE OR DELETE OR TRUNCATE, for each statement.
        let select = "SELECT CAST(t.tgname AS TEXT) AS name, '$$' || p.prosrc || '$$' AS sql \
                      FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid \
                      WHERE t.tgrelid = to_regclass(split_part(t.tgname, '_', 1)) AND t.tgtype = 58 \
                      AND t.tgenabled IN ('O', 'A') AND t.tgqual IS NULL AND CAST(t.tgattr AS TEXT) = '' \
                      AND t.tgname IN ('events_append_only', 'blobs_append_only')";
        (&POSTGRES_TRIGGERS[..], select)
    } else {
        (&SQLITE_TRIGGERS[..], "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
    };
    let mut missing = wanted.to_vec();
    for row in tx.fetch(select, cells![]).await? {
        let (name, sql): (&str, &str) = (row.get("name")?, row.get("sql")?);
        if definitions(tx).contains(sql) {
            missing.retain(|wanted| *wanted != name);
        }
    }
    Ok(missing)
}

pub(super) async fn restore(tx: &mut Tx) -> Result<()> {
    if tx.is_postgres() {
        tx.script(
            "DROP TRIGGER IF EXISTS events_append_only ON events; \
             DROP TRIGGER IF EXISTS blobs_append_only ON blobs; DROP FUNCTION IF EXISTS refuse_change",
        )
        .await?;
    } else {
        for name in SQLITE_TRIGGERS {
            tx.execute(&format!("DROP TRIGGER IF EXISTS {name}"), cells![]).await?;
        }
    }
    tx.script(definitions(tx)).await
}
