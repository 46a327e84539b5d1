//! Marks the objects that hold data, as far as their types and records tell.

use crate::model::diff::{Action, ResourceChange};
use crate::model::plan::ActionPlan;
use crate::model::review::Schemas;
use crate::model::schema::RecordedContent;
use crate::model::state::{Head, NESTED_STACK, ObjectId, Record};

/// `is_stored` says whether the ledger has the content with some SHA-256.
fn holds_data(record: &Record, schemas: &Schemas, is_stored: impl Fn(&str) -> bool) -> bool {
    if record.resource_type == NESTED_STACK {
        return false;
    }
    let Some(schema) = schemas.get(&record.resource_type) else { return true };
    match schema.content(&record.properties) {
        None => schema.is_stateful(),
        Some(RecordedContent::Given(_)) => false,
        Some(RecordedContent::Hashed(hash)) => !is_stored(hash),
        Some(RecordedContent::Sealed | RecordedContent::Unmanaged) => true,
    }
}

/// The old and the new content of a file that a change writes in place.
pub fn rewritten_content<'c>(
    change: &'c ResourceChange,
    schemas: &Schemas,
) -> Option<(RecordedContent<'c>, RecordedContent<'c>)> {
    let schema = schemas.get(&change.resource_type).filter(|_| change.may_call())?;
    let old = schema.content(&change.subject.as_ref()?.properties)?;
    let new = schema.content(&change.desired.as_ref()?.properties)?;
    (new != RecordedContent::Unmanaged && new != old).then_some((old, new))
}

pub fn mark(plan: &mut ActionPlan, head: &Head) {
    // An undo writes only content that the stack had at the start.
    let is_undo = plan.desired_stack().is_none();
    let ActionPlan { changes, schemas, recorded, .. } = plan;
    let is_stored = |hash: &str| head.inputs.as_ref().is_some_and(|it| it.template.files.contains_key(hash));
    for change in changes.resources.iter_mut().filter(|change| change.action != Action::Keep) {
        change.stateful = change.live.as_ref().is_some_and(|live| holds_data(live, schemas, is_stored));
        // An update that may replace counts if the earlier object is gone, as a replacement may have taken it.
        let is_lost = |earlier: &ObjectId| {
            change.subject.as_ref().is_none_or(|subject| change.may_replace && subject.object != *earlier)
                && change.desired.as_ref().is_some_and(|desired| holds_data(desired, schemas, |_| true))
        };
        change.cannot_return = recorded.object_at(&change.address).filter(is_lost);
        change.overwrites_data =
            !is_undo && matches!(rewritten_content(change, schemas), Some((RecordedContent::Unmanaged, _)));
    }
    for removal in &mut changes.removals {
        removal.stateful = holds_data(&removal.record, schemas, is_stored);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use uuid::Uuid;

    use crate::model::desired::Answers;
    use crate::model::diff::{Action, RecordSet};
    use crate::model::plan::{ActionPlan, Goal, Planner};
    use crate::model::schema::tests::{CATALOG, map};
    use crate::model::state::{ObjectId, ObjectStatus, Objects, PlanOptions, Policy, Record, State, Tracked};

    fn object(id: u128, kind: &str, object_status: ObjectStatus) -> Tracked {
        let record = Record {
            object: ObjectId(Uuid::from_u128(id)),
            address: "It".into(),
            resource_type: kind.into(),
            properties: map(serde_json::json!({"QueueName": id.to_string()})),
            ..Record::default()
        };
        Tracked {
            record: Arc::new(record),
            object_status,
            record_seq: 1,
            since_seq: 1,
            since: Default::default(),
        }
    }

    fn plan(objects: Objects, goal: RecordSet) -> ActionPlan {
        let planner = Planner {
            state: &State { objects, ..State::default() },
            catalog: &CATALOG,
            providers: &|_| Ok("test".into()),
            options: &PlanOptions::default(),
            answers: &Answers::new(),
            offline: true,
        };
        planner.plan(&Goal::Records(Arc::new(goal))).ok().unwrap()
    }

    #[test]
    fn an_undo_marks_the_object_that_it_displaces() {
        let queue = |id, status| object(id, "AWS::SQS::Queue", status);
        let deposed = queue(1, ObjectStatus::Deposed(Policy::Delete));
        for (old, action) in [(Some(deposed), Action::Restore), (None, Action::Replace)] {
            let start = RecordSet::to_undo_to([queue(1, ObjectStatus::Live)].into_iter().collect());
            let undo = plan(old.into_iter().chain([queue(2, ObjectStatus::Live)]).collect(), start);
            assert_eq!((undo.changes.resources[0].action, undo.data_at_risk()), (action, vec!["It"]));
        }
    }

    #[test]
    fn an_object_with_no_schema_holds_data() {
        let objects = [object(1, "Acme::Not::Known", ObjectStatus::Live)].into_iter().collect();
        assert_eq!(plan(objects, RecordSet::default()).data_at_risk(), ["It"]);
    }
}
