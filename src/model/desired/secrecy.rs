//! Finds the parameters and literals of a template that reach a secret property.

use std::collections::{BTreeSet, HashMap};

use super::DesiredStack;
use crate::model::eval::Bound;
use crate::model::schema::Catalog;
use crate::model::state::NESTED_STACK;
use crate::model::template::Span;

#[derive(Default)]
struct Secrecy {
    parameters: BTreeSet<String>,
    literals: Vec<Span>,
}

/// A parameter that is only a part of a secret, and is also used in the open, is not one: masking `Env`
/// because a connection string names it would mask every name in the stack.
///
/// `passed_on` names the parameters of a nested stack that are secret inside it.
fn trace(bound: &Bound, catalog: &Catalog, passed_on: &dyn Fn(&str) -> Vec<String>) -> Secrecy {
    let (mut found, mut parts, mut open) = (Secrecy::default(), BTreeSet::new(), Vec::new());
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
            for path in paths {
                let feeds = bound.feeds(&entry.value, &path[1..]);
                found.literals.extend(feeds.literals);
                for (name, whole) in feeds.parameters {
                    if whole {
                        found.parameters.insert(name)
                    } else {
                        parts.insert(name)
                    };
                }
            }
        }
    }
    for expr in open {
        if parts.is_empty() {
            break;
        }
        bound.feeds(expr, &[]).parameters.iter().for_each(|(name, _)| _ = parts.remove(name));
    }
    found.parameters.extend(parts);
    found
}

/// Returns, by each instance's address, the parameters to treat as NoEcho though they are not declared so,
/// and where its text holds a secret. `earlier` names the root's parameters that were secret before.
pub fn across(
    desired_stack: &DesiredStack,
    earlier: &BTreeSet<String>,
    catalog: &Catalog,
) -> (HashMap<String, BTreeSet<String>>, HashMap<String, Vec<Span>>) {
    let (mut sensitive, mut hidden) = (HashMap::new(), HashMap::new());
    let mut secret_inside: HashMap<&str, Vec<String>> = HashMap::new();
    for instance in desired_stack.instances.iter().rev() {
        let passed_on = |id: &str| secret_inside.get(&*instance.address_of(id)).cloned().unwrap_or_default();
        let Secrecy { mut parameters, literals } = trace(&instance.bound, catalog, &passed_on);
        parameters.extend(earlier.iter().filter(|_| instance.nest.is_none()).cloned());
        let declared = &instance.bound.template.parameters;
        parameters.retain(|name| declared.get(name).is_some_and(|declared| !declared.no_echo));
        let defaults =
            parameters.iter().filter_map(|name| declared.get(name)).flat_map(|it| it.default_spans.clone());
        hidden.insert(
            instance.address.clone(),
            [instance.document.no_echo_spans(), literals, defaults.collect()].concat(),
        );
        let no_echo = declared.iter().filter(|(_, declared)| declared.no_echo).map(|(name, _)| name);
        secret_inside.insert(&instance.address, no_echo.chain(&parameters).cloned().collect());
        sensitive.extend((!parameters.is_empty()).then(|| (instance.address.clone(), parameters)));
    }
    (sensitive, hidden)
}
