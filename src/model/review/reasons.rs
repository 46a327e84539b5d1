//! Why a resource changes, in the words that a plan prints.

use std::fmt;

use crate::model::diff::{Cause, UpstreamChange};

/// A longer chain keeps its first link and its last ones.
const MOST_LINKS: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeReason {
    /// With its new outcome.
    Condition(String, bool),
    Mapping(String),
    /// Of this resource and property.
    Edited(String, String),
    TypeChanged(String),
    Evaluated(Cause),
}

impl ChangeReason {
    pub fn is_own_edit(&self) -> bool {
        matches!(self, Self::Edited(..) | Self::TypeChanged(_))
    }
}

impl fmt::Display for ChangeReason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Condition(name, holds) => write!(out, "condition {name} is now {holds}"),
            Self::Mapping(name) => write!(out, "mapping {name} changed"),
            Self::Edited(address, property) => {
                write!(out, "{} of {address} changed", property.trim_start_matches(':'))
            }
            Self::TypeChanged(address) => write!(out, "the type of {address} changed"),
            Self::Evaluated(Cause::Direct) => out.write_str("the template changed"),
            Self::Evaluated(Cause::Drift) => out.write_str("the object has drifted"),
            Self::Evaluated(Cause::Parameter(name)) => write!(out, "parameter {name} changed"),
            Self::Evaluated(Cause::Lookup(what)) => write!(out, "{what} changed"),
            Self::Evaluated(Cause::Resource { address, fate, .. }) => match fate {
                UpstreamChange::Updated => write!(out, "{address} is updated"),
                UpstreamChange::MayBeReplaced => write!(out, "{address} may be replaced"),
                UpstreamChange::Replaced => write!(out, "{address} is replaced"),
                UpstreamChange::Created => write!(out, "{address} is created"),
            },
        }
    }
}

/// Reasons from the nearest to the first, of bounded length.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    pub links: Vec<ChangeReason>,
    /// How many are left out after the nearest.
    pub skipped: usize,
}

impl Chain {
    pub(super) fn after(mut self, nearest: ChangeReason) -> Self {
        self.links.insert(0, nearest);
        if self.links.len() > MOST_LINKS {
            self.links.remove(1);
            self.skipped += 1;
        }
        self
    }
}
