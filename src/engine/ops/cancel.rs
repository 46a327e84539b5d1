//! Asks a running deployment, in any process, to stop.

use crate::engine::core::Engine;
use crate::engine::error::Result;
use crate::model::state::DeploymentState;

impl Engine {
    /// Asks a stack's running deployment to stop and undo. Returns it, or None if none is running.
    pub async fn cancel(&self, stack: &str) -> Result<Option<DeploymentState>> {
        let (ledger, _) = self.find_stack(stack).await?;
        let state = self.state_at(stack, None).await?;
        let is_held = ledger.held_stacks().await?.iter().any(|held| held == stack);
        let Some(open) = state.open_deployment().filter(|_| is_held) else { return Ok(None) };
        let asked = ledger.request_cancel(&state.head.stack_ref, open.number, &self.config.actor).await?;
        Ok(asked.then(|| open.clone()))
    }
}
