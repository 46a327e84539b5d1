//! What the user has agreed to beyond the plan itself.

use std::collections::BTreeSet;

/// Whose data may be deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Consent {
    #[default]
    NoDataLoss,
    /// Each is `ADDRESS` or `STACK/ADDRESS`.
    DataLossOf(BTreeSet<String>),
    AnyDataLoss,
}

/// Whether a word of a consent names this resource.
pub(super) fn names(word: &str, stack: &str, address: &str) -> bool {
    word == address || word.strip_prefix(stack).and_then(|rest| rest.strip_prefix('/')) == Some(address)
}

impl Consent {
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::DataLossOf(these), Self::DataLossOf(those)) => Self::DataLossOf(&these | &those),
            (Self::AnyDataLoss, _) | (_, Self::AnyDataLoss) => Self::AnyDataLoss,
            (Self::NoDataLoss, given) | (given, Self::NoDataLoss) => given,
        }
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &String> {
        if let Self::DataLossOf(words) = self { Some(words) } else { None }.into_iter().flatten()
    }

    pub(super) fn allows(&self, stack: &str, address: &str) -> bool {
        *self == Self::AnyDataLoss || self.words().any(|word| names(word, stack, address))
    }

    /// As the audit records it.
    pub fn overrides(&self) -> Vec<String> {
        match self {
            Self::AnyDataLoss => vec!["--allow-data-loss".to_owned()],
            _ => self.words().map(|word| format!("--allow-data-loss={word}")).collect(),
        }
    }
}
