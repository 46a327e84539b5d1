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

    /// As the audit records it.
    pub fn overrides(&self) -> Vec<String> {
        match self {
            Self::AnyDataLoss => vec!["--allow-data-loss".to_owned()],
            _ => self.words().map(|word| format!("--allow-data-loss={word}")).collect(),
        }
    }
}
