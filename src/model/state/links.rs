//! What links a stack to others: what it imports, the exports that it is changing, and its project.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Outputs, RowChange, StackRef, Table, Target, cells};
use crate::model::lookup::Lookup;
use crate::model::value::Value;

/// A value that one stack reads from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Import {
    /// `Fn::ImportValue`. It pins the export, whichever stack in the same place has it.
    Export(String),
    /// `Fn::GetStackOutput`, with the stack's name in the ledger. It pins nothing.
    Output { stack: String, output: String },
}

impl Import {
    /// None for a lookup that reads no other stack.
    pub fn of(lookup: &Lookup, stack_ref: &StackRef) -> Option<Self> {
        match lookup {
            Lookup::Export { name } => Some(Self::Export(name.clone())),
            Lookup::StackOutput { stack, output, .. } => {
                let stack = match stack_ref.environment() {
                    "" => stack.clone(),
                    environment => format!("{environment}:{stack}"),
                };
                Some(Self::Output { stack, output: output.clone() })
            }
            _ => None,
        }
    }
}

impl fmt::Display for Import {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Export(name) => out.write_str(name),
            Self::Output { stack, output } => write!(out, "output {output} of {stack}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Imports {
    pub used: BTreeSet<Import>,
    /// The template no longer reads these. They are held until the objects that did are gone.
    pub leaving: BTreeSet<Import>,
}

impl Imports {
    pub fn all(&self) -> impl Iterator<Item = &Import> {
        self.used.iter().chain(&self.leaving)
    }

    pub fn holds(&self, import: &Import) -> bool {
        self.used.contains(import) || self.leaving.contains(import)
    }

    pub(super) fn project(&self, before: &Self, rows: &mut Vec<RowChange>) {
        let row = |import: &Import, values| {
            let key = match import {
                Import::Export(name) => cells![name, ""],
                Import::Output { stack, output } => cells![output, stack],
            };
            RowChange { table: Table::Imports, key, values }
        };
        rows.extend(before.all().filter(|import| !self.holds(import)).map(|import| row(import, None)));
        rows.extend(self.all().map(|import| row(import, Some(cells![self.leaving.contains(import)]))));
    }
}

/// The names of the exports that a stack is about to add, change or drop. Until it has, no other stack
/// may take one or begin to import it.
pub type Claims = BTreeSet<String>;

pub(super) fn project_claims(before: &Claims, after: &Claims, seq: i64, rows: &mut Vec<RowChange>) {
    let row = |name: &String, values| RowChange { table: Table::Claims, key: cells![name], values };
    rows.extend(before.difference(after).map(|name| row(name, None)));
    rows.extend(after.difference(before).map(|name| row(name, Some(cells![seq]))));
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct StackLinks {
    pub imports: Imports,
    pub claims: Claims,
}

/// The project that deployed a stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub project: String,
    /// Kept so that stacks which the project no longer lists are destroyed in order.
    pub depends_on: BTreeSet<String>,
    /// Likewise, so that they can still be reached.
    pub profile: Option<String>,
    pub role_arn: Option<String>,
}

/// The exported values, by export name.
pub fn exports(outputs: &Outputs) -> BTreeMap<&String, &Value> {
    outputs.values().filter_map(|output| Some((output.export_name.as_ref()?, &output.value))).collect()
}

/// Where names are shared: those of objects, and those of exports.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Namespace {
    pub target: &'static str,
    pub account: String,
    pub region: String,
    /// Empty on the live target, where environments share an account's names.
    pub environment: String,
}

impl fmt::Display for Namespace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {} {} {}", self.target, self.account, self.region, self.environment)
    }
}

/// How far a name or an id reaches: within it, the same one means the same object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameScope {
    /// One region of one account and, in the sandbox, one environment.
    Region,
    Account,
    /// All accounts of an AWS partition.
    Partition,
    /// Outside AWS, where a stack's account and region mean nothing.
    Everywhere,
}

impl StackRef {
    /// Two stacks share the names of a scope if this is equal.
    pub fn namespace(&self, scope: NameScope) -> Namespace {
        let (place, partition) = (self.place(), self.partition().to_owned());
        match scope {
            NameScope::Region => place,
            NameScope::Account => Namespace { region: partition, ..place },
            NameScope::Partition => Namespace { account: String::new(), region: partition, ..place },
            NameScope::Everywhere => Namespace { account: String::new(), region: String::new(), ..place },
        }
    }

    pub fn place(&self) -> Namespace {
        Namespace {
            target: self.target.name(),
            account: self.account.clone().unwrap_or_default(),
            region: self.region.clone(),
            environment: if self.target == Target::Sandbox { self.environment() } else { "" }.to_owned(),
        }
    }
}
