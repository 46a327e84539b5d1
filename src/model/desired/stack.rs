//! A template bound to its parameters and schemas: the record that it wants for each resource.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::implied::Implied;
use super::nested_scope::NestedScope;
use super::nesting::{Nesting, normal, property, resource_read};
use super::retention::policy;
use super::{ExpandContext, TemplateInstance, TemplateRequest, assets, implied, secrecy};
use crate::model::eval::{Arguments, Bound, Read, Scope, Source};
use crate::model::lookup::Lookup;
use crate::model::schema::{Catalog, RuleContext, Schema, Violation, ViolationKind};
use crate::model::state::{Argument, Inputs, NESTED_STACK, Objects, Origin, Policy, Record, StoredTemplate};
use crate::model::template::{Diagnostic, Document, Expr, ExprKind, Report, Resource, SourceFile, Span};
use crate::model::value::{Map, Value};

/// The name under which a resource's Metadata is listed beside its properties. No property has it.
pub const METADATA: &str = "::Metadata";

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

/// How the CDK ends the name of a template, beside which it puts a manifest of assets.
const CDK_TEMPLATE: &str = ".template.json";

#[derive(Default)]
pub struct DesiredStack {
    /// The root's first, and each before its children's.
    pub instances: Vec<TemplateInstance>,
    pub settings: DesiredOptions,
    /// The frames, by address.
    pub positions: HashMap<String, usize>,
    /// What nested stacks export, each with its frame and output. Their siblings may import it.
    pub exports: HashMap<String, (usize, String)>,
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
        let origins = self.reads.iter().filter_map(|(name, reads)| {
            let mut origins: Vec<Origin> = reads.iter().filter_map(origin).collect();
            origins.sort();
            origins.dedup();
            (!origins.is_empty()).then(|| (name.clone(), origins))
        });
        self.record.origins = origins.collect();
    }
}

/// A blueprint with what is wrong with it, and the templates that it still lacks.
pub type Expanded = (DesiredStack, Vec<Diagnostic>, Vec<TemplateRequest>);

impl DesiredStack {
    pub fn new(
        document: Arc<Document>,
        arguments: Arguments,
        settings: DesiredOptions,
        catalog: &Catalog,
        ground: ExpandContext<'_>,
    ) -> Expanded {
        let draw = |sensitive: &HashMap<String, BTreeSet<String>>| {
            let desired_stack = Self { settings: settings.clone(), ..Self::default() };
            let mut nesting =
                Nesting { desired_stack, ground, sensitive, faults: Vec::new(), wanted: Vec::new() };
            let (address, document, tags) = (String::new(), document.clone(), settings.tags.clone());
            let root = TemplateInstance {
                address,
                document,
                bound: Bound::default(),
                hidden: Vec::new(),
                tags,
                nest: None,
            };
            nesting.add(root, arguments.clone());
            (nesting.desired_stack, nesting.faults, nesting.wanted)
        };
        let (mut desired_stack, mut faults, mut wanted) = draw(&HashMap::new());
        let (sensitive, mut hidden) = secrecy::across(&desired_stack, &arguments.sensitive, catalog);
        if !sensitive.is_empty() {
            (desired_stack, faults, wanted) = draw(&sensitive);
        }
        for instance in &mut desired_stack.instances {
            instance.hidden =
                hidden.remove(&instance.address).unwrap_or_else(|| instance.document.no_echo_spans());
        }
        if document.file.name.ends_with(CDK_TEMPLATE) {
            let assets = ground
                .external
                .read(&Source::Lookup(Lookup::CdkAssets { template: document.file.name.clone() }));
            faults.extend(assets.err().map(|stop| Diagnostic::general(stop.message)));
        }
        let (implied, clashes) = implied::find(&desired_stack, catalog, ground.external);
        (Self { implied, ..desired_stack }, [faults, clashes].concat(), wanted)
    }

    pub fn root(&self) -> &TemplateInstance {
        &self.instances[0]
    }

    /// The frames' files come first in it, and then, in the same order, what was written before a transform.
    pub fn report(&self, mut diagnostics: Vec<Diagnostic>) -> Report {
        let mut files: Vec<_> =
            self.instances.iter().map(|it| (it.document.file.clone(), it.hidden.clone())).collect();
        files.extend_from_within(..);
        for (at, instance) in
            self.instances.iter().enumerate().filter(|_| !diagnostics.is_empty()).collect::<Vec<_>>()
        {
            let (Some(original), expanded) = (&instance.document.original, &instance.document.file) else {
                continue;
            };
            let name = format!("{} (expanded)", expanded.name);
            files[at].0 = Arc::new(SourceFile { name, text: expanded.text.clone() });
            // Where the secrets are is known only of the expansion.
            let hidden = instance.holds_secret().then(|| Span::new(0, original.text.len()));
            let file = self.instances.len() + at;
            files[file] = (original.clone(), Vec::from_iter(hidden));
            let Ok(written) = Document::parse(original.clone()) else { continue };
            for fault in diagnostics.iter_mut().filter(|fault| fault.file == at) {
                if let Some(placed) = instance.document.as_written(&written, fault) {
                    *fault = Diagnostic { file, ..placed };
                }
            }
        }
        let (file, hidden) = files.remove(0);
        Report { file, diagnostics, hidden, others: files }
    }

    /// Marks a fault as lying in a frame's file. Frames of one file share their faults.
    pub fn in_file_of(&self, instance: usize, fault: Diagnostic) -> Diagnostic {
        let text = &self.instances[instance].document.file;
        let is_same = |other: &TemplateInstance| {
            other.document.file.text == text.text && normal(&other.document.file.name) == normal(&text.name)
        };
        Diagnostic {
            file: if instance == 0 { 0 } else { self.instances.iter().position(is_same).unwrap_or(instance) },
            ..fault
        }
    }

    /// The same for the file that declares a resource.
    pub fn at_resource(&self, address: &str, fault: Diagnostic) -> Diagnostic {
        self.in_file_of(self.locate(address).map_or(0, |(instance, _)| instance), fault)
    }

    pub fn holds_secret(&self) -> bool {
        self.instances.iter().any(TemplateInstance::holds_secret)
    }

    /// The inputs, apart from the template's hashes and the values looked up.
    pub fn inputs(&self) -> Inputs {
        let parameters = self.root().bound.parameters.iter();
        let mappings = self.root().bound.template.mappings.iter();
        let conditions = self.root().bound.conditions.iter();
        Inputs {
            never_listed: BTreeSet::new(),
            template: StoredTemplate {
                name: self.root().document.file.name.clone(),
                ..StoredTemplate::default()
            },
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
                if self.root().hidden.iter().any(covers) { value.concealed() } else { value }
            }
        }
    }

    /// An address as its frame and its logical id there.
    fn locate<'n>(&self, address: &'n str) -> Option<(usize, &'n str)> {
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

    /// `schema` is None for an unknown type, whose functions are still checked.
    pub fn resolve(
        &self,
        (address, resource): (&str, &Resource),
        schema: Option<&Schema>,
        live: Option<&Record>,
        scope: &dyn Scope,
    ) -> Resolved {
        let (at, id) = self.locate(address).unwrap_or((0, address));
        let (instance, crossing) = (&self.instances[at], NestedScope::new(self, scope));
        let (mut properties, mut reads, mut faults) = (Map::new(), BTreeMap::new(), Vec::new());
        for entry in &resource.properties {
            let evaluated = crossing.evaluate(at, &entry.value);
            if let Some(value) = evaluated.value {
                properties.insert(entry.key.clone(), value);
            }
            if !evaluated.reads.is_empty() {
                reads.insert(entry.key.clone(), evaluated.reads);
            }
            faults.extend(evaluated.faults);
        }
        let mut record = Record {
            address: address.to_owned(),
            resource_type: resource.resource_type.clone(),
            ..Record::default()
        };
        if let Some(metadata) = &resource.metadata {
            let evaluated =
                crossing.within(at, |scope| instance.bound.evaluate_metadata(id, metadata, scope));
            record.metadata = evaluated.value.unwrap_or_default();
            reads.insert(METADATA.to_owned(), evaluated.reads);
            faults.extend(evaluated.faults);
        }
        let child = self.positions.get(address).copied();
        let inner = child.map(|child| &self.instances[child]);
        inner.inspect(|inner| conceal_passed(inner, &mut properties));
        let mut default_policy = Policy::Delete;
        if let Some(schema) = schema {
            let look_up = |lookup| scope.read(&Source::Lookup(lookup)).map_err(|stop| stop.message);
            let around = RuleContext { template: &instance.document.file.name, look_up: &look_up };
            for (name, why) in assets::package(&resource.resource_type, &mut properties, &around) {
                let span = property(resource, name.split('.').next().unwrap_or(name))
                    .map_or(resource.span, |it| it.span);
                faults.push(Diagnostic::error(span, format!("{address}: {why}")));
            }
            let (conformed, violations) = schema.interpret(properties, &around);
            properties = schema.with_stack_tags(conformed, &instance.tags);
            let held = violations.into_iter().filter(|violation| !self.is_made_up(violation, &reads));
            faults.extend(held.map(|violation| self.diagnose(address, resource, violation)));
            record.schema_digest = schema.digest().to_owned();
            if schema.is_custom_resource() {
                record.nested_in = instance.nest.as_ref().and_then(|nest| nest.stack.0.clone());
            }
            if schema.snapshots_by_default(&properties) {
                default_policy = Policy::Snapshot;
            }
        }
        if resource.resource_type == NESTED_STACK {
            // Where the child's template was is no part of what it made.
            properties.remove("TemplateURL");
            let id = inner.and_then(|inner| inner.nest.as_ref()?.stack.0.clone());
            properties.extend(id.map(|id| ("StackId".to_owned(), Value::Text(id))));
        }
        record.properties = properties;
        faults.extend(
            [Some(at), child]
                .into_iter()
                .flatten()
                .find_map(|at| self.surprise(&crossing, at, resource.span)),
        );

        let mut policy_in = |expr: &Option<Expr>, is_deletion: bool| {
            let read =
                expr.as_ref().map(|expr| policy(crossing.evaluate(at, expr), expr.span, is_deletion, schema));
            read.transpose()
                .unwrap_or_else(|fault| drop_into(&mut faults, fault))
                .flatten()
                .unwrap_or(default_policy)
        };
        record.deletion_policy =
            policy_in(&resource.deletion_policy, true).max(self.policy_around(&crossing, at));
        record.replace_policy = policy_in(&resource.update_replace_policy, false);
        if let Some(live) = live.filter(|_| self.settings.safer_policies) {
            record.deletion_policy = record.deletion_policy.max(live.deletion_policy);
            record.replace_policy = record.replace_policy.max(live.replace_policy);
        }

        let named =
            reads.values().flatten().filter_map(|read| Some((resource_read(read)?.clone(), read.span)));
        // A nested stack's resource stands for all that is in it.
        let inside = inner.into_iter().flat_map(TemplateInstance::resources).map(|(address, _)| address);
        let around = instance.nest.iter().flat_map(|nest| &nest.needs);
        let implied =
            self.implied.get(address).into_iter().flatten().chain(around).map(String::as_str).chain(inside);
        let declared = resource.depends_on.iter().map(|(id, span)| (instance.address_of(id), *span));
        let needs = implied.map(|name| (name.to_owned(), resource.span)).chain(named).chain(declared);
        let needs = needs.filter(|(name, _)| self.resource(name).is_some()).collect();
        let faults = faults.into_iter().map(|fault| self.in_file_of(at, fault)).collect();
        Resolved { record, reads, needs, faults }
    }

    /// The most careful DeletionPolicy of the nested stacks around a frame.
    fn policy_around(&self, crossing: &NestedScope<'_>, at: usize) -> Policy {
        let instance = &self.instances[at];
        let Some((nest, stack)) = instance.nest.as_ref().zip(self.resource(&instance.address)) else {
            return Policy::Delete;
        };
        let own = stack.deletion_policy.as_ref().and_then(|expr| {
            policy(crossing.evaluate(nest.parent, expr), expr.span, true, None)
                .ok()?
                .filter(|policy| policy.retains())
        });
        own.unwrap_or_default().max(self.policy_around(crossing, nest.parent))
    }

    /// A condition of a frame that has turned out otherwise than it was planned, now that the resources
    /// behind its parameters are there.
    fn surprise(&self, crossing: &NestedScope<'_>, at: usize, span: Span) -> Option<Diagnostic> {
        let TemplateInstance { bound, address, .. } = &self.instances[at];
        let mut conditions = bound.template.conditions.iter().filter(|_| !bound.late.is_empty());
        let (name, _) = conditions.find(|(name, condition)| {
            let now = crossing.evaluate(at, &condition.test).value;
            matches!((now, bound.conditions.get(*name)), (Some(Value::Bool(now)), Some(Some(planned))) if now != *planned)
        })?;
        let why = format!(
            "the condition {name} of {address} depends on a resource, and turned out otherwise than planned; \
             deploy with --exclude {address} first, and then without"
        );
        Some(Diagnostic::error(span, why))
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
}

/// What is secret inside a nested stack is so in its parent's record of it.
fn conceal_passed(inner: &TemplateInstance, properties: &mut Map) {
    let Some(Value::Map(passed)) = properties.get_mut("Parameters") else { return };
    for (name, value) in passed {
        if inner.bound.parameters.get(name).is_some_and(|bound| bound.argument.has_secret()) {
            *value = std::mem::take(value).concealed();
        }
    }
}

fn drop_into<T>(faults: &mut Vec<Diagnostic>, fault: Diagnostic) -> Option<T> {
    faults.push(fault);
    None
}
