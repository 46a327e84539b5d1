//! History and reports, read from the ledger's projections.

mod history;
mod reports;

pub use history::{EventFilter, Feed, PropertyOrigin, ResourceEdit, blame, resource_history};
pub use reports::{AuditReport, Selection, timeline};

/// Text as an SQL string. Reports print their queries ready to run, so they cannot use placeholders.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\0', "\u{fffd}").replace('\'', "''"))
}
