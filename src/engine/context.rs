//! The keys and providers of one operation.

use crate::model::seal::Keyring;
use crate::model::state::Record;
use crate::model::value::{Map, Scrubber};
use crate::provider::{Registry, ResolvedProvider};

pub struct Context {
    pub keys: Keyring,
    pub registry: Registry,
}

impl Context {
    /// A provider's model as it may be kept: secret attributes and echoed secrets concealed.
    pub fn concealed(&self, served: &ResolvedProvider, requests: &[&Record], mut model: Map) -> Map {
        model.values().for_each(|value| self.keys.open(value));
        let scrubber = Scrubber::of(requests.iter().flat_map(|record| record.values()));
        model.iter_mut().for_each(|(_, value)| *value = scrubber.value(std::mem::take(value)));
        served.schema.conceal_model(model)
    }
}
