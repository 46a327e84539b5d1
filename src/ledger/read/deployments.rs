//! Finds a stack's deployments, and what each began with.

use super::time_order::in_log_order;
use crate::ledger::{DeploymentRow, Ledger, LedgerError, Result};
use crate::model::state::{Cell, StackEvent, Started, cells};

/// A deployment whose template was applied in full, or a destroy. A drift record changes no template, and a
/// `discard` after a failed first deployment has none: going back to it would delete everything.
const GOOD: &str = "d.status IN ('succeeded', 'cleanup_failed') AND d.operation <> 'drift' \
                    AND (d.inputs_seq IS NOT NULL OR d.operation = 'destroy')";

impl Ledger {
    /// The deployments of a stack, or of all, that began at `since` or later, oldest first.
    pub async fn deployments_since(&self, stack_id: Option<&str>, since: &str) -> Result<Vec<DeploymentRow>> {
        let rest = match stack_id {
            Some(_) => "WHERE d.stack_id = $2 AND d.started_at || '' >= $1",
            None => "WHERE d.started_at >= $1",
        };
        let found =
            self.deployments(rest, [since].into_iter().chain(stack_id).map(Cell::from).collect()).await?;
        Ok(in_log_order(found, |it| (&it.stack, it.number, &it.started_at)))
    }

    pub async fn last_good_deployment_before(
        &self,
        stack_id: &str,
        number: i64,
    ) -> Result<Option<DeploymentRow>> {
        let rest =
            format!("WHERE d.stack_id = $1 AND {GOOD} AND d.number < $2 ORDER BY d.number DESC LIMIT 1");
        Ok(self.deployments(&rest, cells![stack_id, number]).await?.pop())
    }

    pub async fn last_good_deployment_by(&self, stack_id: &str, time: &str) -> Result<Option<DeploymentRow>> {
        let rest = format!(
            "WHERE d.stack_id = $1 AND {GOOD} AND d.finished_at <= $2 ORDER BY d.number DESC LIMIT 1"
        );
        Ok(self.deployments(&rest, cells![stack_id, time]).await?.pop())
    }

    /// The newest deployment that is neither a drift record nor a rollback that was itself undone.
    pub async fn last_attempted_change(&self, stack_id: &str) -> Result<Option<DeploymentRow>> {
        let rest = "WHERE d.stack_id = $1 AND d.operation <> 'drift' \
                    AND NOT (d.operation = 'rollback' AND d.status = 'rolled_back') ORDER BY d.number DESC LIMIT 1";
        Ok(self.deployments(rest, cells![stack_id]).await?.pop())
    }

    /// Where each of a stack's deployments starts in its log, newest first.
    pub async fn deployment_starts(&self, stack_id: &str) -> Result<Vec<i64>> {
        let select = "SELECT started_seq FROM deployments WHERE stack_id = $1 ORDER BY number DESC";
        self.fetch(select, cells![stack_id]).await?.iter().map(|row| row.get("started_seq")).collect()
    }

    /// The `deployment_started` event at `seq`.
    pub async fn start_at(&self, stack_id: &str, seq: i64) -> Result<Started> {
        match self.event_at(stack_id, seq).await? {
            StackEvent::DeploymentStarted(started) => Ok(*started),
            _ => Err(LedgerError::Damaged(format!("event {seq} does not start a deployment"))),
        }
    }

    /// The start of the deployment that the event at `seq` is part of.
    pub async fn start_around(&self, stack_id: &str, seq: i64) -> Result<Option<Started>> {
        let select = "SELECT started_seq FROM deployments WHERE stack_id = $1 \
                      AND number = (SELECT deployment FROM events WHERE stack_id = $1 AND seq = $2)";
        let rows = self.fetch(select, cells![stack_id, seq]).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        self.start_at(stack_id, row.get("started_seq")?).await.map(Some)
    }

    /// Whether any event is about this address. A resource whose every create failed has events and no changes.
    pub async fn mentions(&self, stack_id: &str, address: &str) -> Result<bool> {
        let select = "SELECT 1 FROM events WHERE stack_id = $1 AND logical_id = $2 LIMIT 1";
        Ok(!self.fetch(select, cells![stack_id, address]).await?.is_empty())
    }
}
