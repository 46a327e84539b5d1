//! Why a resource changes, in the words that a plan prints.

use std::fmt;

use crate::model::diff::{Cause, UpstreamChange};

/// A longer chain keeps its first link and its last ones.
const MAX_LINKS: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeReason {
    /// A condition's name and its new value.
    Condition(String, bool),
    Mapping(String),
    /// The template was edited at this address and property.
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
            Self::Evaluated(Cause::Resource { address, upstream, .. }) => match upstream {
                UpstreamChange::Updated => write!(out, "{address} is updated"),
                UpstreamChange::MayBeReplaced => write!(out, "{address} may be replaced"),
                UpstreamChange::Replaced => write!(out, "{address} is replaced"),
                UpstreamChange::Created => write!(out, "{address} is created"),
            },
        }
    }
}

/// Reasons in order from the direct cause to the root cause.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    pub links: Vec<ChangeReason>,
    /// How many links are left out after the first.
    pub skipped: usize,
}

impl Chain {
    pub(super) fn after(mut self, nearest: ChangeReason) -> Self {
        self.links.insert(0, nearest);
        if self.links.len() > MAX_LINKS {
            self.links.remove(1);
            self.skipped += 1;
        }
        self
    }
}
