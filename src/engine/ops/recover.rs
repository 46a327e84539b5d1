//! Closes a stack's unfinished work, so that another operation can begin.

use crate::engine::apply::run::Run;
use crate::engine::config::ApplyOptions;
use crate::engine::error::Result;
use crate::engine::gate::Approved;
use crate::engine::session::Session;
use crate::model::state::Status;

impl Session {
    /// Settles the open calls, and ends the open deployment as interrupted.
    pub async fn recover(&self, approved: &Approved, options: &ApplyOptions) -> Result<()> {
        self.admit(approved)?;
        let state = self.state();
        self.settle_open_intents(approved, &state, options).await?;
        if let Some(open) = state.open_deployment() {
            Run::new(self, approved, open.number, options).finish(Status::Interrupted, None)?;
        }
        Ok(self.journal.flush().await?)
    }
}
