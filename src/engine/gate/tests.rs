//! What `authorize` refuses, and what a consent reaches.

use uuid::Uuid;

use super::{Approved, Consent, Denied, GateRequest, authorize};
use crate::model::state::{ObjectAction, ObjectId, Protection, StackRef, State};

fn stack(name: &str) -> State {
    let stack_id = Uuid::from_u128(name.bytes().map(u128::from).sum());
    State::new_stack(StackRef { stack: name.into(), stack_id, ..StackRef::default() })
}

fn object(number: usize) -> ObjectId {
    ObjectId(Uuid::from_u128(number as u128 + 1))
}

/// A request to delete the data at these addresses, whose objects are numbered from 0.
fn deleting<'a>(state: &'a State, addresses: &[&str]) -> GateRequest<'a> {
    let actions = (0..addresses.len()).map(|at| ObjectAction::LoseData(object(at))).collect();
    let at_risk = addresses.iter().enumerate().map(|(at, address)| (object(at), address.to_string()));
    GateRequest { at_risk: at_risk.collect(), ..GateRequest::new(state, actions) }
}

fn only(words: &[&str]) -> Consent {
    Consent::DataLossOf(words.iter().map(|word| word.to_string()).collect())
}

fn refused(answer: Result<Vec<Approved>, Denied>) -> Vec<String> {
    match answer {
        Ok(_) => Vec::new(),
        Err(Denied::DataLoss(at_risk)) => at_risk.into_iter().map(|resource| resource.name).collect(),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn a_refusal_names_each_resource_that_lacks_consent() {
    let state = stack("app");
    let lacking = |consent| refused(authorize(vec![deleting(&state, &["Db", "Logs"])], &consent, false));
    assert_eq!(lacking(Consent::NoDataLoss), ["Db", "Logs"]);
    assert_eq!(lacking(only(&["Db"])), ["Logs"]);
    assert!(lacking(only(&["Db", "app/Logs"])).is_empty());
    assert!(lacking(Consent::AnyDataLoss).is_empty());
}

#[test]
fn a_word_names_a_whole_address_in_its_own_stack() {
    let state = stack("app");
    let allows = |word| authorize(vec![deleting(&state, &["Child/Db"])], &only(&[word]), false).is_ok();
    assert!(allows("Child/Db") && allows("app/Child/Db"));
    for word in ["Db", "Child", "child/db", "app", "app/", "appChild/Db", "other/Child/Db", ""] {
        assert!(!allows(word), "{word}");
    }
}

#[test]
fn several_stacks_are_approved_together_and_a_word_may_mean_only_one() {
    let states = [stack("a"), stack("b")];
    let ask = |words| authorize(states.iter().map(|it| deleting(it, &["Db"])).collect(), &only(words), true);
    assert_eq!(refused(ask(&["a/Db"])), ["b/Db"]);
    assert_eq!(ask(&["a/Db", "b/Db"]).unwrap().len(), 2);
    let Err(Denied::AmbiguousConsent { resources, .. }) = ask(&["Db"]) else { panic!("it is not ambiguous") };
    assert_eq!(resources, ["a/Db", "b/Db"]);
}

#[test]
fn consent_for_an_undo_is_taken_but_not_demanded() {
    let state = stack("app");
    let may_lose = |consent| {
        let request =
            GateRequest { at_risk_in_undo: [(object(0), "New".into())].into(), ..deleting(&state, &[]) };
        authorize(vec![request], &consent, false).unwrap()[0].may_lose_data(object(0), false)
    };
    let consents = [Consent::NoDataLoss, only(&["Other"]), only(&["New"]), Consent::AnyDataLoss];
    assert_eq!(consents.map(may_lose), [false, false, true, true]);
}

#[test]
fn no_consent_gets_past_a_freeze_or_destroys_a_protected_stack() {
    let ask = |protected, frozen, destroys| {
        let mut state = stack("app");
        state.head.protection = Protection { protected, frozen };
        let request = GateRequest { destroys, ..deleting(&state, &[]) };
        authorize(vec![request], &Consent::AnyDataLoss, false).err().map(|denied| denied.code())
    };
    assert_eq!(ask(false, true, false), Some("frozen"));
    assert_eq!(ask(true, false, true), Some("protected"));
    assert_eq!([ask(true, false, false), ask(false, false, true)], [None, None]);
}

#[test]
fn an_approval_does_not_hold_for_another_stack_or_after_a_freeze() {
    let mut state = stack("a");
    let approved = authorize(vec![deleting(&state, &[])], &Consent::NoDataLoss, false).unwrap().remove(0);
    approved.check_stack(&state.head).unwrap();
    assert_eq!(approved.check_stack(&stack("b").head).unwrap_err().code(), "not_approved");
    state.head.protection.frozen = true;
    assert_eq!(approved.check_stack(&state.head).unwrap_err().code(), "frozen");
}

#[test]
fn two_consents_add_up_in_either_order() {
    for (one, other, sum) in [
        (Consent::NoDataLoss, Consent::NoDataLoss, Consent::NoDataLoss),
        (Consent::NoDataLoss, only(&["A"]), only(&["A"])),
        (only(&["A"]), only(&["B"]), only(&["A", "B"])),
        (only(&["A"]), Consent::AnyDataLoss, Consent::AnyDataLoss),
    ] {
        assert_eq!(one.clone().and(other.clone()), sum);
        assert_eq!(other.and(one), sum);
    }
}
