//! History and reports, read from the ledger's projections.

mod history;
mod reports;

pub use history::{Change, EventFilter, Feed, Origin, blame, resource_history};
pub use reports::{Report, Selection, timeline_sql};

/// Text as an SQL string. Reports print their queries ready to run, so they cannot use placeholders.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\0', "\u{fffd}").replace('\'', "''"))
}
