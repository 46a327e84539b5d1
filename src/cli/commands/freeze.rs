//! `freeze`

use clap::Args;

use super::protect::Switch;
use crate::cli::Exit;
use crate::engine::{Engine, Result};

/// Block every change to a stack
#[derive(Args)]
#[command(
    after_help = "Examples:\n  stackledger freeze prod:web -m 'Year-end close'\n  stackledger freeze prod:web --off"
)]
pub struct FreezeArgs {
    #[command(flatten)]
    switch: Switch,
}

impl FreezeArgs {
    pub async fn run(self, engine: &Engine) -> Result<Exit> {
        self.switch.set(engine, "frozen", |protection| &mut protection.frozen).await
    }
}
