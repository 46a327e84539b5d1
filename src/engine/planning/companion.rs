//! What planning asks CloudFormation for a companion stack's sake.

use std::collections::BTreeSet;

use super::account::refusal;
use crate::engine::context::Context;
use crate::engine::core::Engine;
use crate::engine::error::{EngineError, Result};
use crate::engine::retry::read_retrying;
use crate::model::plan::ActionPlan;
use crate::model::state::{LONGEST_TEMPLATE_BODY, State, Target};
use crate::warnings::warn;

/// CloudFormation's 500, less the placeholder.
const MOST_RESOURCES: usize = 499;
/// About what a resource takes in a companion's template besides its values.
const BYTES_A_RESOURCE: usize = 200;

/// Why a companion cannot hold what a plan leaves in it, as far as that is known before the steps.
fn over_limit(plan: &ActionPlan, name: &str) -> Option<String> {
    let records = plan.changes.resources.iter().filter_map(|it| it.desired.as_deref().or(it.live.as_deref()));
    let held: Vec<_> =
        records.filter(|it| it.is_in_companion() && it.companion_name(&plan.stack_ref) == name).collect();
    let values = held.iter().flat_map(|record| record.properties.values().chain([&record.metadata]));
    let bytes = values.map(|value| value.json_text().len()).sum::<usize>() + held.len() * BYTES_A_RESOURCE;
    if held.len() > MOST_RESOURCES {
        return Some(format!(
            "the companion stack {name} would pass CloudFormation's limit with {} resources; put some in a nested stack",
            held.len()
        ));
    }
    (bytes > LONGEST_TEMPLATE_BODY && plan.stack_ref.staging.bucket.is_none()).then(|| {
        format!("the template of the companion stack {name} is so long that it has to go through S3; name a bucket with --s3-bucket")
    })
}

fn companions_called(plan: &ActionPlan) -> BTreeSet<String> {
    let calls = plan.changes.resources.iter().filter(|change| change.may_call());
    let names = calls.filter_map(|change| {
        let desired = change.desired.as_deref().filter(|desired| desired.is_in_companion())?;
        let held = change.subject.as_deref().filter(|object| object.is_in_companion());
        Some(held.unwrap_or(desired).companion_name(&plan.stack_ref))
    });
    names.collect()
}

/// It needs no call, so `validate` makes it too.
pub fn check_companion_limits(plan: &ActionPlan) -> Result<()> {
    let reasons: Vec<String> =
        companions_called(plan).iter().filter_map(|name| over_limit(plan, name)).collect();
    if reasons.is_empty() { Ok(()) } else { Err(EngineError::Refused(reasons)) }
}

impl Engine {
    /// Asks the account's registry for the types that a template names and no schema describes. Returns whether
    /// it has any of them.
    pub async fn learn_unknown_types(&self, state: &State, context: &Context) -> Result<bool> {
        let (stack_ref, registry) = (&state.head.stack_ref, &context.registry);
        let mut unknown = registry.catalog.unknown_types();
        // A type that the stack has from elsewhere lacks its plugin.
        unknown.retain(|kind| state.objects.all().all(|it| it.record.resource_type != *kind));
        let mut has_learnt = false;
        for kind in unknown.iter().filter(|_| stack_ref.target == Target::Live) {
            has_learnt |= read_retrying(&self.ambient, || Box::pin(registry.learn_type(stack_ref, kind)))
                .await
                .map_err(refusal)?;
        }
        Ok(has_learnt)
    }

    /// The same for the types of the objects that a stack has on AWS. What needs a missing one fails later.
    pub async fn learn_recorded_types(&self, state: &State, context: &Context) {
        let (stack_ref, registry) = (&state.head.stack_ref, &context.registry);
        let tracked = state.objects.all().map(|tracked| &tracked.record);
        let records = tracked.chain(state.intents.values().map(|open| &open.intent.record));
        let kinds: BTreeSet<_> =
            records.filter(|it| registry.lacks_schema(it)).map(|it| &it.resource_type).collect();
        for kind in kinds {
            match read_retrying(&self.ambient, || Box::pin(registry.learn_type(stack_ref, kind))).await {
                Ok(true) => {}
                Ok(false) => {
                    warn("type_not_activated", format!("{kind} is no longer activated in the account"))
                }
                Err(error) => warn("type_not_described", error.message),
            }
        }
    }

    /// Refuses a plan that needs a companion stack which is too large, or whose name another stack has.
    pub async fn check_companion_names(&self, plan: &ActionPlan, context: &Context) -> Result<()> {
        check_companion_limits(plan)?;
        for name in companions_called(plan) {
            let check = || Box::pin(context.registry.aws().check_companion_name(&plan.stack_ref, &name));
            read_retrying(&self.ambient, check).await.map_err(refusal)?;
        }
        Ok(())
    }
}
