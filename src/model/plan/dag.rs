//! The steps of a deployment, and the order among them.

use petgraph::graph::{DiGraph, NodeIndex};

use crate::model::state::{ObjectId, Policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Creates or updates the resource at this index of `Changes::resources`.
    Converge(usize),
    /// Deletes an object or, under a retaining policy, stops tracking it.
    Release(ObjectId, Policy),
}

/// An edge runs from a step to one that waits for it.
pub type Dag = DiGraph<Step, ()>;

pub fn link<N>(graph: &mut DiGraph<N, ()>, edges: impl Iterator<Item = (NodeIndex, NodeIndex)>) {
    for (first, then) in edges {
        graph.add_edge(first, then, ());
    }
}
