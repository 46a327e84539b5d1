//! Each event that cannot follow a state is refused, and for its own reason.

use StackEvent::{Added, Discarded, Modified, Moved, Removed};

use super::*;

#[track_caller]
fn refuses(state: &State, deployment: i64, events: impl IntoIterator<Item = StackEvent>, reason: &str) {
    for event in events {
        let refusal = append(&mut state.clone(), deployment, event.clone()).err().map(|invalid| invalid.0);
        assert!(refusal.as_ref().is_some_and(|it| it.contains(reason)), "{refusal:?} for {event:?}");
    }
}

fn after(event: StackEvent) -> State {
    let mut state = running();
    append(&mut state, 1, event).unwrap();
    state
}

fn leaves_forward() -> [StackEvent; 2] {
    [StackEvent::UndoStarted(cause()), StackEvent::CleanupStarted(CleanupSet { objects: Vec::new() })]
}

#[test]
fn events_come_in_order_after_one_creation() {
    for seq in [0, 5, 7] {
        let at = Envelope { seq, ..next(&running(), Some(1), finished(Status::Succeeded)) };
        assert!(running().apply(&at).unwrap_err().0.contains("does not follow"));
    }
    refuses(&State::default(), 1, [deploy()], "created once, first");
    refuses(&running(), 1, [StackEvent::StackCreated(stack_ref())], "created once, first");
}

#[test]
fn a_stack_keeps_its_identity_and_its_place() {
    let others = [
        StackRef { stack_id: Uuid::max(), ..stack_ref() },
        StackRef { stack: "other".into(), ..stack_ref() },
        StackRef { target: Target::Sandbox, ..stack_ref() },
        StackRef { account: Some("2".into()), ..stack_ref() },
        StackRef { account: None, ..stack_ref() },
        StackRef { region: "other".into(), ..stack_ref() },
    ];
    refuses(&running(), 1, others.map(StackEvent::StackBound), "bound to one place");

    let (mut state, unbound) =
        (State::default(), StackRef { account: None, region: "other".into(), ..stack_ref() });
    append(&mut state, 1, StackEvent::StackCreated(unbound)).unwrap();
    append(&mut state, 1, StackEvent::StackBound(stack_ref())).unwrap();
}

#[test]
fn deployments_are_numbered_and_do_not_overlap() {
    refuses(&running(), 2, [deploy()], "has not finished");
    for number in [1, 3] {
        refuses(&after(finished(Status::Failed)), number, [deploy()], "not the next one");
    }
    refuses(&running(), 1, [finished(Status::Running)], "cannot end as running");
}

#[test]
fn only_the_open_deployment_goes_on() {
    let events = [
        finished(Status::Succeeded),
        intent(token(2), Verb::Update, 1),
        StackEvent::DeploymentSuspended(cause()),
        StackEvent::DeploymentResumed(Resumed::default()),
        StackEvent::WorldRead(WorldRead { drifted: 0, imported: 0 }),
    ];
    let events = [&events[..], &leaves_forward()].concat();
    refuses(&running(), 2, events.clone(), "is not open");
    refuses(&after(finished(Status::Failed)), 1, events, "is not open");
}

#[test]
fn a_deployment_leaves_its_forward_phase_once() {
    for first in leaves_forward() {
        refuses(&after(first), 1, leaves_forward(), "only the forward phase");
    }
}

#[test]
fn an_intent_fits_its_object_and_has_a_token_of_its_own() {
    let misfits = [(Verb::Create, 1), (Verb::Update, 3), (Verb::Delete, 3)];
    refuses(
        &running(),
        1,
        misfits.map(|(verb, number)| intent(token(2), verb, number)),
        "it creates an object",
    );
    refuses(&running(), 1, [intent(token(1), Verb::Update, 1)], "token is in use");
}

#[test]
fn only_an_open_intent_is_answered() {
    let answers = |token| {
        [
            StackEvent::Progress(Progressed { token, progress: Progress::default() }),
            Added(ObjectWritten { token: Some(token), ..written(3, "C") }),
            Removed(dropped(1, Some(token))),
            failure(Some(token), false),
            failure(Some(token), true),
        ]
    };
    refuses(&running(), 1, answers(token(2)), "no open intent");
    refuses(&after(failure(Some(token(1)), false)), 1, answers(token(1)), "no open intent");
    for answer in answers(token(1)) {
        append(&mut after(failure(Some(token(1)), true)), 1, answer).unwrap();
    }
}

#[test]
fn an_object_is_added_once_and_then_changed_or_dropped() {
    let crossing = |half, number| Moved(ObjectWritten { cross_stack: Some(half), ..written(number, "C") });
    let misplaced = [
        Added(written(1, "C")),
        Modified(written(3, "C")),
        Moved(written(3, "C")),
        crossing(CrossStackMove::From(peer()), 1),
    ];
    refuses(&running(), 1, misplaced, "added once");
    let untracked = [
        Removed(dropped(3, None)),
        Removed(dropped(3, Some(token(1)))),
        Discarded(dropped(3, None)),
        crossing(CrossStackMove::To(peer()), 3),
    ];
    refuses(&running(), 1, untracked, "not tracked");
    assert!(after(Discarded(dropped(3, Some(token(1))))).intents.is_empty());
}

#[test]
fn an_address_has_one_live_object() {
    refuses(&running(), 1, [Added(written(3, "A")), Moved(written(2, "A"))], "another object is at");
    let displacing = |old, address| {
        let displaces = Some(Displaced { object: object(old), policy: Policy::Retain });
        Added(ObjectWritten { displaces, ..written(3, address) })
    };
    refuses(&running(), 1, [displacing(2, "A"), displacing(1, "C")], "what it displaces");
    let objects = after(displacing(1, "A")).objects;
    assert_eq!(objects.at("A").unwrap().object, object(3));
    assert_eq!(objects.get(object(1)).unwrap().object_status, ObjectStatus::Deposed(Policy::Retain));
}

#[test]
fn an_unknown_event_follows_its_own_policy() {
    refuses(&running(), 1, [unknown(IfUnknown::Refuse)], "a later stackledger");
    for policy in [IfUnknown::Keep, IfUnknown::Drop] {
        assert_eq!(Vec::from_iter(after(unknown(policy)).unknown_kinds()), [("later/1", policy)]);
    }
}
