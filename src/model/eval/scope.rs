//! What an expression reads from outside itself.

use std::fmt;

use crate::model::lookup::Lookup;
use crate::model::template::Span;
use crate::model::value::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Parameter(String),
    Pseudo(Pseudo),
    Resource(String),
    Attribute {
        resource: String,
        name: String,
        /// Whether it is used where a function needs a list.
        as_list: bool,
    },
    Lookup(Lookup),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pseudo {
    AccountId,
    NotificationArns,
    Partition,
    Region,
    StackId,
    StackName,
    UrlSuffix,
}

impl Pseudo {
    pub const ALL: [Self; 7] = [
        Self::AccountId,
        Self::NotificationArns,
        Self::Partition,
        Self::Region,
        Self::StackId,
        Self::StackName,
        Self::UrlSuffix,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::AccountId => "AWS::AccountId",
            Self::NotificationArns => "AWS::NotificationARNs",
            Self::Partition => "AWS::Partition",
            Self::Region => "AWS::Region",
            Self::StackId => "AWS::StackId",
            Self::StackName => "AWS::StackName",
            Self::UrlSuffix => "AWS::URLSuffix",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|pseudo| pseudo.name() == name)
    }
}

impl fmt::Display for Pseudo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// A scope's refusal to answer. It becomes an error at the function that asked.
#[derive(Clone, Debug)]
pub struct Stop {
    pub message: String,
    pub help: Option<String>,
}

pub trait Scope {
    /// Asked for a parameter only if it is late. May answer anything with an unknown value.
    fn read(&self, source: &Source) -> Result<Value, Stop>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read {
    pub source: Source,
    pub span: Span,
}
