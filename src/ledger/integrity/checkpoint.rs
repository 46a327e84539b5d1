//! The list of stacks and each one's last hash, to be kept where the database's owner cannot reach.

use serde::{Deserialize, Serialize};

use super::verify::{Finding, Problem};
use super::walk::{hash_at, logged_stacks, newest};
use crate::ledger::{Ledger, Result, Tx};

#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The version of this file's layout.
    #[serde(rename = "stackledger_checkpoint")]
    pub version: u32,
    pub taken_at: String,
    pub stacks: Vec<StackMark>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StackMark {
    stack: String,
    stack_id: String,
    seq: i64,
    hash: String,
}

impl Checkpoint {
    pub const VERSION: u32 = 1;

    /// Where the ledger has lost or rewritten what this covers. The chains are checked elsewhere.
    pub(super) async fn problems(&self, tx: &mut Tx) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        for StackMark { stack, stack_id, seq, hash } in &self.stacks {
            let (first_bad, message) = match hash_at(tx, stack_id, *seq).await? {
                Some(found) if found.eq_ignore_ascii_case(hash) => continue,
                Some(_) => (*seq, "its hash is not the checkpoint's, so the chain was rewritten".into()),
                None => match newest(tx, stack_id).await? {
                    Some((last, _)) if last < *seq => {
                        (last + 1, format!("the log ends before it, and the checkpoint covers {seq} events"))
                    }
                    Some(_) => (*seq, "the checkpoint covers it, and it is missing".into()),
                    None => (1, format!("the stack is gone, and the checkpoint covers {seq} events")),
                },
            };
            problems.push(Problem::new(Finding::Checkpoint, Some(stack), Some(first_bad), message));
        }
        Ok(problems)
    }
}

impl Ledger {
    pub async fn checkpoint(&self, taken_at: String) -> Result<Checkpoint> {
        let mut tx = self.read().await?;
        let mut stacks = Vec::new();
        for (stack_id, stack) in logged_stacks(&mut tx).await? {
            let tip = newest(&mut tx, &stack_id).await?;
            stacks.extend(tip.map(|(seq, hash)| StackMark { stack, stack_id, seq, hash }));
        }
        tx.commit().await.map(|()| Checkpoint { version: Checkpoint::VERSION, taken_at, stacks })
    }
}
