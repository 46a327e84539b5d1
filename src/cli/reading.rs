//! A ledger for commands that read all of it. A missing one reads as having no stacks.

use tempfile::TempDir;

use super::terminal;
use crate::engine::{Engine, EngineError, Result};
use crate::ledger::{Ledger, Location};

pub struct Reading {
    pub ledger: Ledger,
    /// Holds the empty ledger that stands in for a missing one, so that queries find their views.
    _stand_in: Option<TempDir>,
}

impl Reading {
    pub async fn open(engine: &Engine) -> Result<Self> {
        if let Some(ledger) = engine.ledger().await? {
            return Ok(Self { ledger: ledger.clone(), _stand_in: None });
        }
        terminal::warning(&format!("there is no ledger at {}", engine.config.ledger));
        let folder =
            TempDir::new().map_err(|error| EngineError::Failed(format!("no temporary folder: {error}")))?;
        let (ledger, _) = Ledger::create(&Location::Sqlite(folder.path().join("empty.db"))).await?;
        Ok(Self { ledger, _stand_in: Some(folder) })
    }
}

/// The ledger, for a command that makes no sense without one.
pub async fn existing(engine: &Engine) -> Result<&Ledger> {
    let missing = || EngineError::refused(format!("there is no ledger at {}", engine.config.ledger));
    engine.ledger().await?.ok_or_else(missing)
}
