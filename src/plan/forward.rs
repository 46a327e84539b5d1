//! Orders the forward phase.
//!
//! Unchanged resources are nodes too. They cost nothing to run, and keep the order between the steps on
//! either side of them.

use std::collections::BTreeMap;

use petgraph::algo::toposort;
use petgraph::graph::NodeIndex;

use super::cleanup::dependents_first;
use super::delete_first::Early;
use super::{Dag, Step, link};
use crate::diff::Changes;
use crate::state::ObjectId;

pub fn order(changes: &Changes, early: &BTreeMap<ObjectId, Early>) -> Dag {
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

    // What cannot be undone waits until the create that needs it could start, so that a failure before
    // that costs nothing. Where dependencies were turned round, that would close a cycle.
    let mut patient = dag.clone();
    for (object, early) in early {
        let needs = &changes.resources[early.makes_way_for].needs;
        let independent = needs.iter().filter(|need| !changes.resources[**need].deletes_first);
        link(&mut patient, independent.map(|need| (NodeIndex::new(*need), releases[object])));
    }
    if toposort(&patient, None).is_ok() { patient } else { dag }
}
