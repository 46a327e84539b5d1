//! Records the values that a deployment looked up.

use std::collections::BTreeMap;

use crate::model::lookup::Lookup;
use crate::model::state::Inputs;
use crate::model::value::{Scrubber, Value};

/// Adds answers to the inputs, except where the lookup's own text contains a secret.
pub fn record_lookups(inputs: &mut Inputs, answers: Vec<(Lookup, Value)>) {
    let scrubber = Scrubber::of(inputs.values());
    let mut lookups: BTreeMap<_, _> =
        std::mem::take(&mut inputs.lookups).into_iter().chain(answers).collect();
    lookups.retain(|lookup, _| lookup.is_local() || scrubber.text(&lookup.to_string()) == lookup.to_string());
    inputs.lookups = lookups.into_iter().collect();
}
