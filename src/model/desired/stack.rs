//! A template and its nested stacks, bound to their parameters, with each resource under its address.

use std::collections::{BTreeMap, HashMap};

use super::instance::TemplateInstance;
use crate::model::template::Resource;

#[derive(Clone, Debug, Default)]
pub struct DesiredOptions {
    pub tags: BTreeMap<String, String>,
    pub allow_unknown_properties: bool,
    /// Each resource keeps the safer of the template's retention policies and its live object's.
    pub safer_policies: bool,
    /// The sandbox makes up a custom resource's attributes, so their shape cannot be held to a schema.
    pub rehearsal: bool,
    pub skip_signals: bool,
}

/// The addresses that each address comes after.
pub type ImpliedOrder = HashMap<String, Vec<String>>;

#[derive(Default)]
pub struct DesiredStack {
    /// The root's first, and each before its children's.
    pub instances: Vec<TemplateInstance>,
    pub settings: DesiredOptions,
    /// The frames, by address.
    pub positions: HashMap<String, usize>,
    /// What nested stacks export, each with its frame and output. Their siblings may import it.
    pub exports: HashMap<String, (usize, String)>,
    pub(super) implied: ImpliedOrder,
}

impl DesiredStack {
    pub fn root(&self) -> &TemplateInstance {
        &self.instances[0]
    }

    pub fn holds_secret(&self) -> bool {
        self.instances.iter().any(TemplateInstance::holds_secret)
    }

    /// An address as its frame and its logical id there.
    pub(super) fn locate<'n>(&self, address: &'n str) -> Option<(usize, &'n str)> {
        match address.rsplit_once('/') {
            Some((stack, id)) => Some((*self.positions.get(stack).filter(|_| !stack.is_empty())?, id)),
            None => Some((0, address)),
        }
    }

    /// The resource at an address, unless its condition is false, with the address as the blueprint holds it.
    pub fn entry(&self, address: &str) -> Option<(&str, &Resource)> {
        let (instance, id) = self.locate(address)?;
        let TemplateInstance { bound, nest, .. } = &self.instances[instance];
        let (at, id, resource) = bound.template.resources.get_full(id)?;
        let address = nest.as_ref().map_or(id, |nest| &nest.addresses[at]);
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
