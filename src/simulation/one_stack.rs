//! The life of a stack on its own.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::RngExt;

use super::sketch::Sketch;
use super::{STACK, Simulation, Verdict, ensure};
use crate::model::state::{OnFailure, Status, cells};

impl Simulation {
    /// Random commands in a faulty world; then, in a sound one, a fix-forward deploy and a destroy.
    pub async fn live_through_faults(&mut self) -> Verdict {
        let mut sketch = Sketch::default();
        for round in 0..self.chance.random_range(3..6) {
            let on_failure = self.start_round(if round == 0 { &[0.05] } else { &[0.0, 0.3, 0.4, 0.7] });
            if let Some(&(_, number)) = self.releases.keys().nth(self.chance.random_range(0..8)) {
                self.roll_back(STACK, number, on_failure).await?;
            } else if self.chance.random_bool(0.05) {
                self.destroy(STACK).await?;
            } else {
                let moves = sketch.change(&mut self.chance, true);
                self.deploy(STACK, &sketch, moves, on_failure).await?;
            }
        }
        self.calm_down();
        sketch.free_the_taken_name();
        let mut status = None;
        // The cut may fall in these commands too, and what recovery settles may call for other flags.
        for _ in 0..3 {
            if status != Some(Status::Succeeded) {
                status = self.deploy(STACK, &sketch, BTreeMap::new(), OnFailure::Rollback).await?;
            }
        }
        ensure(status == Some(Status::Succeeded), || format!("a fix-forward deploy ended as {status:?}"))?;
        if self.destroy(STACK).await?.is_none() {
            self.destroy(STACK).await?;
        }
        let query = "SELECT DISTINCT coalesce(reason, kind) AS word FROM changes";
        let reasons = self.ledger.fetch(query, cells![]).await.unwrap();
        self.seen.extend(reasons.iter().map(|row| row.get::<String>("word").unwrap()));
        self.check_nothing_is_left().await
    }

    /// One process makes data and is stopped, and the one that resumes has to undo. Chance alone seldom does this.
    pub async fn live_through_a_late_undo(&mut self) -> Verdict {
        let mut sketch = Sketch::default();
        sketch.change(&mut self.chance, false);
        sketch.fail_after_data();
        self.start_round(&[0.0]);
        self.next_signal = Some(Duration::from_millis(1));
        self.deploy(STACK, &sketch, BTreeMap::new(), OnFailure::Rollback).await?;
        self.calm_down();
        self.destroy(STACK).await?;
        self.check_nothing_is_left().await
    }
}
