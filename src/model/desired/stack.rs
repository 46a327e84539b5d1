//! A template and its nested stacks, bound to their parameters, with each resource under its address.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::instance::TemplateInstance;
use super::limit::ExpansionSize;
use crate::model::template::{Diagnostic, Resource};

#[derive(Clone, Debug, Default)]
pub struct DesiredOptions {
    pub tags: BTreeMap<String, String>,
    pub allow_unknown_properties: bool,
    /// Each resource keeps the safer of the template's retention policies and its live object's.
    pub safer_policies: bool,
    /// The target is the sandbox, which invents a custom resource's attributes, so they may not fit a schema.
    pub rehearsal: bool,
    /// What the live target refuses counts. Offline, it does only for a stack that is said to be on AWS.
    pub is_for_real: bool,
    pub skip_signals: bool,
}

/// By address: the resources that must come first because of their types, with no Ref or DependsOn.
pub type ImpliedOrder = HashMap<String, Vec<String>>;

#[derive(Default)]
pub struct DesiredStack {
    /// The root template comes first, and each nested stack comes before those inside it.
    pub instances: Vec<TemplateInstance>,
    pub settings: DesiredOptions,
    /// Each instance's index in `instances`, by its address.
    pub positions: HashMap<String, usize>,
    /// By export name: the nested stack's index and the output's name. Sibling stacks may import these.
    pub exports: HashMap<String, (usize, String)>,
    pub(super) implied: ImpliedOrder,
    /// By address: the attributes that feed a secret property.
    pub(super) secret_attributes: HashMap<String, BTreeSet<String>>,
    pub(super) size: ExpansionSize,
}

impl DesiredStack {
    pub fn root(&self) -> &TemplateInstance {
        &self.instances[0]
    }

    /// Once there is this fault, nothing more is expanded or evaluated, so other faults mean nothing.
    pub fn over_limit(&self) -> Option<Diagnostic> {
        self.size.fault()
    }

    pub fn holds_secret(&self) -> bool {
        self.instances.iter().any(TemplateInstance::holds_secret)
    }

    /// Splits an address into its instance's index and its logical id in that template.
    pub(super) fn locate<'n>(&self, address: &'n str) -> Option<(usize, &'n str)> {
        match address.rsplit_once('/') {
            Some((stack, id)) => Some((*self.positions.get(stack).filter(|_| !stack.is_empty())?, id)),
            None => Some((0, address)),
        }
    }

    /// The resource at an address, unless its condition is false. The returned address borrows from `self`.
    pub fn entry(&self, address: &str) -> Option<(&str, &Resource)> {
        let (instance, id) = self.locate(address)?;
        let TemplateInstance { bound, nest, .. } = self.instances.get(instance)?;
        let (at, id, resource) = bound.template.resources.get_full(id)?;
        let address = nest.as_ref().map_or(id, |link| &link.addresses[at]);
        bound.is_active(resource.condition.as_deref()).then_some((address, resource))
    }

    pub fn resource(&self, address: &str) -> Option<&Resource> {
        self.entry(address).map(|(_, resource)| resource)
    }

    /// Every resource whose condition is not false, by address.
    pub fn resources(&self) -> impl Iterator<Item = (&str, &Resource)> {
        self.instances.iter().flat_map(TemplateInstance::resources)
    }
}
