//! What an approval admits, on generated histories of a stack. Every generated type holds data.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Approved, Consent, GateRequest, authorize};
use crate::model::diff::Action;
use crate::model::plan::testing::{
    AppliedCall, Applier, CallKind, Ending, TestDeployment, for_each_deployment, plan,
};
use crate::model::plan::{ActionPlan, Goal};
use crate::model::state::{Intent, NESTED_STACK, ObjectId, PlanOptions, State, Verb};

fn approve(plan: &ActionPlan, state: &State, consent: &Consent) -> Option<Approved> {
    authorize(vec![GateRequest::of_plan(plan, state)], consent, false).ok()?.pop()
}

fn intent_of(call: &AppliedCall) -> Option<Intent> {
    let verb = match call.kind {
        CallKind::Create => Verb::Create,
        CallKind::Update => Verb::Update,
        CallKind::Delete => Verb::Delete,
        CallKind::Retain => return None,
    };
    Some(Intent {
        token: Default::default(),
        verb,
        record: call.record.clone(),
        generated: Default::default(),
        displaces: None,
        snapshot: false,
        additive: false,
        undoing: false,
    })
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Harm {
    /// An address and a type.
    Creates(String, String),
    Deletes(ObjectId),
    /// Before clean-up, so that no undo can return to it.
    DeletesEarly(ObjectId),
}

fn harm_done(plan: &ActionPlan, state: &State) -> BTreeSet<Harm> {
    let (mut applier, mut harm) = (Applier::new(state, 0), BTreeSet::new());
    applier.finish(plan);
    for AppliedCall { kind, record, in_cleanup, .. } in &applier.calls {
        match kind {
            CallKind::Create => {
                harm.extend([Harm::Creates(record.address.clone(), record.resource_type.clone())])
            }
            CallKind::Delete if *in_cleanup => harm.extend([Harm::Deletes(record.object)]),
            CallKind::Delete => {
                harm.extend([Harm::Deletes(record.object), Harm::DeletesEarly(record.object)])
            }
            CallKind::Update | CallKind::Retain => {}
        }
    }
    harm
}

/// The replacements that a reviewer is warned of, which a run may turn out not to need.
fn harm_warned_of(plan: &ActionPlan) -> BTreeSet<Harm> {
    let mut harm = BTreeSet::new();
    for change in plan.changes.resources.iter().filter(|it| it.may_replace || it.action == Action::Replace) {
        harm.insert(Harm::Creates(change.address.clone(), change.resource_type.clone()));
        for old in change.live.iter().chain(&change.subject).filter(|_| !change.disposal.retains()) {
            harm.insert(Harm::Deletes(old.object));
            harm.extend(change.deletes_first.then_some(Harm::DeletesEarly(old.object)));
        }
    }
    harm
}

#[test]
fn an_approval_never_covers_a_more_destructive_plan() {
    let cases = ["a milder plan", "only another create", "only another delete", "only an earlier delete"];
    let previous_goal = RefCell::new(Goal::Records(Arc::default()));
    for_each_deployment(&cases, |TestDeployment { before, goal, plan: own, .. }, seen| {
        let previous = previous_goal.replace(goal.clone());
        if before.objects.len() == 0 {
            return;
        }
        let plain = PlanOptions::default();
        let all = before.objects.live().map(|it| own.options.moves.get(&it.address).unwrap_or(&it.address));
        let hasty = PlanOptions { delete_first: all.cloned().collect(), ..own.options.clone() };
        let rivals =
            [(&Goal::Records(Arc::default()), &plain), (&previous, &plain), (goal, &plain), (goal, &hasty)]
                .map(|(goal, options)| plan(before, goal, options));
        let plans = rivals.iter().flatten().chain([own]);
        let plans = Vec::from_iter(plans.map(|plan| (plan, harm_done(plan, before))));
        for (reviewed, done) in &plans {
            let approved = approve(reviewed, before, &Consent::AnyDataLoss).unwrap();
            let accepted = done | &harm_warned_of(reviewed);
            for (other, harm) in &plans {
                let (beyond, is_covered) =
                    (harm - &accepted, approved.covers(other, &before.objects).is_ok());
                assert!(!is_covered || beyond.is_empty(), "{:?} covers {beyond:?}", reviewed.summary());
                let only = |is_it: fn(&Harm) -> bool| !beyond.is_empty() && beyond.iter().all(is_it);
                seen.note("a milder plan", is_covered && !harm.is_empty() && harm.len() < done.len());
                seen.note("only another create", only(|it| matches!(it, Harm::Creates(..))));
                seen.note("only another delete", only(|it| matches!(it, Harm::Deletes(_))));
                seen.note("only an earlier delete", only(|it| matches!(it, Harm::DeletesEarly(_))));
            }
        }
    });
}

#[test]
fn an_approval_covers_its_plan_and_each_call_of_its_apply_and_undo() {
    let cases = ["needs consent", "needs none", "an undo creates", "an undo updates", "an undo deletes"];
    for_each_deployment(&cases, |TestDeployment { before, plan, applied, undo, .. }, seen| {
        let without_consent = approve(plan, before, &Consent::NoDataLoss);
        let needs_consent = without_consent.is_none();
        let approved = without_consent.or_else(|| approve(plan, before, &Consent::AnyDataLoss)).unwrap();
        approved.covers(plan, &before.objects).unwrap();
        for intent in applied.calls.iter().filter_map(intent_of) {
            approved.permits(&intent, false).unwrap();
            if intent.verb == Verb::Delete && intent.record.resource_type != NESTED_STACK {
                assert!(needs_consent, "{} is deleted without consent", intent.record.address);
                assert!(approved.may_lose_data(intent.record.object, false), "{}", intent.record.address);
                seen.note("needs consent", true);
            }
            seen.note("needs none", !needs_consent);
        }
        for intent in undo.iter().flat_map(|(_, undone)| &undone.calls).filter_map(intent_of) {
            approved.permits(&intent, true).unwrap();
            if intent.verb == Verb::Delete {
                let may_lose = |is_just_made| approved.may_lose_data(intent.record.object, is_just_made);
                assert!(may_lose(true) && !may_lose(false), "{}", intent.record.address);
            }
            seen.note("an undo creates", intent.verb == Verb::Create);
            seen.note("an undo updates", intent.verb == Verb::Update);
            seen.note("an undo deletes", intent.verb == Verb::Delete);
        }
    });
}

#[test]
fn an_approval_covers_the_rest_of_its_plan_after_a_stop_at_any_step() {
    let cases = ["steps left", "only clean-up left", "after an early delete", "after a rename"];
    for_each_deployment(&cases, |TestDeployment { before, goal, plan: whole, ending, .. }, seen| {
        // A plan at every step is slow, so only the deployments that do stop are taken.
        if *ending == Ending::Finished {
            return;
        }
        let approved = approve(whole, before, &Consent::AnyDataLoss).unwrap();
        // As a deployment's start records them.
        let options = PlanOptions { resuming: true, moves: Default::default(), ..whole.options.clone() };
        let mut last = None;
        for steps in 0..=whole.forward.node_count() {
            let mut stopped = Applier::new(before, 0);
            stopped.forward(whole, steps);
            let objects = &stopped.state.objects;
            if last.replace(objects.clone()).as_ref() == Some(objects) {
                continue;
            }
            let Ok(rest) = plan(&stopped.state, goal, &options) else { continue };
            if let Err(denied) = approved.covers(&rest, objects) {
                panic!(
                    "after {steps} steps of {:?}, with {:?} left: {denied}",
                    whole.summary(),
                    rest.summary()
                );
            }
            let has_steps = rest.changes.resources.iter().any(|change| change.may_call());
            seen.note("steps left", has_steps && !stopped.calls.is_empty());
            seen.note("only clean-up left", !has_steps && !rest.changes.removals.is_empty());
            seen.note("after an early delete", stopped.calls.iter().any(|it| it.kind == CallKind::Delete));
            seen.note("after a rename", has_steps && !whole.changes.moves.is_empty());
        }
    });
}
