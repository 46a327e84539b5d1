//! Finds the parameters, literals and attributes of a template that reach a secret property.

use std::collections::{BTreeSet, HashMap};

use super::DesiredStack;
use super::expressions::property;
use crate::model::eval::Bound;
use crate::model::schema::Catalog;
use crate::model::state::NESTED_STACK;
use crate::model::template::{Expr, Span};

/// A logical id and an attribute's name.
type AttributeName = (String, String);

/// What is secret in one template.
#[derive(Default)]
struct Secrecy {
    parameters: BTreeSet<String>,
    literals: Vec<Span>,
    attributes: BTreeSet<AttributeName>,
}

/// What is secret in a stack.
#[derive(Default)]
pub struct StackSecrecy {
    /// By instance: the parameters to treat as NoEcho though they are not declared so.
    pub parameters: HashMap<String, BTreeSet<String>>,
    /// By instance: where its text holds a secret.
    pub hidden: HashMap<String, Vec<Span>>,
    /// By resource: the attributes to seal.
    pub attributes: HashMap<String, BTreeSet<String>>,
}

/// What the properties that are not secret read.
fn read_in_the_open(bound: &Bound, open: &[&Expr]) -> Secrecy {
    let mut read = Secrecy::default();
    for feeds in open.iter().map(|expr| bound.feeds(expr, &[])) {
        read.parameters.extend(feeds.parameters.into_iter().map(|(name, _)| name));
        read.attributes.extend(feeds.attributes.into_iter().map(|(name, _)| name));
    }
    read
}

/// An object's id, name or ARN is no secret, though a secret may mention it.
fn names_its_object(bound: &Bound, catalog: &Catalog, (id, name): &AttributeName, whole: bool) -> bool {
    let schema = bound.template.resources.get(id).and_then(|resource| catalog.get(&resource.resource_type));
    schema.is_none_or(|schema| {
        let is_a_name = schema.is_stable_attribute(name) && (schema.is_bundled() || !whole);
        is_a_name || schema.identifies(name) || name.ends_with("Arn")
    })
}

/// A parameter or attribute that is only a part of a secret, and is also used in the open, is not one: masking
/// `Env` because a connection string names it would mask every name in the stack.
///
/// `passed_on` names the parameters of a nested stack that are secret inside it. `outputs` names this
/// template's outputs that feed a secret outside it.
fn trace(
    bound: &Bound,
    catalog: &Catalog,
    passed_on: &dyn Fn(&str) -> Vec<String>,
    outputs: &[&str],
) -> Secrecy {
    let outputs = outputs.iter().filter_map(|name| bound.template.outputs.get(*name));
    let mut secret: Vec<(&Expr, Vec<String>)> = outputs.map(|output| (&output.value, Vec::new())).collect();
    let mut open = Vec::new();
    for (id, resource) in &bound.template.resources {
        let schema = catalog.get(&resource.resource_type);
        let mut secret_paths = schema.as_ref().map_or(&[][..], |schema| schema.secret_paths());
        let parameters: Vec<Vec<String>>;
        if resource.resource_type == NESTED_STACK {
            parameters = passed_on(id).into_iter().map(|name| vec!["Parameters".into(), name]).collect();
            secret_paths = &parameters;
        }
        for entry in &resource.properties {
            let mut paths = secret_paths.iter().filter(|path| path.first() == Some(&entry.key)).peekable();
            if paths.peek().is_none() {
                open.push(&entry.value);
            }
            secret.extend(paths.map(|path| (&entry.value, path[1..].to_vec())));
        }
    }
    let (mut found, in_the_open) =
        (Secrecy::default(), std::cell::LazyCell::new(|| read_in_the_open(bound, &open)));
    while let Some((expr, path)) = secret.pop() {
        let feeds = bound.feeds(expr, &path);
        found.literals.extend(feeds.literals);
        for (name, whole) in feeds.parameters {
            if whole || !in_the_open.parameters.contains(&name) {
                found.parameters.insert(name);
            }
        }
        for (attribute, whole) in feeds.attributes {
            let is_secret = !names_its_object(bound, catalog, &attribute, whole)
                && (whole || !in_the_open.attributes.contains(&attribute));
            if is_secret && found.attributes.insert(attribute.clone()) {
                // An attribute may only repeat a property, and then what feeds that property is secret too.
                let mut steps = attribute.1.split('.');
                let source = bound.template.resources.get(&attribute.0).zip(steps.next());
                let repeated = source.and_then(|(resource, name)| property(resource, name));
                secret.extend(repeated.map(|expr| (expr, steps.map(str::to_owned).collect())));
            }
        }
    }
    found
}

/// `earlier` names the root's parameters that were secret before.
pub fn across(desired_stack: &DesiredStack, earlier: &BTreeSet<String>, catalog: &Catalog) -> StackSecrecy {
    let mut found = StackSecrecy::default();
    // A pass goes from the children up. A child whose output turns out to be secret needs another.
    loop {
        let mut is_settled = true;
        let mut secret_inside: HashMap<&str, Vec<String>> = HashMap::new();
        for instance in desired_stack.instances.iter().rev() {
            let passed_on =
                |id: &str| secret_inside.get(&*instance.address_of(id)).cloned().unwrap_or_default();
            let read_outside = found.attributes.get(&instance.address).into_iter().flatten();
            let outputs: Vec<&str> = read_outside.filter_map(|name| name.strip_prefix("Outputs.")).collect();
            let Secrecy { mut parameters, literals, attributes } =
                trace(&instance.bound, catalog, &passed_on, &outputs);
            for (id, name) in attributes {
                let address = instance.address_of(&id);
                let is_child = desired_stack.positions.contains_key(&address);
                is_settled &= !(found.attributes.entry(address).or_default().insert(name) && is_child);
            }
            parameters.extend(earlier.iter().filter(|_| instance.nest.is_none()).cloned());
            let declared = &instance.bound.template.parameters;
            parameters.retain(|name| declared.get(name).is_some_and(|declared| !declared.no_echo));
            let defaults = parameters
                .iter()
                .filter_map(|name| declared.get(name))
                .flat_map(|it| it.default_spans.clone());
            found.hidden.insert(
                instance.address.clone(),
                [instance.document.no_echo_spans(), literals, defaults.collect()].concat(),
            );
            let no_echo = declared.iter().filter(|(_, declared)| declared.no_echo).map(|(name, _)| name);
            secret_inside.insert(&instance.address, no_echo.chain(&parameters).cloned().collect());
            found.parameters.extend((!parameters.is_empty()).then(|| (instance.address.clone(), parameters)));
        }
        if is_settled {
            return found;
        }
    }
}
