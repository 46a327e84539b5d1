//! A template bound to its parameters and schemas: the record that it wants for each resource.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::implied::{self, Implied};
use super::{METADATA, secrecy};
use crate::eval::{Arguments, Bound, Read, Scope, Source, bind};
use crate::schema::{Catalog, Schema, Surroundings, Violation, ViolationKind};
use crate::state::{Argument, Inputs, Objects, Origin, Output, Policy, Record, StoredTemplate};
use crate::template::{Diagnostic, Document, Expr, ExprKind, Report, Resource, Span};
use crate::value::{Map, Value};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub tags: BTreeMap<String, String>,
    pub allow_unknown_properties: bool,
    /// Each resource keeps the safer of the template's retention policies and its live object's.
    pub safer_policies: bool,
    /// The sandbox makes up a custom resource's attributes, so their shape cannot be held to a schema.
    pub rehearsal: bool,
    pub skip_signals: bool,
}

pub struct Blueprint {
    pub document: Arc<Document>,
    pub bound: Bound,
    pub settings: Settings,
    /// Where the template's own text holds a secret.
    hidden: Vec<Span>,
    implied: Implied,
}

/// A resource, evaluated.
pub struct Resolved {
    /// Lacks what only the object can tell, and its links until `link` is called.
    pub record: Record,
    /// By top-level property, or by `METADATA`.
    pub reads: BTreeMap<String, Vec<Read>>,
    /// The resources that must be in place first, each with where it is named.
    pub needs: BTreeMap<String, Span>,
    pub faults: Vec<Diagnostic>,
}

impl Resolved {
    /// Records what it depends on and was read from, as the objects at those addresses.
    pub fn link(&mut self, objects: &Objects) {
        let object = |address: &String| objects.at(address).map(|record| record.object);
        self.record.dependencies = self.needs.keys().filter_map(object).collect();
        let origin = |read: &Read| match &read.source {
            Source::Parameter(name) => Some(Origin::Parameter(name.clone())),
            Source::Resource(address) => object(address).map(Origin::Ref),
            Source::Attribute { resource, name, .. } => {
                object(resource).map(|id| Origin::Attribute(id, name.clone()))
            }
            Source::Pseudo(_) | Source::Lookup(_) => None,
        };
        let origins =
            self.reads.iter().map(|(name, reads)| (name.clone(), reads.iter().filter_map(origin).collect()));
        self.record.origins = origins.filter(|(_, origins): &(_, BTreeSet<_>)| !origins.is_empty()).collect();
    }
}

impl Blueprint {
    pub fn new(
        document: Arc<Document>,
        mut arguments: Arguments,
        settings: Settings,
        catalog: &Catalog,
        scope: &dyn Scope,
    ) -> (Self, Vec<Diagnostic>) {
        let (mut bound, mut faults) = bind(&document, &arguments, scope);
        let mut secrecy = secrecy::trace(&bound, catalog);
        secrecy.parameters.extend(arguments.sensitive.iter().cloned());
        secrecy
            .parameters
            .retain(|name| bound.template.parameters.get(name).is_some_and(|declared| !declared.no_echo));
        let mut hidden = [document.no_echo_spans(), secrecy.literals].concat();
        if !secrecy.parameters.is_empty() {
            let declared = secrecy.parameters.iter().filter_map(|name| bound.template.parameters.get(name));
            hidden.extend(declared.flat_map(|parameter| &parameter.default_spans));
            arguments.sensitive = secrecy.parameters;
            (bound, faults) = bind(&document, &arguments, scope);
        }
        let blueprint = Self { document, bound, settings, hidden, implied: Implied::new() };
        let (implied, clashes) = implied::find(&blueprint, catalog, scope);
        (Self { implied, ..blueprint }, [faults, clashes].concat())
    }

    pub fn report(&self, diagnostics: Vec<Diagnostic>) -> Report {
        Report { file: self.document.file.clone(), diagnostics, hidden: self.hidden.clone() }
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

    /// The inputs, apart from the template's hashes and the values looked up.
    pub fn inputs(&self) -> Inputs {
        let parameters = self.bound.parameters.iter();
        let mappings = self.bound.template.mappings.iter();
        let conditions = self.bound.conditions.iter();
        Inputs {
            template: StoredTemplate { name: self.document.file.name.clone(), ..StoredTemplate::default() },
            parameters: parameters
                .map(|(name, bound)| {
                    (name.clone(), Argument { value: bound.argument.clone(), given: bound.given })
                })
                .collect(),
            lookups: Vec::new(),
            tags: self.settings.tags.clone(),
            mappings: mappings.map(|(name, mapping)| (name.clone(), self.literal(mapping))).collect(),
            conditions: conditions
                .map(|(name, holds)| (name.clone(), holds.map_or(Value::Null, Value::Bool)))
                .collect(),
        }
    }

    fn literal(&self, expr: &Expr) -> Value {
        match &expr.kind {
            ExprKind::List(items) => Value::List(items.iter().map(|item| self.literal(item)).collect()),
            ExprKind::Map(entries) => {
                Value::Map(entries.iter().map(|e| (e.key.clone(), self.literal(&e.value))).collect())
            }
            _ => {
                let value = expr.literal().map_or(Value::Null, Value::text);
                let covers = |hidden: &Span| hidden.start <= expr.span.start && expr.span.end <= hidden.end;
                if self.hidden.iter().any(covers) { value.concealed() } else { value }
            }
        }
    }

    /// The resource at an address, unless its condition is false.
    pub fn resource(&self, address: &str) -> Option<&Resource> {
        self.bound
            .template
            .resources
            .get(address)
            .filter(|found| self.bound.is_active(found.condition.as_deref()))
    }

    /// `schema` is None for an unknown type, whose functions are still checked.
    pub fn resolve(
        &self,
        (address, resource): (&str, &Resource),
        schema: Option<&Schema>,
        live: Option<&Record>,
        scope: &dyn Scope,
    ) -> Resolved {
        let (mut properties, mut reads, mut faults) = (Map::new(), BTreeMap::new(), Vec::new());
        for entry in &resource.properties {
            let evaluated = self.bound.evaluate(&entry.value, scope);
            properties.extend(evaluated.value.map(|value| (entry.key.clone(), value)));
            reads.extend((!evaluated.reads.is_empty()).then(|| (entry.key.clone(), evaluated.reads)));
            faults.extend(evaluated.faults);
        }
        let mut record = Record {
            address: address.to_owned(),
            resource_type: resource.resource_type.clone(),
            ..Record::default()
        };
        if let Some(metadata) = &resource.metadata {
            let evaluated = self.bound.evaluate_metadata(address, metadata, scope);
            record.metadata = evaluated.value.unwrap_or_default();
            reads.insert(METADATA.to_owned(), evaluated.reads);
            faults.extend(evaluated.faults);
        }
        let mut default_policy = Policy::Delete;
        if let Some(schema) = schema {
            let look_up = |lookup| scope.read(&Source::Lookup(lookup)).map_err(|stop| stop.message);
            let around = Surroundings { template: &self.document.file.name, look_up: &look_up };
            let (conformed, violations) = schema.interpret(properties, &around);
            properties = schema.with_stack_tags(conformed, &self.settings.tags);
            let held = violations.into_iter().filter(|violation| !self.is_made_up(violation, &reads));
            faults.extend(held.map(|violation| self.diagnose(address, resource, violation)));
            record.schema_digest = schema.digest().to_owned();
            if schema.snapshots_by_default(&properties) {
                default_policy = Policy::Snapshot;
            }
        }
        record.properties = properties;

        let mut policy = |expr: &Option<Expr>, is_deletion: bool| {
            let read = expr.as_ref().map(|expr| self.policy(expr, is_deletion, schema, scope));
            read.transpose()
                .unwrap_or_else(|fault| drop_into(&mut faults, fault))
                .flatten()
                .unwrap_or(default_policy)
        };
        record.deletion_policy = policy(&resource.deletion_policy, true);
        record.replace_policy = policy(&resource.update_replace_policy, false);
        if let Some(live) = live.filter(|_| self.settings.safer_policies) {
            record.deletion_policy = record.deletion_policy.max(live.deletion_policy);
            record.replace_policy = record.replace_policy.max(live.replace_policy);
        }

        let named = reads.values().flatten().filter_map(|read| match &read.source {
            Source::Resource(resource) | Source::Attribute { resource, .. } => Some((resource, read.span)),
            _ => None,
        });
        let implied = self.implied.get(address).into_iter().flatten().map(|name| (name, resource.span));
        let needs = implied.chain(named).chain(resource.depends_on.iter().map(|(name, span)| (name, *span)));
        let needs = needs
            .filter(|(name, _)| self.resource(name).is_some())
            .map(|(name, span)| (name.clone(), span))
            .collect();
        Resolved { record, reads, needs, faults }
    }

    fn is_made_up(&self, violation: &Violation, reads: &BTreeMap<String, Vec<Read>>) -> bool {
        let free_form = |read: &Read| match &read.source {
            Source::Attribute { resource, .. } => self.resource(resource).is_some_and(|source| {
                source.resource_type.starts_with("Custom::")
                    || source.resource_type.ends_with("::CustomResource")
            }),
            _ => false,
        };
        self.settings.rehearsal
            && !violation.at_key
            && violation
                .path
                .first()
                .and_then(|name| reads.get(name))
                .is_some_and(|reads| reads.iter().any(free_form))
    }

    fn diagnose(&self, address: &str, resource: &Resource, violation: Violation) -> Diagnostic {
        let entry = violation
            .path
            .first()
            .and_then(|name| resource.properties.iter().find(|entry| entry.key == *name));
        let span = entry.map_or(resource.span, |entry| {
            let (key, value) = entry.value.locate(&violation.path[1..]);
            match (violation.at_key, violation.path.len()) {
                (true, 1) => entry.key_span,
                (true, _) => key,
                (false, _) => value,
            }
        });
        let message = format!("{address}: {}", violation.message);
        let unknown = matches!(violation.kind, ViolationKind::UnknownProperty);
        let tolerated = matches!(violation.kind, ViolationKind::Advisory)
            || (unknown && self.settings.allow_unknown_properties);
        let diagnostic =
            if tolerated { Diagnostic::warning(span, message) } else { Diagnostic::error(span, message) };
        let way_round = || "if it is newer than the schema, pass --allow-unknown-properties".to_owned();
        match violation.help.or_else(|| (unknown && !tolerated).then(way_round)) {
            Some(help) => diagnostic.with_help(help),
            None => diagnostic,
        }
    }

    /// None for `AWS::NoValue`, or offline where a parameter with no value decides it.
    fn policy(
        &self,
        expr: &Expr,
        is_deletion: bool,
        schema: Option<&Schema>,
        scope: &dyn Scope,
    ) -> Result<Option<Policy>, Diagnostic> {
        let evaluated = self.bound.evaluate(expr, scope);
        if let Some(fault) = evaluated.faults.into_iter().next() {
            return Err(fault);
        }
        let fault = |message: &str| Diagnostic::error(expr.span, message);
        if evaluated
            .reads
            .iter()
            .any(|read| matches!(read.source, Source::Resource(_) | Source::Attribute { .. }))
        {
            return Err(fault("a retention policy cannot depend on a resource"));
        }
        let Some(value) = evaluated.value.filter(|value| !value.has_unknown()) else { return Ok(None) };
        match value.scalar() {
            Some("Delete") => Ok(Some(Policy::Delete)),
            Some("Retain") => Ok(Some(Policy::Retain)),
            Some("RetainExceptOnCreate") if is_deletion => Ok(Some(Policy::RetainExceptOnCreate)),
            Some("Snapshot") => match schema.filter(|schema| !schema.supports_snapshot()) {
                Some(schema) => Err(fault(&format!("{} cannot take a snapshot", schema.type_name()))
                    .with_help("use Retain or Delete")),
                None => Ok(Some(Policy::Snapshot)),
            },
            _ if is_deletion => Err(fault(&format!("`{value}` is not a DeletionPolicy"))
                .with_help("use Delete, Retain, RetainExceptOnCreate or Snapshot")),
            _ => Err(fault(&format!("`{value}` is not an UpdateReplacePolicy"))
                .with_help("use Delete, Retain or Snapshot")),
        }
    }

    /// Evaluates the outputs. One that reads a resource for which `absent` holds is left as it was in
    /// `earlier`.
    pub fn outputs(
        &self,
        scope: &dyn Scope,
        absent: &dyn Fn(&str) -> bool,
        earlier: &BTreeMap<String, Output>,
    ) -> (BTreeMap<String, Output>, Vec<Diagnostic>) {
        let (mut outputs, mut faults) = (BTreeMap::new(), Vec::new());
        let active = self
            .bound
            .template
            .outputs
            .iter()
            .filter(|(_, output)| self.bound.is_active(output.condition.as_deref()));
        for (name, output) in active {
            let evaluated = self.bound.evaluate(&output.value, scope);
            let reads_absent = evaluated.reads.iter().any(|read| match &read.source {
                Source::Resource(resource) | Source::Attribute { resource, .. } => absent(resource),
                _ => false,
            });
            if reads_absent {
                outputs.extend(earlier.get(name).map(|kept| (name.clone(), kept.clone())));
                continue;
            }
            faults.extend(evaluated.faults);
            let export = output.export_name.as_ref().map(|expr| self.export_name(expr, scope));
            let export_name =
                export.transpose().unwrap_or_else(|fault| drop_into(&mut faults, fault)).flatten();
            outputs.extend(
                evaluated.value.map(|value| (name.clone(), Output { value: as_text(value), export_name })),
            );
        }
        (outputs, faults)
    }

    fn export_name(&self, expr: &Expr, scope: &dyn Scope) -> Result<Option<String>, Diagnostic> {
        let evaluated = self.bound.evaluate(expr, scope);
        if let Some(fault) = evaluated.faults.into_iter().next() {
            return Err(fault);
        }
        match evaluated.value {
            None => Ok(None),
            Some(Value::Text(name) | Value::Number(name) | Value::Unknown(name)) if !name.is_empty() => {
                Ok(Some(name))
            }
            Some(Value::Secret(_)) => {
                Err(Diagnostic::error(expr.span, "an export's name cannot hold a secret"))
            }
            Some(_) => {
                Err(Diagnostic::error(expr.span, "an export's name must be a string that is not empty"))
            }
        }
    }
}

fn drop_into<T>(faults: &mut Vec<Diagnostic>, fault: Diagnostic) -> Option<T> {
    faults.push(fault);
    None
}

/// CloudFormation's outputs are strings.
fn as_text(value: Value) -> Value {
    match value {
        Value::Bool(_) | Value::Number(_) => Value::Text(value.to_string()),
        other => other,
    }
}
