//! The views as the migrations define them.

use std::collections::BTreeMap;

use super::format::MIGRATIONS;
use super::statement::Dialect;

/// Each view that a ledger of this format has, with its query.
pub fn shipped(dialect: Dialect, format: i64) -> BTreeMap<&'static str, &'static str> {
    let definition = |statement: &'static str| {
        let (_, rest) = (statement.split_once("CREATE VIEW "))
            .or_else(|| statement.split_once("CREATE OR REPLACE VIEW "))?;
        rest.split_once(" AS\n")
    };
    let applied = MIGRATIONS.iter().zip(1..=format).map(|(migration, _)| migration.sql(dialect));
    let mut views = BTreeMap::new();
    for (name, query) in applied.flat_map(|script| script.split(";\n")).filter_map(definition) {
        views.insert(name, query);
    }
    views
}
