//! Finds the parameters and literals of a template that reach a secret property.

use std::collections::BTreeSet;

use crate::eval::Bound;
use crate::schema::Catalog;
use crate::template::Span;

#[derive(Default)]
pub struct Secrecy {
    pub parameters: BTreeSet<String>,
    pub literals: Vec<Span>,
}

/// A parameter that is only a part of a secret, and is also used in the open, is not one: masking `Env`
/// because a connection string names it would mask every name in the stack.
pub fn trace(bound: &Bound, catalog: &Catalog) -> Secrecy {
    let (mut found, mut parts, mut open) = (Secrecy::default(), BTreeSet::new(), Vec::new());
    for resource in bound.template.resources.values() {
        let schema = catalog.get(&resource.resource_type);
        let secret_paths = schema.as_ref().map_or(&[][..], |schema| schema.secret_paths());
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
