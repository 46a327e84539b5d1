//! The keys and providers of one operation.

use crate::model::desired::conceal_attributes;
use crate::model::diff::{Conceal, conceal_foreign};
use crate::model::seal::Keyring;
use crate::model::state::Record;
use crate::model::value::{Map, Scrubber, Value};
use crate::provider::{Registry, ResolvedProvider};

pub struct Context {
    pub keys: Keyring,
    pub registry: Registry,
}

impl Context {
    /// A provider's model as it may be kept: secret attributes, echoed secrets and likely secrets concealed.
    /// `requests` has the record that was sent and then, for an update, the one before it.
    pub fn concealed(&self, served: &ResolvedProvider, requests: &[&Record], mut model: Map) -> Map {
        model.values().for_each(|value| self.keys.open(value));
        let Some((stored, newer)) = requests.split_last() else { return served.schema.conceal_model(model) };
        requests.iter().for_each(|record| conceal_attributes(record, &mut model));
        let secrets_of =
            |records: &[&Record]| Scrubber::of(records.iter().flat_map(|record| record.values()));
        let (all_secrets, new_secrets) = (secrets_of(requests), secrets_of(newer));
        // Nobody has edited an object that is only now being made.
        let may_be_edited = stored.imported || stored.physical_id != Value::Null;
        for (name, value) in &mut model {
            let mut seen = std::mem::take(value);
            // An ARN that is on record in the clear does not turn secret when drift seals a word in it.
            let is_on_record = stored.attribute(name).or(stored.identifier.get(name)) == Some(&seen);
            seen = if is_on_record { new_secrets.value(seen) } else { all_secrets.value(seen) };
            let schema = &served.schema;
            if may_be_edited
                && schema.is_writable(name)
                && !schema.identifies(name)
                && !schema.is_custom_resource()
            {
                let held = requests.iter().flat_map(|it| [it.properties.get(name), it.attributes.get(name)]);
                seen = conceal_foreign(name, &held.flatten().collect::<Vec<_>>(), seen, Conceal::ByName);
            }
            *value = seen;
        }
        served.schema.conceal_model(model)
    }
}
