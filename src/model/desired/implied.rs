//! The order that types imply among a template's resources, with no Ref or DependsOn.

use std::collections::{BTreeMap, HashMap};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::stack::{DesiredStack, ImpliedOrder};
use crate::model::eval::{Scope, Source, Stop};
use crate::model::schema::Catalog;
use crate::model::template::Diagnostic;
use crate::model::value::{Map, Value};

/// Answers a Ref or GetAtt from the template where it only returns a property, such as a bucket's name.
struct Names<'a> {
    outer: &'a dyn Scope,
    /// Each resource's properties, with the name of the one that Ref gives.
    known: BTreeMap<&'a str, (Map, String)>,
}

impl Scope for Names<'_> {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        let known = match source {
            Source::Resource(address) => {
                self.known.get(address.as_str()).and_then(|(properties, name)| properties.get(name))
            }
            Source::Attribute { resource, name, .. } => {
                self.known.get(resource.as_str()).and_then(|(properties, _)| properties.get(name))
            }
            _ => None,
        };
        known.filter(|value| !value.has_unknown()).cloned().map_or_else(|| self.outer.read(source), Ok)
    }
}

pub fn find(
    desired_stack: &DesiredStack,
    catalog: &Catalog,
    scope: &dyn Scope,
) -> (ImpliedOrder, Vec<Diagnostic>) {
    let active = || desired_stack.resources();
    let ruled = |kind: &str| catalog.registered(kind).filter(|schema| schema.rules().is_some());
    if !active().any(|(_, resource)| ruled(&resource.resource_type).is_some()) {
        return Default::default();
    }

    let mut graph = DiGraph::<&str, ()>::new();
    let nodes: HashMap<&str, NodeIndex> =
        active().map(|(address, _)| (address, graph.add_node(address))).collect();
    for (address, resource) in active() {
        for need in desired_stack.resolve((address, resource), None, None, scope).needs.keys() {
            graph.add_edge(nodes[address], nodes[need.as_str()], ());
        }
    }

    let mut names = Names { outer: scope, known: BTreeMap::new() };
    let (mut owners, mut offered) = (HashMap::new(), HashMap::<String, Vec<NodeIndex>>::new());
    let (mut wants, mut faults) = (Vec::new(), Vec::new());
    // Each resource comes after those that it reads.
    for node in kosaraju_scc(&graph).into_iter().flatten() {
        let address = graph[node];
        let Some(resource) = desired_stack.resource(address) else { continue };
        let Some(schema) = ruled(&resource.resource_type) else { continue };
        let properties =
            desired_stack.resolve((address, resource), Some(schema), None, &names).record.properties;
        let links = schema.rules().map(|rules| rules.links(&properties)).unwrap_or_default();
        if let Some(other) = links.is.clone().and_then(|name| owners.insert(name, address)) {
            let [first, second] = if other < address { [other, address] } else { [address, other] };
            let message = format!("{first} and {second} describe the same object");
            faults.push(desired_stack.at_resource(
                address,
                Diagnostic::error(resource.span, message).with_help("keep one of them"),
            ));
        }
        links.is.into_iter().chain(links.offers).for_each(|name| offered.entry(name).or_default().push(node));
        wants.push((node, links.needs));
        names.known.insert(address, (properties, schema.reference_names().concat()));
    }

    let mut edges = Vec::new();
    for (node, needs) in &wants {
        edges.extend(needs.iter().filter_map(|need| offered.get(need)).flatten().map(|to| (*node, *to)));
    }
    edges.iter().for_each(|(from, to)| _ = graph.add_edge(*from, *to, ()));
    // The template's own dependencies win, so an implied edge that would close a cycle is dropped.
    let circles = kosaraju_scc(&graph).into_iter().enumerate();
    let circle_of: HashMap<NodeIndex, usize> =
        circles.flat_map(|(circle, members)| members.into_iter().map(move |node| (node, circle))).collect();
    let mut implied = ImpliedOrder::new();
    for (from, to) in edges.into_iter().filter(|(from, to)| circle_of[from] != circle_of[to]) {
        implied.entry(graph[from].to_owned()).or_default().push(graph[to].to_owned());
    }
    (implied, faults)
}
