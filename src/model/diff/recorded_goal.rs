//! What a rollback aims at: the state that a deployment left, where that is not what its template gives.
//!
//! `--exclude`, `--additive`, an import, a move, a discard and accepted drift all part the two. A resource that
//! was as its template said is evaluated from the template again. Any other is taken from its record.

use std::collections::{BTreeMap, BTreeSet};

use super::substitute::follow;
use crate::model::desired::{DesiredStack, METADATA, Resolved};
use crate::model::eval::{Read, Scope, Source, Stop};
use crate::model::lookup::Lookup;
use crate::model::schema::Schema;
use crate::model::state::{ObjectId, Objects, Origin, Outputs, Record};
use crate::model::template::{Diagnostic, Resource, Span};
use crate::model::value::Value;

/// The default adds nothing to a template.
#[derive(Default)]
pub struct RecordedGoal {
    /// What the stack held then.
    pub objects: Objects,
    /// By address: the resources that were not as the template says, or that it does not list.
    pub records: BTreeMap<String, Record>,
    /// The template lists these, and the stack had none.
    pub absent: BTreeSet<String>,
    /// The outputs then, for those that read an absent resource.
    pub outputs: Option<Outputs>,
    /// The template's address of each resource that had been moved, with the address that it had then.
    pub moved: BTreeMap<String, String>,
    /// Replaced objects that one of `records` still used then, and that have not been deleted since.
    pub still_used: BTreeSet<ObjectId>,
    /// What `records` read from other stacks.
    pub imported: Vec<(Lookup, Value)>,
    /// What the template looked up then, also for the resources that are not evaluated now.
    pub lookups: Vec<(Lookup, Value)>,
}

#[derive(Clone, Copy)]
pub enum WantedResource<'a> {
    Listed(&'a Resource),
    Recorded(&'a Record),
}

impl<'a> WantedResource<'a> {
    pub fn listed(self) -> Option<&'a Resource> {
        if let Self::Listed(resource) = self { Some(resource) } else { None }
    }

    pub fn resource_type(self) -> &'a String {
        match self {
            Self::Listed(resource) => &resource.resource_type,
            Self::Recorded(record) => &record.resource_type,
        }
    }

    pub fn has_own_policy(self) -> bool {
        match self {
            Self::Listed(resource) => resource.deletion_policy.is_some(),
            Self::Recorded(record) => !record.adopted,
        }
    }
}

impl RecordedGoal {
    /// The object that served an address then.
    pub fn object_at(&self, address: &str) -> Option<ObjectId> {
        self.objects.at(address).map(|record| record.object)
    }

    pub fn addresses<'a>(&'a self, desired_stack: &'a DesiredStack) -> impl Iterator<Item = &'a str> {
        let listed = desired_stack.resources().map(|(address, _)| address);
        let unlisted = self.records.keys().filter(|address| desired_stack.resource(address).is_none());
        listed.filter(|address| !self.absent.contains(*address)).chain(unlisted.map(String::as_str))
    }

    pub fn entry<'a>(
        &'a self,
        desired_stack: &'a DesiredStack,
        address: &str,
    ) -> Option<(&'a str, WantedResource<'a>)> {
        if let Some((address, record)) = self.records.get_key_value(address) {
            return Some((address, WantedResource::Recorded(record)));
        }
        let (address, resource) = desired_stack.entry(address).filter(|_| !self.absent.contains(address))?;
        Some((address, WantedResource::Listed(resource)))
    }

    pub fn resolve(
        &self,
        desired_stack: &DesiredStack,
        (address, wanted): (&str, WantedResource<'_>),
        schema: Option<&Schema>,
        live: Option<&Record>,
        scope: &dyn Scope,
    ) -> Resolved {
        match wanted {
            WantedResource::Listed(resource) => {
                desired_stack.resolve((address, resource), schema, live, scope)
            }
            WantedResource::Recorded(then) => self.resolve_record(then, live, scope),
        }
    }

    /// An object that was used then, with the address whose object takes its part now.
    fn used(&self, object: ObjectId) -> Option<(&Record, &String)> {
        let record = &self.objects.get(object).filter(|_| !self.still_used.contains(&object))?.record;
        let successor = match self.objects.at(&record.address) {
            Some(live) if live.lineage == record.lineage => live,
            _ => self.objects.live().find(|live| live.lineage == record.lineage)?,
        };
        Some((record, &successor.address))
    }

    fn resolve_record(&self, then: &Record, live: Option<&Record>, scope: &dyn Scope) -> Resolved {
        let live = live.unwrap_or(then);
        let mut record = Record {
            address: then.address.clone(),
            resource_type: then.resource_type.clone(),
            schema_digest: then.schema_digest.clone(),
            properties: then.properties.clone(),
            metadata: then.metadata.clone(),
            deletion_policy: then.deletion_policy.max(live.deletion_policy),
            replace_policy: then.replace_policy.max(live.replace_policy),
            nested_in: then.nested_in.clone(),
            ..Record::default()
        };
        let (mut reads, mut faults, span) = (BTreeMap::new(), Vec::new(), Span::default());
        for (name, origins) in &then.origins {
            let (mut sources, mut values) = (Vec::new(), Vec::new());
            for origin in origins {
                let Some((source, old)) = self.source_of(origin) else { continue };
                match old.map(|old| old_and_new(old, &source, scope)) {
                    Some(Ok(pair)) => values.extend(pair),
                    Some(Err(why)) => {
                        faults.push(Diagnostic::error(span, format!("{}: {why}", then.address)))
                    }
                    None => {}
                }
                sources.push(Read { source, span });
            }
            let value =
                if name == METADATA { Some(&mut record.metadata) } else { record.properties.get_mut(name) };
            if let Some(value) = value {
                *value = follow(std::mem::take(value), &values);
            }
            reads.insert(name.clone(), sources);
        }
        let needs = then.dependencies.iter().filter_map(|object| Some((self.used(*object)?.1.clone(), span)));
        Resolved { record, reads, needs: needs.collect(), faults }
    }

    /// What to read now in place of an origin, with the record that was read then.
    fn source_of(&self, origin: &Origin) -> Option<(Source, Option<&Record>)> {
        Some(match origin {
            Origin::Parameter(name) => (Source::Parameter(name.clone()), None),
            Origin::Ref(object) => {
                let (old, address) = self.used(*object)?;
                (Source::Resource(address.clone()), Some(old))
            }
            Origin::Attribute(object, name) => {
                let (old, address) = self.used(*object)?;
                let as_list = old.attribute(name).is_some_and(|value| value.as_list().is_some());
                (Source::Attribute { resource: address.clone(), name: name.clone(), as_list }, Some(old))
            }
        })
    }

    /// As `Resolved::link`, and keeps the links to replaced objects, which have no address.
    pub fn link(&self, resolved: &mut Resolved, objects: &Objects) {
        resolved.link(objects);
        let record = &mut resolved.record;
        let Some(then) = self.records.get(&record.address) else { return };
        record.dependencies.extend(then.dependencies.intersection(&self.still_used));
        for (name, origins) in &then.origins {
            for origin in origins {
                if let Origin::Ref(object) | Origin::Attribute(object, _) = origin
                    && self.still_used.contains(object)
                {
                    let linked = record.origins.entry(name.clone()).or_default();
                    linked.push(origin.clone());
                    linked.sort();
                }
            }
        }
    }

    /// As `DesiredStack::outputs`.
    pub fn outputs(
        &self,
        desired_stack: &DesiredStack,
        scope: &dyn Scope,
        absent: &dyn Fn(&str) -> bool,
        earlier: &Outputs,
    ) -> (Outputs, Vec<Diagnostic>) {
        let is_absent = |address: &str| match self.moved.get(address) {
            Some(moved) => absent(moved),
            None => self.absent.contains(address) || absent(address),
        };
        let scope = MovedScope { moved: &self.moved, scope };
        desired_stack.outputs(&scope, &is_absent, self.outputs.as_ref().unwrap_or(earlier))
    }
}

/// What a Ref or GetAtt gave then and gives now. None for an unrecorded attribute of an object that stays.
fn old_and_new(old: &Record, source: &Source, scope: &dyn Scope) -> Result<Option<(Value, Value)>, String> {
    let read = |source: &Source| scope.read(source).map_err(|stop| stop.message);
    let Source::Attribute { resource, name, .. } = source else {
        return Ok(Some((old.reference().clone(), read(source)?)));
    };
    match old.attribute(name) {
        Some(value) => Ok(Some((value.clone(), read(source)?))),
        None if read(&Source::Resource(resource.clone()))? == *old.reference() => Ok(None),
        None => Err(format!(
            "it read {resource}.{name}, which was not recorded, and {resource} is made anew; deploy a template instead"
        )),
    }
}

/// Reads a moved resource under the address that the template has for it.
struct MovedScope<'a> {
    moved: &'a BTreeMap<String, String>,
    scope: &'a dyn Scope,
}

impl Scope for MovedScope<'_> {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        let mut source = source.clone();
        if let Source::Resource(address) | Source::Attribute { resource: address, .. } = &mut source
            && let Some(moved) = self.moved.get(address)
        {
            address.clone_from(moved);
        }
        self.scope.read(&source)
    }
}
