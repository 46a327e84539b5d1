//! Recreates the projections from the log, one stack to a transaction.

use std::time::Duration;

use tokio::time::Instant;

use super::guards;
use super::verify::{IntegrityReport, Problem, cut_tail, orphans};
use super::walk::{ChainWalk, logged_stacks};
use crate::ledger::db::lease;
use crate::ledger::{Ledger, Result};
use crate::model::state::{Table, cells};

/// SQLite's waiting writers poll every 100 ms, and would starve between back-to-back transactions.
const TURN: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(120);

impl Ledger {
    /// A stack whose chain is broken is left as it is, and becomes one of the problems.
    pub async fn rebuild(&self) -> Result<IntegrityReport> {
        let mut tx = self.read().await?;
        let (stacks, orphans) = (logged_stacks(&mut tx).await?, orphans(&mut tx).await?);
        let unguarded = !guards::missing(&mut tx).await?.is_empty();
        tx.commit().await?;

        let (mut survey, mut turn_began) = (IntegrityReport::default(), Instant::now());
        for (id, stack) in stacks {
            match self.rebuild_stack(&id, &stack).await {
                Ok(events) => (survey.stacks, survey.events) = (survey.stacks + 1, survey.events + events),
                Err(error) => survey.problems.push(Problem::in_log(error)?),
            }
            if !self.location().is_postgres() && turn_began.elapsed() > TURN {
                tokio::time::sleep(PAUSE).await;
                turn_began = Instant::now();
            }
        }
        let mut tx = self.write().await?;
        for (id, stack) in orphans {
            tracing::warn!("stack {stack:?} has no events; its projection rows are dropped");
            for table in Table::ALL {
                tx.execute(&format!("DELETE FROM {} WHERE stack_id = $1", table.name()), cells![&id]).await?;
            }
        }
        if unguarded {
            tracing::warn!("the append-only triggers were missing or altered, and are put back");
            guards::restore(&mut tx).await?;
        }
        tx.commit().await.map(|()| survey)
    }

    async fn rebuild_stack(&self, id: &str, stack: &str) -> Result<i64> {
        let mut tx = self.write().await?;
        // Every append locks this row first, so a running deployment waits and then goes on.
        lease::lock_row(&mut tx, stack).await?;
        let cut = cut_tail(&mut tx, id).await?;
        for table in Table::ALL {
            tx.execute(&format!("DELETE FROM {} WHERE stack_id = $1", table.name()), cells![id]).await?;
        }
        let mut walk = ChainWalk::new(id, stack);
        while let Some(mut batch) = walk.page(&mut tx, i64::MAX).await? {
            walk.require_folded()?;
            batch.events.clear();
            batch.write(&mut tx, id).await?;
        }
        if let Some((seq, how)) = cut {
            tracing::warn!("stack {stack:?}, event {seq}: {how}; they now follow the shorter log");
        }
        tx.commit().await.map(|()| walk.seq)
    }
}
