//! Properties that every plan must have, checked on generated histories of a stack.

use std::collections::BTreeSet;

use petgraph::algo::{has_path_connecting, is_cyclic_directed};
use petgraph::graph::NodeIndex;

use super::testing::{AppliedCall, Applier, CallKind, Ending, TestDeployment, for_each_deployment, plan};
use super::{ActionPlan, Goal, Step};
use crate::model::diff::{Action, Hold};
use crate::model::state::{NESTED_STACK, ObjectId, ObjectStatus, Objects, Origin, PlanOptions, Record};

/// The deployment's plan and calls, and then its undo's.
fn runs(deployment: &TestDeployment) -> impl Iterator<Item = (&ActionPlan, &Applier)> {
    let undo = deployment.undo.iter().map(|(plan, applied)| (plan, applied));
    [(&deployment.plan, &deployment.applied)].into_iter().chain(undo)
}

fn calls(applied: &Applier, kind: CallKind) -> impl Iterator<Item = &AppliedCall> {
    applied.calls.iter().filter(move |call| call.kind == kind)
}

fn has_action(plan: &ActionPlan, action: Action) -> bool {
    plan.changes.resources.iter().any(|change| change.action == action)
}

fn early_deletes(plan: &ActionPlan) -> BTreeSet<ObjectId> {
    let released = plan.forward.node_weights().filter_map(|step| match step {
        Step::Release(object, _) => Some(*object),
        Step::Converge(_) => None,
    });
    released.collect()
}

fn reads(record: &Record, object: ObjectId) -> bool {
    let mut origins = record.origins.values().flatten();
    origins.any(|origin| matches!(origin, Origin::Ref(read) | Origin::Attribute(read, _) if *read == object))
}

/// Directly or through other objects.
fn depends_on(objects: &Objects, from: ObjectId, to: ObjectId) -> bool {
    let (mut pending, mut seen) = (vec![from], BTreeSet::new());
    while let Some(object) = pending.pop() {
        let next = objects.get(object).into_iter().flat_map(|tracked| &tracked.record.dependencies);
        pending.extend(next.filter(|next| seen.insert(**next)));
    }
    seen.contains(&to)
}

#[test]
fn a_plan_after_its_apply_is_empty() {
    let cases = ["replace", "restore", "may replace", "rename", "nested stack", "destroy", "leftovers"];
    for_each_deployment(
        &cases,
        |TestDeployment { before, template, goal, plan: first, ending, applied, .. }, seen| {
            if *ending != Ending::Finished || !first.options.exclude.is_empty() {
                return;
            }
            let again = plan(&applied.state, goal, &PlanOptions::default()).unwrap();
            assert!(again.changes_nothing(&applied.state), "{:?}", again.summary());
            let records = applied.state.objects.all().map(|tracked| &tracked.record);
            let mut held = Vec::from_iter(
                records.filter(|it| it.resource_type != NESTED_STACK).map(|it| it.address.clone()),
            );
            held.sort();
            assert_eq!(held, Vec::from_iter(BTreeSet::from_iter(template.addresses())));

            seen.note("replace", has_action(first, Action::Replace));
            seen.note("restore", has_action(first, Action::Restore));
            seen.note("may replace", first.changes.resources.iter().any(|change| change.may_replace));
            seen.note("rename", !first.changes.moves.is_empty());
            seen.note("nested stack", held.iter().any(|address| address.contains('/')));
            seen.note("destroy", matches!(goal, Goal::Records(_)) && before.objects.len() > 0);
            seen.note("leftovers", before.objects.all().any(|it| it.object_status != ObjectStatus::Live));
        },
    );
}

#[test]
fn each_step_comes_after_what_it_reads() {
    for_each_deployment(
        &["a parameter", "an output", "one template"],
        |TestDeployment { template, plan, .. }, seen| {
            let step = |address: &str| {
                let position =
                    plan.changes.resources.iter().position(|change| change.address == address).unwrap();
                let mut steps = plan.forward.node_weights();
                NodeIndex::new(steps.position(|step| *step == Step::Converge(position)).unwrap())
            };
            for (reader, read) in template.dependencies() {
                assert!(
                    has_path_connecting(&plan.forward, step(&read), step(&reader), None),
                    "{reader} reads {read}"
                );
                let through = match (reader.contains('/'), read.contains('/')) {
                    (true, false) => "a parameter",
                    (false, true) => "an output",
                    _ => "one template",
                };
                seen.note(through, true);
            }
        },
    );
}

#[test]
fn the_steps_have_no_cycle() {
    for_each_deployment(&["several early deletes", "an early delete in an undo"], |deployment, seen| {
        runs(deployment)
            .for_each(|(plan, _)| assert!(!is_cyclic_directed(&plan.forward), "{:?}", plan.forward));
        seen.note("several early deletes", early_deletes(&deployment.plan).len() > 2);
        let undo = deployment.undo.as_ref();
        seen.note(
            "an early delete in an undo",
            undo.is_some_and(|(plan, _)| !early_deletes(plan).is_empty()),
        );
    });
}

#[test]
fn clean_up_deletes_an_object_after_all_that_depend_on_it() {
    for_each_deployment(&["a dependent"], |deployment, seen| {
        for (_, applied) in runs(deployment) {
            for AppliedCall { record, objects, .. } in
                calls(applied, CallKind::Delete).filter(|it| it.in_cleanup)
            {
                for user in objects.all().filter(|it| it.record.dependencies.contains(&record.object)) {
                    // Stopped deployments can leave records that depend on each other, and then no order is right.
                    let is_circle = depends_on(
                        &applied.calls.iter().find(|it| it.in_cleanup).unwrap().objects,
                        record.object,
                        user.record.object,
                    );
                    assert!(is_circle, "{} is deleted before {}", record.address, user.record.address);
                }
                let mut deleted = calls(applied, CallKind::Delete);
                seen.note("a dependent", deleted.any(|it| it.record.dependencies.contains(&record.object)));
            }
        }
    });
}

#[test]
fn an_early_delete_follows_those_of_the_leaving_objects_that_read_it() {
    for_each_deployment(&["a replaced reader", "a removed reader"], |deployment, seen| {
        for (plan, applied) in runs(deployment) {
            let (early, changes) = (early_deletes(plan), &plan.changes);
            let replaced =
                changes.resources.iter().filter_map(|it| Some((it.displaced()?, "a replaced reader")));
            let leaving = Vec::from_iter(
                replaced.chain(changes.removals.iter().map(|it| (&it.record, "a removed reader"))),
            );
            let records: Objects = applied.calls.first().map(|it| it.objects.clone()).unwrap_or_default();
            for call in calls(applied, CallKind::Delete).filter(|it| early.contains(&it.record.object)) {
                let object = call.record.object;
                for (user, case) in &leaving {
                    let must_be_gone = reads(user, object)
                        || (early.contains(&user.object) && user.dependencies.contains(&object));
                    if must_be_gone && !depends_on(&records, object, user.object) {
                        let is_gone = call.objects.get(user.object).is_none();
                        assert!(is_gone, "{} is deleted before {}", call.record.address, user.address);
                        seen.note(case, true);
                    }
                }
            }
        }
    });
}

#[test]
fn a_fixed_name_is_free_when_it_is_used() {
    for_each_deployment(&["a name used again"], |deployment, seen| {
        for AppliedCall { record, objects, .. } in
            runs(deployment).flat_map(|(_, it)| calls(it, CallKind::Create))
        {
            let Some(name) = record.properties.get("Name") else { continue };
            let holder = |objects: &Objects| {
                let mut records = objects.all().map(|tracked| &tracked.record);
                records.find(|other| other.properties.get("Name") == Some(name)).map(|it| it.address.clone())
            };
            assert_eq!(holder(objects), None, "{} is created with the name {name}", record.address);
            seen.note("a name used again", holder(&deployment.before.objects).is_some());
        }
    });
}

#[test]
fn an_undo_returns_to_the_start() {
    let cases = ["restore", "rename", "update", "created again", "leftovers"];
    for_each_deployment(&cases, |TestDeployment { before, ending, applied, undo, .. }, seen| {
        if *ending != Ending::Undone {
            return;
        }
        let (undo, undone) = undo.as_ref().expect("the undo is not refused");
        let (start, end) = (&before.objects, &undone.state.objects);
        let is_lost = |object| applied.state.objects.get(object).is_none();
        if let Some(stuck) = &undone.failed_at {
            // An undo never replaces an object that has survived, so it fails if a create-only property of
            // that object names one that was deleted early.
            let lost =
                Vec::from_iter(start.all().map(|it| it.record.object).filter(|object| is_lost(*object)));
            let wanted = &start.get(stuck.object).unwrap().record;
            assert!(lost.into_iter().any(|object| reads(wanted, object)), "it fails at {}", stuck.address);
        } else if start.all().any(|tracked| is_lost(tracked.record.object)) {
            // What was deleted early comes back as another object, so only the literal values can be the same.
            let literals = |objects: &Objects| {
                let of = |it: &Record| {
                    (it.address.clone(), ["Name", "Size"].map(|name| it.properties.get(name).cloned()))
                };
                Vec::from_iter(objects.live().map(|record| (of(record), record.resource_type.clone())))
            };
            assert_eq!(literals(end), literals(start));
            seen.note("created again", calls(undone, CallKind::Create).next().is_some());
        } else {
            let records = |objects: &Objects| {
                Vec::from_iter(objects.all().map(|it| (it.record.clone(), it.object_status)))
            };
            assert_eq!(records(end), records(start));
            seen.note("restore", has_action(undo, Action::Restore));
            seen.note("rename", !undo.changes.moves.is_empty());
            seen.note("update", calls(undone, CallKind::Update).next().is_some());
            seen.note("leftovers", start.all().any(|it| it.object_status != ObjectStatus::Live));
        }
    });
}

#[test]
fn nothing_retained_is_deleted() {
    let cases = ["DeletionPolicy", "UpdateReplacePolicy", "deposed earlier"];
    for_each_deployment(&cases, |TestDeployment { before, template, plan, applied, .. }, seen| {
        for call in
            applied.calls.iter().filter(|call| matches!(call.kind, CallKind::Delete | CallKind::Retain))
        {
            let (was, address) = (before.objects.get(call.record.object).unwrap(), &call.record.address);
            let is_replaced = plan.changes.resources.iter().any(|change| change.address == *address);
            let (case, retains) = match was.object_status {
                ObjectStatus::Deposed(policy) => ("deposed earlier", policy.retains()),
                _ if is_replaced => ("UpdateReplacePolicy", template.retains_on_replace(address)),
                _ => ("DeletionPolicy", was.record.deletion_policy.retains()),
            };
            assert_eq!(call.kind == CallKind::Retain, retains, "{address}, by {case}");
            seen.note(case, retains);
        }
    });
}

#[test]
fn an_excluded_resource_and_its_dependents_are_left_alone() {
    let cases = ["a dependent", "a removal", "a create", "a nested stack"];
    for_each_deployment(&cases, |TestDeployment { before, template, plan, applied, .. }, seen| {
        let Some(excluded) = plan.options.exclude.first() else { return };
        let is_inside =
            |address: &String| address == excluded || address.starts_with(&format!("{excluded}/"));
        let mut held = BTreeSet::from_iter(template.addresses().into_iter().filter(is_inside));
        // In the template's order, each resource follows those that it names.
        for (reader, read) in template.dependencies() {
            seen.note("a dependent", held.contains(&read) && held.insert(reader));
        }
        held.extend(before.objects.live().map(|record| record.address.clone()).filter(is_inside));
        for call in &applied.calls {
            let is_leftover = before
                .objects
                .get(call.record.object)
                .is_some_and(|it| it.object_status != ObjectStatus::Live);
            let address = &call.record.address;
            assert!(
                !held.contains(address) || (is_leftover && address != excluded),
                "{:?} of {address}",
                call.kind
            );
        }
        seen.note("a removal", plan.held_back.contains(&(excluded.clone(), Hold::Excluded)));
        seen.note("a create", before.objects.at(excluded).is_none());
        seen.note("a nested stack", held.iter().any(|address| address != excluded && is_inside(address)));
    });
}
