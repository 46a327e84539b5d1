//! Keeps an export from changing under its importers, and its name from being taken twice.
//!
//! A deployment's first commit records its new imports and its claims, and is made only if its
//! preconditions hold. They are checked in that transaction under a lock for each name, so of two stacks
//! that race, the second sees what the first wrote. Stacks that share no name share no lock.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::Owner;
use super::stacks::{SAME_PLACE, head_in, place};
use crate::ledger::{Ledger, Result, Tx};
use crate::model::state::{Head, StackRef, cells, exports};
use crate::model::value::Value;

/// What must be true of the other stacks in a place, by export name.
#[derive(Clone, Debug, Default)]
pub struct ExportPreconditions {
    pub stack_ref: StackRef,
    /// No other stack exports or claims these.
    pub free: BTreeSet<String>,
    /// No other stack imports these.
    pub unused: BTreeSet<String>,
    /// These are claimed, whoever imports them.
    pub claimed: BTreeSet<String>,
    /// These have this value and nobody claims them. None is an export from outside the ledger.
    pub unchanged: BTreeMap<String, Option<Value>>,
}

#[derive(Clone, Debug)]
pub enum Conflict {
    Taken { export: String, by: String },
    InUse { export: String, importers: Vec<String> },
    Claimed { export: String, by: String },
    Changed { export: String },
    Owned { address: String, by: Owner },
    NameClaimed { address: String, by: String },
}

impl fmt::Display for Conflict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Taken { export, by } => write!(out, "cannot export {export}: stack {by} exports it"),
            Self::InUse { export, importers } => write!(
                out,
                "export {export} cannot change or go while it is imported by {}; remove the import first",
                importers.join(", ")
            ),
            Self::Claimed { export, by } => write!(
                out,
                "export {export} is being changed by stack {by}; try again once a deployment of {by} has succeeded"
            ),
            Self::Changed { export } => {
                write!(out, "export {export} has changed or gone since it was read; run the command again")
            }
            Self::Owned { address, by } => write!(
                out,
                "{address} would overwrite the object that {by} manages; give it another name, or hand that object \
                 over with `stackledger move`"
            ),
            Self::NameClaimed { address, by } => write!(
                out,
                "{address} has a fixed name that an unfinished deployment of stack {by} is creating; give it another name"
            ),
        }
    }
}

/// The other stacks in a place that have a row of `table` (as `t`) for a name.
async fn stacks_with(
    tx: &mut Tx,
    stack_ref: &StackRef,
    table: &str,
    has_name: &str,
    name: &str,
) -> Result<Vec<String>> {
    let select = format!(
        "SELECT s.stack FROM {table} t CROSS JOIN stacks s \
         WHERE s.stack_id = t.stack_id AND {SAME_PLACE} AND {has_name} = $5 AND s.stack <> $6 ORDER BY s.stack"
    );
    let rows = tx.fetch(&select, [place(stack_ref), cells![name, &stack_ref.stack]].concat()).await?;
    rows.iter().map(|row| row.get("stack")).collect()
}

async fn exporter(tx: &mut Tx, stack_ref: &StackRef, name: &str) -> Result<Option<Head>> {
    let select = format!(
        "SELECT s.head FROM outputs o CROSS JOIN stacks s \
         WHERE s.stack_id = o.stack_id AND {SAME_PLACE} AND o.export_name = $5"
    );
    tx.fetch_first(&select, [place(stack_ref), cells![name]].concat())
        .await?
        .as_ref()
        .map(head_in)
        .transpose()
}

impl ExportPreconditions {
    pub fn is_empty(&self) -> bool {
        self.free.is_empty() && self.unused.is_empty() && self.claimed.is_empty() && self.unchanged.is_empty()
    }

    /// In name order, so that two transactions never wait for each other. SQLite has one writer anyway.
    async fn lock(&self, tx: &mut Tx) -> Result<()> {
        if !tx.is_postgres() {
            return Ok(());
        }
        let changing = self.free.iter().chain(&self.unused).chain(&self.claimed);
        let locks: BTreeMap<&String, &str> =
            (self.unchanged.keys().map(|name| (name, "pg_advisory_xact_lock_shared")))
                .chain(changing.map(|name| (name, "pg_advisory_xact_lock")))
                .collect();
        let at = self.stack_ref.place();
        for (name, lock) in locks {
            let key = format!("stackledger {at} {name}");
            tx.execute(&format!("SELECT {lock}(hashtextextended($1, 0))"), cells![key]).await?;
        }
        Ok(())
    }

    /// A claim ends in the commit that sets the outputs, so claims are read first and none is missed.
    async fn conflicts(&self, tx: &mut Tx) -> Result<Vec<Conflict>> {
        let (stack_ref, mut conflicts) = (&self.stack_ref, Vec::new());
        for name in &self.free {
            let claimant = stacks_with(tx, stack_ref, "export_claims", "t.name", name).await?.pop();
            let owner = stacks_with(tx, stack_ref, "outputs", "t.export_name", name).await?.pop();
            let export = name.clone();
            conflicts.extend(match owner {
                Some(by) => Some(Conflict::Taken { export, by }),
                None => claimant.map(|by| Conflict::Claimed { export, by }),
            });
        }
        for name in &self.unused {
            let importers =
                stacks_with(tx, stack_ref, "imports", "t.source_stack = '' AND t.name", name).await?;
            conflicts
                .extend((!importers.is_empty()).then(|| Conflict::InUse { export: name.clone(), importers }));
        }
        for (name, read) in &self.unchanged {
            if let Some(by) = stacks_with(tx, stack_ref, "export_claims", "t.name", name).await?.pop() {
                conflicts.push(Conflict::Claimed { export: name.clone(), by });
            } else if let Some(read) = read {
                let head = exporter(tx, stack_ref, name).await?;
                let is_same = head.is_some_and(|head| exports(&head.outputs).get(name) == Some(&read));
                conflicts.extend((!is_same).then(|| Conflict::Changed { export: name.clone() }));
            }
        }
        Ok(conflicts)
    }

    /// What stands in the way. If nothing does, that stays so until this writing transaction ends.
    pub(in crate::ledger) async fn secure(&self, tx: &mut Tx) -> Result<Vec<Conflict>> {
        self.lock(tx).await?;
        self.conflicts(tx).await
    }
}

impl Ledger {
    /// The stack in the same place that exports a name.
    pub async fn exporter(&self, stack_ref: &StackRef, name: &str) -> Result<Option<Head>> {
        self.through_outage(|| async {
            let mut tx = self.read().await?;
            let head = exporter(&mut tx, stack_ref, name).await?;
            tx.commit().await.map(|()| head)
        })
        .await
    }

    /// The stacks that export a name, in whatever place.
    pub async fn exporters_anywhere(&self, name: &str) -> Result<Vec<StackRef>> {
        let select = "SELECT s.head FROM outputs o JOIN stacks s ON s.stack_id = o.stack_id \
                      WHERE o.export_name = $1 ORDER BY s.stack";
        self.fetch(select, cells![name]).await?.iter().map(|row| Ok(head_in(row)?.stack_ref)).collect()
    }

    /// What stands in the way at the moment. It takes no lock.
    pub async fn conflicts(&self, preconditions: &ExportPreconditions) -> Result<Vec<Conflict>> {
        if preconditions.is_empty() {
            return Ok(Vec::new());
        }
        let mut tx = self.read().await?;
        let conflicts = preconditions.conflicts(&mut tx).await?;
        tx.commit().await.map(|()| conflicts)
    }

    /// The same for imports and claims that are committed already, once every rival commit has ended.
    pub async fn final_conflicts(&self, preconditions: &ExportPreconditions) -> Result<Vec<Conflict>> {
        let preconditions = preconditions.clone();
        self.on_own_task(|ledger| async move {
            let attempt = || async {
                let mut tx = ledger.write().await?;
                let conflicts = preconditions.secure(&mut tx).await?;
                tx.commit().await.map(|()| conflicts)
            };
            ledger.through_outage(attempt).await
        })
        .await
    }

    /// The stacks that a project has deployed and that have not been destroyed since.
    pub async fn members(&self, project: &str) -> Result<Vec<Head>> {
        let rows =
            self.fetch("SELECT head FROM stacks WHERE project = $1 ORDER BY stack", cells![project]).await?;
        rows.iter().map(head_in).collect()
    }
}
