//! Orders the forward phase.
//!
//! Unchanged resources are nodes too. They cost nothing to run, and keep the order between the steps on
//! either side of them.

use std::collections::BTreeMap;

use petgraph::algo::has_path_connecting;
use petgraph::graph::NodeIndex;

use super::cleanup::dependents_first;
use super::delete_first::EarlyDelete;
use crate::model::diff::Changes;
use crate::model::plan::dag::{Dag, Step, link};
use crate::model::state::ObjectId;

pub fn order(changes: &Changes, early: &BTreeMap<ObjectId, EarlyDelete>) -> Dag {
    let mut dag = Dag::with_capacity(changes.resources.len() + early.len(), changes.resources.len());
    for (position, change) in changes.resources.iter().enumerate() {
        let node = dag.add_node(Step::Converge(position));
        link(&mut dag, change.needs.iter().map(|need| (NodeIndex::new(*need), node)));
    }
    if early.is_empty() {
        return dag;
    }
    let releases =
        dependents_first(&mut dag, early.values().map(|early| (early.record.as_ref(), early.policy)));
    for (object, early) in early {
        link(&mut dag, early.blocks.iter().map(|blocked| (releases[object], NodeIndex::new(*blocked))));
    }

    // An early delete cannot be undone, so it runs as late as it can: after the dependencies of the create,
    // so that a failure among them loses nothing, and after the updates that stop other objects using it.
    let mut waits = Vec::new();
    for (object, early) in early {
        let needs = changes.resources[early.makes_way_for].needs.iter();
        let independent = needs.filter(|need| !changes.resources[**need].deletes_first);
        waits.extend(independent.map(|need| (NodeIndex::new(*need), releases[object])));
    }
    for (position, change) in changes.resources.iter().enumerate().filter(|(_, change)| !change.deletes_first)
    {
        let used = change.subject.iter().flat_map(|subject| &subject.dependencies);
        waits.extend(used.filter_map(|used| Some((NodeIndex::new(position), *releases.get(used)?))));
    }
    for (first, then) in waits {
        if !has_path_connecting(&dag, then, first, None) {
            dag.add_edge(first, then, ());
        }
    }
    dag
}
