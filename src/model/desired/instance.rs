//! One use of a template: the root stack, or a nested stack with its parameters bound.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::children::Child;
use crate::model::eval::{Bound, Source};
use crate::model::state::NestedStack;
use crate::model::template::{Document, Resource, Span};

/// A template that is nested twice has two instances.
pub struct TemplateInstance {
    /// The address of its `AWS::CloudFormation::Stack` resource. Empty for the root.
    pub address: String,
    pub document: Arc<Document>,
    pub bound: Bound,
    /// Where the template's own text holds a secret.
    pub hidden: Vec<Span>,
    pub tags: BTreeMap<String, String>,
    pub nest: Option<ParentLink>,
}

/// How a nested stack is attached to its parent.
pub struct ParentLink {
    pub location: String,
    pub parent: usize,
    pub stack: NestedStack,
    /// Its resources' addresses, in the template's order.
    pub addresses: Vec<String>,
    /// What its own stack resource and the enclosing ones depend on. As in CloudFormation, every resource
    /// inside waits for these.
    pub needs: BTreeSet<String>,
    /// What the parent read to compute each parameter that is known at plan time.
    pub sources: HashMap<String, Vec<Source>>,
}

impl TemplateInstance {
    pub fn address_of(&self, logical_id: &str) -> String {
        if self.address.is_empty() { logical_id.to_owned() } else { format!("{}/{logical_id}", self.address) }
    }

    pub fn as_child(&self) -> Option<Child> {
        let ParentLink { location, stack, .. } = self.nest.as_ref()?;
        Some(Child {
            location: Some(location.clone()),
            document: Ok(Some(self.document.clone())),
            stack_id: stack.0.clone(),
        })
    }

    pub fn holds_secret(&self) -> bool {
        !self.hidden.is_empty()
    }

    /// The template as anyone who can read the ledger may see it.
    pub fn readable_text(&self) -> String {
        if self.holds_secret() {
            self.document.masked_copy(&self.hidden)
        } else {
            self.document.file.text.clone()
        }
    }

    /// The active resources, by address.
    pub fn resources(&self) -> impl Iterator<Item = (&str, &Resource)> {
        let all = self.bound.template.resources.iter().enumerate();
        all.filter(|(_, (_, resource))| self.bound.is_active(resource.condition.as_deref())).map(
            |(at, (id, resource))| {
                (self.nest.as_ref().map_or(id, |link| &link.addresses[at]).as_str(), resource)
            },
        )
    }
}
