//! Records what is done to the ledger as a whole.
//!
//! These events form a chain of their own in the log, so they are append-only, verified, checkpointed and
//! copied like a stack's. They have no projections, and no deployment waits for them.

use chrono::DateTime;
use serde_json::json;

use super::Batch;
use crate::ambient::stamp;
use crate::ledger::db::chain::{LEDGER_CHAIN, LEDGER_CHAIN_ID};
use crate::ledger::db::format::ledger_row;
use crate::ledger::db::identity::LedgerIdentity;
use crate::ledger::db::lease;
use crate::ledger::{EventRow, Ledger, Result};
use crate::model::state::{IfUnknown, cells};

pub enum LedgerAction {
    /// With what `verify` found just before.
    Rebuild { findings: Vec<String> },
    /// The same commit lets the key seal values.
    KeyRotation { key_id: String },
}

impl LedgerAction {
    fn kind(&self) -> &'static str {
        match self {
            Self::Rebuild { .. } => "rebuild",
            Self::KeyRotation { .. } => "key_rotate",
        }
    }

    fn detail(&self) -> String {
        match self {
            Self::Rebuild { findings } if findings.is_empty() => "found nothing wrong".into(),
            // Postgres cannot read NUL out of JSON.
            Self::Rebuild { findings } => findings.join("; ").replace('\0', "\u{fffd}"),
            Self::KeyRotation { key_id } => format!("added key {key_id}"),
        }
    }
}

impl Ledger {
    /// Appends an action, with the database's time. Fails on a ledger that takes no changes.
    pub async fn record_action(&self, actor: &str, action: LedgerAction) -> Result<()> {
        let actor = actor.replace('\0', "\u{fffd}");
        self.on_own_task(|ledger| async move {
            ledger.require_live().await?;
            let mut tx = ledger.write().await?;
            lease::lock_row(&mut tx, LEDGER_CHAIN).await?;
            LedgerIdentity::read(&mut tx).await?.require_live()?;
            let clock = format!("{} AS now_ms", tx.now());
            let now = DateTime::from_timestamp_millis(ledger_row(&mut tx, &clock).await?.get("now_ms")?);
            let newest = "SELECT seq, hash FROM events WHERE stack_id = $1 ORDER BY seq DESC LIMIT 1";
            let (seq, previous): (i64, String) = match tx.fetch_first(newest, cells![LEDGER_CHAIN_ID]).await?
            {
                Some(row) => (row.get("seq")?, row.get("hash")?),
                None => Default::default(),
            };
            let mut event = EventRow {
                stack_id: LEDGER_CHAIN_ID.into(),
                seq: seq.saturating_add(1),
                stack: LEDGER_CHAIN.into(),
                deployment: None,
                kind: action.kind().into(),
                version: 1,
                if_unknown: IfUnknown::Keep.name().into(),
                logical_id: None,
                resource_type: None,
                physical_id: None,
                actor,
                recorded_at: stamp(now.unwrap_or_default()),
                payload: json!({"detail": action.detail()}).to_string(),
                hash: String::new(),
            };
            event.hash = event.hash_after(&previous);
            let sealing_key = match action {
                LedgerAction::KeyRotation { key_id } => Some(key_id),
                LedgerAction::Rebuild { .. } => None,
            };
            let batch = Batch { events: vec![event], sealing_key, ..Batch::default() };
            batch.write(&mut tx, LEDGER_CHAIN_ID).await?;
            tx.commit().await
        })
        .await
    }
}
