//! The simulated user, who says yes to every plan, with a consent that varies.

use std::sync::Arc;

use async_trait::async_trait;
use rand::RngExt;
use rand::rngs::StdRng;

use super::cloud::Cloud;
use crate::app::{Approver, Consent, Proposal, Result};
use crate::model::state::State;

pub struct SimulatedApprover {
    pub cloud: Arc<Cloud>,
    pub consent: Consent,
    /// The consent comes with the answer to a question, and not with the command.
    pub is_asked: bool,
}

#[async_trait]
impl Approver for SimulatedApprover {
    fn asks_a_person(&self) -> bool {
        self.is_asked
    }

    async fn review(&self, proposal: &Proposal) -> Result<Consent> {
        self.cloud.world().oracle.note_review(proposal, &self.consent);
        Ok(if self.is_asked { self.consent.clone() } else { Consent::NoDataLoss })
    }
}

/// For nothing, for some of the stacks' resources, or for all.
pub fn any_consent<'s>(chance: &mut StdRng, states: impl Iterator<Item = &'s State>) -> Consent {
    match chance.random_range(0..3) {
        0 => Consent::NoDataLoss,
        1 => Consent::AnyDataLoss,
        _ => {
            let records = states.flat_map(|state| state.objects.all().map(move |it| (state, &it.record)));
            let words = records.filter_map(|(state, record)| match chance.random_range(0..3) {
                0 => None,
                1 => Some(record.address.clone()),
                _ => Some(format!("{}/{}", state.head.stack_ref.stack, record.address)),
            });
            Consent::DataLossOf(words.collect())
        }
    }
}
