//! A point in a stack's history.

#[derive(Clone, Debug, PartialEq)]
pub enum Point {
    Deployment(i64),
    /// As the ledger writes times.
    Time(String),
}
