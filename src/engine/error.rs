//! Why a command could not do its work. A deployment that ran and failed is a `Conclusion` instead.

use crate::ledger::LedgerError;
use crate::model::seal::SealError;
use crate::model::template::Report;

pub type Result<T, E = EngineError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    /// Faults in a file, with their places. Nothing has changed.
    #[error("{0}")]
    Faults(Report),
    /// One or more reasons. Nothing has changed.
    #[error("{}", .0.join("\n"))]
    Refused(Vec<String>),
    /// Why some stacks of a project cannot go ahead, so that none has.
    #[error("{}", .0.iter().map(|(stack, error)| format!("{stack}: {error}")).collect::<Vec<_>>().join("\n"))]
    InStacks(Vec<(String, EngineError)>),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    /// The ledger failed after the work had begun.
    #[error("{}", halted(.cause, &format!("stackledger resume {}", .stack)))]
    Halted { stack: String, cause: LedgerError },
    /// A saved plan no longer fits its stack. Nothing has changed.
    #[error("{0}")]
    Stale(String),
    #[error("{0}")]
    Failed(String),
}

/// The message of `Error::Halted`, given the command that resumes.
pub fn halted(cause: &LedgerError, resume: &str) -> String {
    format!("{cause}\nNo further call was made. Once the ledger is in order, run `{resume}`")
}

/// What an error means for whoever asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// It was refused before any change: a bad template, a guard, an unknown stack, no approval.
    Refused,
    /// Another process holds the stack, or it has moved on since the plan.
    Busy,
    /// The ledger or the machine failed.
    Failed,
}

impl EngineError {
    pub fn kind(&self) -> ErrorKind {
        use LedgerError::{BadAddress, Busy, Copied, Newer, Query, Refused, Seal, UnknownKind};
        match self {
            Self::Ledger(Busy { .. }) | Self::Stale(_) => ErrorKind::Busy,
            Self::InStacks(errors) => errors.first().map_or(ErrorKind::Refused, |(_, first)| first.kind()),
            Self::Faults(_)
            | Self::Refused(_)
            | Self::Ledger(
                BadAddress(_)
                | Copied(_)
                | Newer { .. }
                | Query(_)
                | Refused(_)
                | Seal(_)
                | UnknownKind { .. },
            ) => ErrorKind::Refused,
            Self::Ledger(_) | Self::Halted { .. } | Self::Failed(_) => ErrorKind::Failed,
        }
    }

    pub fn refused(reason: impl Into<String>) -> Self {
        Self::Refused(vec![reason.into()])
    }
}

impl From<Report> for EngineError {
    fn from(report: Report) -> Self {
        Self::Faults(report)
    }
}

impl From<SealError> for EngineError {
    fn from(error: SealError) -> Self {
        Self::refused(error.to_string())
    }
}
