//! Orders deletions by the recorded dependencies, and holds back what is still in use.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use petgraph::algo::{has_path_connecting, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::model::diff::{Changes, Hold, RemovalContext, disposal};
use crate::model::plan::dag::{Dag, Step, link};
use crate::model::schema::aws_facts::{self, Fact};
use crate::model::state::{ObjectId, Objects, PlanOptions, Policy, Record, State};
use crate::model::value::{Value, leaves};

pub struct Cleanup {
    pub dag: Dag,
    /// Objects whose release is put off, because an object that stays depends on them.
    pub held_back: BTreeSet<ObjectId>,
}

/// The order that AWS needs and templates leave out, as pairs of steps.
fn implied(objects: &[(&Record, NodeIndex)]) -> Vec<(NodeIndex, NodeIndex)> {
    let of_type = |kind: &'static str| objects.iter().filter(move |(record, _)| record.resource_type == kind);
    let mut pairs = Vec::new();
    for (first, fact) in aws_facts::all() {
        let Fact::DeletedBeforeAll(then) = fact else { continue };
        for (_, later) in of_type(then) {
            pairs.extend(of_type(first).map(|(_, earlier)| (*earlier, *later)));
        }
    }
    for (first, fact) in aws_facts::all() {
        let Fact::DeletedBeforeNamed(then) = fact else { continue };
        let mut by_name = HashMap::new();
        for (record, step) in of_type(then) {
            let names = record.attributes.get("Arn").into_iter().chain([&record.physical_id]);
            by_name.extend(names.filter_map(Value::scalar).map(|name| (name, (record.object, *step))));
        }
        for (record, step) in of_type(first).filter(|_| !by_name.is_empty()) {
            let named =
                leaves(&record.properties).into_values().filter_map(|leaf| by_name.get(leaf.scalar()?));
            let unlinked = named.filter(|(object, _)| !record.dependencies.contains(object));
            pairs.extend(unlinked.map(|(_, named)| (*step, *named)));
        }
    }
    pairs
}

/// Adds a step for each object, after those of the objects that depend on it.
pub fn dependents_first<'r>(
    dag: &mut Dag,
    objects: impl Iterator<Item = (&'r Record, Policy)>,
) -> BTreeMap<ObjectId, NodeIndex> {
    let mut uses = DiGraph::<(&Record, NodeIndex), ()>::new();
    let nodes: HashMap<ObjectId, NodeIndex> = objects
        .map(|(record, policy)| {
            (record.object, uses.add_node((record, dag.add_node(Step::Release(record.object, policy)))))
        })
        .collect();
    for user in uses.node_indices() {
        let record = uses[user].0;
        link(&mut uses, record.dependencies.iter().filter_map(|used| Some((user, *nodes.get(used)?))));
    }
    // Records from several stopped deployments can depend on each other in a circle. No order is right
    // then, so those go together and a delete that fails is tried again.
    let circles = kosaraju_scc(&uses).into_iter().enumerate();
    let circle_of: HashMap<NodeIndex, usize> =
        circles.flat_map(|(circle, members)| members.into_iter().map(move |node| (node, circle))).collect();
    let edges = uses.raw_edges().iter().filter(|edge| circle_of[&edge.source()] != circle_of[&edge.target()]);
    link(dag, edges.map(|edge| (uses[edge.source()].1, uses[edge.target()].1)));
    for (first, then) in implied(&uses.node_weights().copied().collect::<Vec<_>>()) {
        // Skip an implied edge that contradicts the template's own order.
        if !has_path_connecting(&*dag, then, first, None) {
            dag.update_edge(first, then, ());
        }
    }
    uses.node_weights().map(|(record, node)| (record.object, *node)).collect()
}

/// Those of `to_release` that are in `pinned`, or that it depends on, however indirectly.
fn in_use<'r>(
    objects: &'r Objects,
    to_release: &BTreeSet<ObjectId>,
    pinned: impl Iterator<Item = &'r Record>,
) -> BTreeSet<ObjectId> {
    let mut pending: Vec<ObjectId> =
        pinned.flat_map(|record| record.dependencies.iter().copied().chain([record.object])).collect();
    let mut held = BTreeSet::new();
    while let Some(object) = pending.pop() {
        if to_release.contains(&object) && held.insert(object) {
            pending.extend(objects.get(object).into_iter().flat_map(|tracked| &tracked.record.dependencies));
        }
    }
    held
}

fn in_doubt(state: &State) -> impl Iterator<Item = &Record> {
    state.intents.values().map(|open| open.intent.record.as_ref())
}

/// Takes out of a plan the removals that `--exclude` or a call in doubt stands in the way of.
pub fn hold_back(
    changes: &mut Changes,
    objects: &Objects,
    state: &State,
    options: &PlanOptions,
) -> Vec<(String, Hold)> {
    if options.exclude.is_empty() && state.intents.is_empty() {
        return Vec::new();
    }
    let to_release: BTreeSet<ObjectId> =
        changes.removals.iter().map(|removal| removal.record.object).collect();
    let mut excluded: HashSet<ObjectId> = HashSet::new();
    let mut dependents: HashMap<ObjectId, Vec<&Record>> = HashMap::new();
    for record in changes.removals.iter().map(|removal| removal.record.as_ref()) {
        record.dependencies.iter().for_each(|used| dependents.entry(*used).or_default().push(record));
    }
    let records = || objects.all().map(|tracked| tracked.record.as_ref());
    let mut pending: Vec<&Record> =
        records().filter(|record| options.exclude.contains(&record.address)).collect();
    while let Some(record) = pending.pop() {
        if excluded.insert(record.object) {
            pending.extend(dependents.get(&record.object).into_iter().flatten());
        }
    }
    let held = |hold| {
        changes
            .resources
            .iter()
            .filter(move |change| change.hold == Some(hold))
            .filter_map(|change| change.live.as_deref())
    };
    let by_doubt = in_use(objects, &to_release, in_doubt(state).chain(held(Hold::InDoubt)));
    let by_choice = in_use(
        objects,
        &to_release,
        records().filter(|record| excluded.contains(&record.object)).chain(held(Hold::Excluded)),
    );

    let mut held_back = Vec::new();
    changes.removals.retain(|removal| {
        let reasons = [(&by_choice, Hold::Excluded), (&by_doubt, Hold::InDoubt)];
        let hold = reasons.into_iter().find(|(held, _)| held.contains(&removal.record.object));
        held_back.extend(hold.map(|(_, hold)| (removal.record.address.clone(), hold)));
        hold.is_none()
    });
    held_back
}

/// The steps that delete or retain those of `to_release` that are still tracked.
pub fn cleanup(state: &State, to_release: &BTreeSet<ObjectId>, removal_context: RemovalContext) -> Cleanup {
    let objects = &state.objects;
    let mut dag = Dag::new();
    if to_release.is_empty() {
        return Cleanup { dag, held_back: BTreeSet::new() };
    }
    let staying = objects
        .all()
        .map(|tracked| tracked.record.as_ref())
        .filter(|record| !to_release.contains(&record.object));
    let mut held_back = in_use(objects, to_release, staying.chain(in_doubt(state)));
    held_back.retain(|object| objects.get(*object).is_some());
    let going = to_release.difference(&held_back).filter_map(|object| objects.get(*object));
    dependents_first(
        &mut dag,
        going.map(|tracked| (tracked.record.as_ref(), disposal(tracked, removal_context))),
    );
    Cleanup { dag, held_back }
}
