//! Treats one template as if it were deployed, so that another can be compared with it offline.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use super::Schemas;
use super::entries::{Effect, Review, ReviewEntry};
use crate::model::desired::{Answers, DesiredStack, ExternalValues};
use crate::model::diff::{Changes, Section, SectionChange};
use crate::model::state::{Head, ObjectId, ObjectStatus, Record, State, Tracked};
use crate::model::value::{Map, Value};

/// The state that a first deployment would leave. Each physical id is an unknown value, written `${Address}`
/// as in a plan that creates the resource.
pub fn as_if_deployed(changes: &Changes, desired_stack: &DesiredStack, schemas: &Schemas) -> State {
    let id = |position: usize| ObjectId(Uuid::from_u128(position as u128 + 1));
    let objects = changes.resources.iter().enumerate().filter_map(|(position, change)| {
        let physical_id = Value::Unknown(format!("${{{}}}", change.address));
        let names = schemas.get(&change.resource_type)?.identifier_names();
        let record = Record {
            object: id(position),
            lineage: id(position),
            dependencies: change.needs.iter().copied().map(id).collect(),
            identifier: names.iter().map(|name| (name.clone(), physical_id.clone())).collect(),
            physical_id,
            ..change.desired.as_deref()?.clone()
        };
        let record = Arc::new(record);
        Some(Tracked {
            record,
            object_status: ObjectStatus::Live,
            record_seq: 1,
            since_seq: 1,
            since: Default::default(),
        })
    });
    let inputs = Some(Arc::new(desired_stack.inputs()));
    State {
        seq: 1,
        head: Head { inputs, outputs: changes.outputs.clone(), ..Head::default() },
        objects: objects.collect(),
        intents: BTreeMap::new(),
    }
}

/// Each condition's value or, where that is not known, its expression as text.
fn conditions(desired_stack: &DesiredStack) -> Map {
    let answers = Answers::new();
    let (bound, external) = (&desired_stack.root().bound, ExternalValues::new(None, &answers));
    let text = |test| bound.evaluate(test, &external).value.unwrap_or_default();
    bound.template.conditions.iter().map(|(name, condition)| (name.clone(), text(&condition.test))).collect()
}

/// A resource whose condition is not known is compared as if it existed. This adds what that misses:
/// such a condition has changed, or has been put on a resource or taken off it.
pub fn review_open_conditions(review: &mut Review, old: &DesiredStack, new: &DesiredStack) {
    let (before, after) = (conditions(old), conditions(new));
    review.sections.retain(|change| change.section != Section::Condition);
    review.sections.extend(SectionChange::between(Section::Condition, &before, &after));

    let always = Value::Bool(true);
    let listed: BTreeMap<String, usize> =
        review.entries.iter().enumerate().map(|(at, entry)| (entry.address.clone(), at)).collect();
    for address in new.root().bound.template.resources.keys() {
        let (Some(was), Some(now)) = (old.resource(address), new.resource(address)) else { continue };
        let [was_gated, now_gated] = [(&before, was), (&after, now)].map(|(conditions, resource)| {
            resource.condition.as_ref().and_then(|name| conditions.get(name)).unwrap_or(&always)
        });
        if was_gated == now_gated {
            continue;
        }
        let remark =
            Some("its condition changed, and needs a value that is not known offline; -p gives a parameter");
        match listed.get(address).and_then(|at| review.entries.get_mut(*at)) {
            Some(entry) => entry.remark = remark,
            None => review.entries.push(ReviewEntry {
                remark,
                ..ReviewEntry::new(address, &now.resource_type, Effect::Undecided)
            }),
        }
    }
}
