//! Tests of what a comparison decides for small templates, and of the causes that it gives.

use super::substitute::substitute;
use super::*;
use crate::model::plan::Goal;
use crate::model::plan::testing::{Applier, goal_of, new_stack, plan};
use crate::model::state::{ObjectStatus, PlanOptions, Policy, State};
use crate::model::value::Value;

const TEMPLATE: &str = "
Parameters:
  Size: {Type: String, Default: small}
Resources:
  Base: {Type: Test::Plan::Plain, Properties: {Key: one, Size: !Ref Size}}
  KeyedById: {Type: Test::Plan::Plain, Properties: {Key: !Ref Base}}
  KeyedByRevision: {Type: Test::Plan::Plain, Properties: {Key: !GetAtt Base.Revision}}
  Noted: {Type: Test::Plan::Plain, Properties: {Note: !Ref Base}}
  Alone: {Type: Test::Plan::Plain}
";

fn deployed() -> State {
    let mut applier = Applier::new(&new_stack(), 0);
    applier.finish(&plan(&new_stack(), &Goal::Template(goal_of(TEMPLATE)), &PlanOptions::default()).unwrap());
    applier.state
}

fn edited(from: &str, to: &str) -> Goal {
    assert!(TEMPLATE.contains(from));
    Goal::Template(goal_of(&TEMPLATE.replace(from, to)))
}

fn changes(from: &str, to: &str) -> Changes {
    plan(&deployed(), &edited(from, to), &PlanOptions::default()).unwrap().changes
}

fn actions(changes: &Changes) -> Vec<(&str, Action)> {
    let changed = changes.resources.iter().filter(|change| change.action != Action::Keep);
    changed.map(|change| (change.address.as_str(), change.action)).collect()
}

fn change_of<'c>(changes: &'c Changes, address: &str) -> &'c ResourceChange {
    changes.resources.iter().find(|change| change.address == address).unwrap()
}

#[test]
fn a_replacement_replaces_or_updates_its_readers() {
    let changes = changes("Key: one", "Key: two");
    let replaced = ["Base", "KeyedById", "KeyedByRevision"].map(|address| (address, Action::Replace));
    assert_eq!(actions(&changes), [&replaced[..], &[("Noted", Action::Update)]].concat());
    assert_eq!(change_of(&changes, "Base").properties[0].causes, [Cause::Direct]);
    let upstream = UpstreamChange::Replaced;
    let cause = Cause::Resource { address: "Base".into(), attribute: None, upstream, stays: false };
    assert_eq!(change_of(&changes, "Noted").properties[0].causes, [cause]);
}

#[test]
fn an_update_may_replace_only_the_readers_of_an_attribute_that_it_can_change() {
    let changes = changes("Default: small", "Default: large");
    assert_eq!(actions(&changes), [("Base", Action::Update), ("KeyedByRevision", Action::Update)]);
    let (base, reader) = (change_of(&changes, "Base"), change_of(&changes, "KeyedByRevision"));
    assert_eq!(base.properties[0].causes, [Cause::Parameter("Size".into())]);
    assert_eq!((base.may_replace, base.properties[0].likelihood), (false, Likelihood::Certain));
    assert_eq!((reader.may_replace, reader.properties[0].likelihood), (true, Likelihood::Possible));
    let sections = Vec::from_iter(changes.sections.iter().map(|it| (it.section, it.name.as_str())));
    assert_eq!(sections, [(Section::Parameter, "Size")]);
}

#[test]
fn a_new_type_is_a_replacement() {
    let changes = changes("Alone: {Type: Test::Plan::Plain", "Alone: {Type: Test::Plan::Exclusive");
    assert_eq!(actions(&changes), [("Alone", Action::Replace)]);
}

#[test]
fn policies_metadata_and_depends_on_change_only_the_record() {
    for (attribute, expected) in [
        ("DeletionPolicy: Retain", vec![RecordChange::DeletionPolicy(Policy::Delete, Policy::Retain)]),
        ("UpdateReplacePolicy: Retain", vec![RecordChange::ReplacePolicy(Policy::Delete, Policy::Retain)]),
        ("DependsOn: Base", vec![RecordChange::Dependencies]),
        ("Metadata: {Owner: me}", vec![]),
    ] {
        let changes = changes("Alone: {", &format!("Alone: {{{attribute}, "));
        assert_eq!(actions(&changes), [("Alone", Action::Record)], "{attribute}");
        assert_eq!(change_of(&changes, "Alone").record_changes, expected);
    }
}

#[test]
fn a_new_logical_id_is_a_create_and_a_delete_unless_it_is_moved() {
    let changes = changes("Alone", "Renamed");
    assert_eq!(actions(&changes), [("Renamed", Action::Create)]);
    assert_eq!(Vec::from_iter(changes.removals.iter().map(|it| &it.record.address)), ["Alone"]);

    let given = PlanOptions { moves: [("Base".into(), "Renamed".into())].into(), ..PlanOptions::default() };
    for options in [given, PlanOptions { accept_moves: true, ..PlanOptions::default() }] {
        let changes = plan(&deployed(), &edited("Base", "Renamed"), &options).unwrap().changes;
        assert_eq!((actions(&changes), changes.removals.len()), (vec![], 0));
        assert_eq!(Vec::from_iter(changes.moves.iter().map(|it| it.moved_from.as_deref())), [Some("Base")]);
    }
}

#[test]
fn the_old_template_restores_what_a_stopped_deployment_replaced() {
    let (start, options) = (deployed(), PlanOptions::default());
    let mut stopped = Applier::new(&start, 0);
    stopped.forward(&plan(&start, &edited("Key: one", "Key: two"), &options).unwrap(), usize::MAX);
    let changes = plan(&stopped.state, &Goal::Template(goal_of(TEMPLATE)), &options).unwrap().changes;
    for address in ["Base", "KeyedById"] {
        let change = change_of(&changes, address);
        assert_eq!((change.action, change.subject.as_ref()), (Action::Restore, start.objects.at(address)));
    }
}

#[test]
fn additive_keeps_a_dropped_property_and_refuses_a_replacement() {
    let options = PlanOptions { additive: true, ..PlanOptions::default() };
    assert!(plan(&deployed(), &edited("Key: one, ", ""), &options).unwrap().changes.is_empty());
    let refusals = plan(&deployed(), &edited("Key: one", "Key: two"), &options).err().unwrap();
    assert!(refusals[0].starts_with("Base would have to be replaced (Key)"), "{refusals:?}");
}

#[test]
fn two_objects_can_swap_addresses() {
    let (start, mut objects) = (deployed().objects, deployed().objects);
    apply_moves(&mut objects, &[("Base".into(), "Alone".into()), ("Alone".into(), "Base".into())].into());
    assert_eq!(objects.at("Base").unwrap().object, start.at("Alone").unwrap().object);
    assert_eq!(objects.at("Alone").unwrap().object, start.at("Base").unwrap().object);
    assert!(objects.all().all(|tracked| tracked.object_status == ObjectStatus::Live));
}

#[test]
fn a_recreated_id_is_substituted_in_text_and_in_base64() {
    let substituted = |text: &str| substitute(Value::text(text), &Value::text("old"), &Value::text("new"));
    assert_eq!(substituted("old"), Value::text("new"));
    assert_eq!(substituted("arn:old/*"), Value::text("arn:new/*"));
    // "id=old" and "id=new"
    assert_eq!(substituted("aWQ9b2xk"), Value::text("aWQ9bmV3"));
    assert_eq!(substituted("other"), Value::text("other"));
}
