//! A digest of what a plan will do, for the record of what was approved.

use serde_json::json;

use super::{ActionPlan, BoundGoal};
use crate::model::desired::TemplateInstance;
use crate::model::diff::Action;
use crate::model::seal::sha256;
use crate::model::value::Masked;

impl ActionPlan {
    /// Covers the stack, the template, the parameters and each step with its values. Secrets are masked,
    /// so it needs no key and gives none away.
    pub fn digest(&self) -> String {
        let template = match &self.aim {
            BoundGoal::Template(desired_stack) => Some(sha256(
                desired_stack.instances.iter().map(TemplateInstance::readable_text).collect::<String>(),
            )),
            BoundGoal::Records(_) => None,
        };
        let parameters = self.inputs.iter().flat_map(|inputs| &inputs.parameters);
        let parameters: Vec<_> = parameters.map(|(name, argument)| (name, Masked(&argument.value))).collect();
        let opening = (&self.stack_ref.stack_id, template, parameters, self.summary());
        let mut text = serde_json::to_string(&opening).unwrap_or_default();
        for change in self.changes.resources.iter().filter(|change| change.action != Action::Keep) {
            let properties = change.desired.as_ref().map(|desired| Masked(&desired.properties));
            // An object that is taken over gets a fresh id in each plan.
            let object = change.subject.as_ref().map(|subject| {
                if change.imported { subject.physical_id.to_masked_json() } else { json!(subject.object) }
            });
            let step = (&change.address, object, properties, change.deletes_first, change.disposal);
            text += &serde_json::to_string(&step).unwrap_or_default();
        }
        for removal in &self.changes.removals {
            text += &json!([removal.record.object, removal.policy, removal.early]).to_string();
        }
        sha256(text)
    }
}
