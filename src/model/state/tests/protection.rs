//! What counts as breaking a freeze or termination protection.

use super::*;

#[test]
fn each_protection_forbids_what_the_engine_refuses_and_no_more() {
    let obsolete = ObjectDropped { unknown_kind: Some("later/1".into()), ..ObjectDropped::default() };
    let seen = DriftSeen { about: dropped(1, None), vanished: true, differences: Vec::new() };
    let lift = ProtectionSet { protection: Protection::default(), message: None };
    // Whether it breaks a freeze, and termination protection.
    let cases = [
        (deploy(), true, false),
        (started(Operation::Destroy, "delete", None), true, true),
        (started(Operation::Rollback, "delete", None), true, true),
        (started(Operation::Rollback, "delete", Some(Inputs::default())), true, false),
        (started(Operation::Move, "move", None), true, false),
        (started(Operation::Discard, "discard", None), true, false),
        (started(Operation::Drift, "accept", None), true, false),
        (started(Operation::Deploy, "drift", None), true, false),
        (started(Operation::Drift, "drift", None), false, false),
        (StackEvent::DeploymentResumed(Resumed::default()), true, false),
        (intent(token(1), Verb::Delete, 1), true, false),
        (StackEvent::Modified(written(1, "A")), true, false),
        (StackEvent::Discarded(dropped(1, None)), true, false),
        (StackEvent::Discarded(obsolete), false, false),
        (StackEvent::DriftSeen(seen), false, false),
        (StackEvent::StackBound(stack_ref()), false, false),
        (finished(Status::Succeeded), false, false),
        (StackEvent::SecretRevealed(Revealed { outputs: Vec::new() }), false, false),
        (StackEvent::ProtectionSet(lift), false, false),
    ];
    for (event, breaks_freeze, breaks_protection) in cases {
        let at = next(&State::default(), Some(1), event);
        let breaks = |frozen, protected| Protection { frozen, protected }.breach_by(&at).is_some();
        let found = [breaks(false, false), breaks(true, false), breaks(false, true)];
        assert_eq!(found, [false, breaks_freeze, breaks_protection], "{:?}", at.event);
    }
}
