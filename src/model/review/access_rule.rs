//! A row of the security tables.

use crate::model::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AccessKind {
    Statement,
    Attachment,
    Rule,
    Exposure,
}

impl AccessKind {
    pub const ALL: [Self; 4] = [Self::Statement, Self::Attachment, Self::Rule, Self::Exposure];

    pub fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Statement => &["resource", "effect", "action", "principal", "condition"],
            Self::Attachment => &["identity", "policy"],
            Self::Rule => &["group", "direction", "protocol", "peer"],
            Self::Exposure => &["resource", "setting", "value"],
        }
    }
}

/// Sorted, so that order does not count.
pub(super) type SortedValues = Vec<String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AccessRule {
    pub kind: AccessKind,
    /// One for each of the kind's columns.
    pub cells: Vec<SortedValues>,
    /// None for a statement that is not known before apply.
    pub(super) allows: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct AccessChange {
    pub access: AccessRule,
    pub added: bool,
    /// The resource that declares it.
    pub address: String,
}

impl AccessChange {
    /// A statement that cannot be read yet is taken to broaden.
    pub fn broadens(&self) -> bool {
        self.access.allows.is_none_or(|allows| allows == self.added)
    }
}

/// IAM takes one value wherever it takes a list.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::List(items) => items,
        one => std::slice::from_ref(one),
    }
}
