//! Expands nested stacks into one `TemplateInstance` each, bound to the parameters that the parent passes.

use std::collections::{BTreeSet, HashMap};

use super::children::{Child, ExpansionRequest, TemplateRequest};
use super::context::ExpandContext;
use super::diagnostics::normal;
use super::expected::ExpectedScope;
use super::expressions::{is_late, passed_alone, property, resource_read};
use super::instance::{ParentLink, TemplateInstance};
use super::nested_scope::{ChildScope, NestedScope, as_text};
use super::stack::DesiredStack;
use super::transforms::outdated_by;
use crate::model::eval::{Arguments, Bound, Evaluated, Read, Source, TransformInput, bind, bind_parameters};
use crate::model::schema::Catalog;
use crate::model::state::NESTED_STACK;
use crate::model::template::{Diagnostic, Document, Expr, Resource, did_you_mean, is_from_ssm};
use crate::model::value::{Map, Value};

const MAX_INSTANCES: usize = 10_000;
const MAX_DEPTH: usize = 100;
const IGNORED_PROPERTIES: [&str; 2] = ["NotificationARNs", "TimeoutInMinutes"];

pub struct Nesting<'a> {
    pub desired_stack: DesiredStack,
    pub context: ExpandContext<'a>,
    pub catalog: &'a Catalog,
    /// The parameters to treat as NoEcho, by their instance's address.
    pub sensitive: &'a HashMap<String, BTreeSet<String>>,
    pub faults: Vec<Diagnostic>,
    pub wanted: Vec<TemplateRequest>,
}

impl Nesting<'_> {
    /// Adds an instance, and then its nested stacks.
    pub fn add(&mut self, mut instance: TemplateInstance, mut arguments: Arguments) {
        arguments.sensitive.extend(self.sensitive.get(&instance.address).into_iter().flatten().cloned());
        let at = self.desired_stack.instances.len();
        let Some((bound, faults)) = self.bind(&instance, &arguments) else { return };
        self.desired_stack.size.add_template(&bound);
        instance.bound = bound;
        let addresses = instance
            .nest
            .is_some()
            .then(|| instance.bound.template.resources.keys().map(|id| instance.address_of(id)));
        if let Some((addresses, link)) = addresses.map(Iterator::collect).zip(instance.nest.as_mut()) {
            link.addresses = addresses;
        }
        self.desired_stack.positions.insert(instance.address.clone(), at);
        self.desired_stack.instances.push(instance);
        self.faults.extend(faults.into_iter().map(|fault| self.desired_stack.in_file_of(at, fault)));

        let stacks =
            self.desired_stack.instances[at].resources().filter(|(_, it)| it.resource_type == NESTED_STACK);
        let mut waiting: Vec<(String, Resource)> =
            stacks.map(|(address, it)| (address.to_owned(), it.clone())).collect();
        // A nested stack that reads a sibling's outputs is expanded after that sibling. A cycle is reported
        // later.
        while !waiting.is_empty() && !self.desired_stack.size.is_over() {
            let is_ready = |(address, _): &(String, Resource)| {
                let needs = self.desired_stack.needs_of(address, &self.context);
                !waiting.iter().any(|(other, _)| needs.contains(other))
            };
            let (address, resource) = waiting.remove(waiting.iter().position(is_ready).unwrap_or_default());
            if let Err(fault) = self.add_child(at, address, &resource) {
                self.faults.push(self.desired_stack.in_file_of(at, fault));
            }
        }
        if at > 0 {
            let exports = self.desired_stack.export_names(at, self.context.external);
            self.desired_stack.exports.extend(exports.into_iter().map(|(name, output)| (name, (at, output))));
        }
    }

    /// None if the template's transforms have to run first.
    fn bind(
        &mut self,
        instance: &TemplateInstance,
        arguments: &Arguments,
    ) -> Option<(Bound, Vec<Diagnostic>)> {
        let (document, link, none) = (&instance.document, instance.nest.as_ref(), BTreeSet::new());
        let outer = self.expected(link.map_or(&none, |link| &link.needs));
        let scope = ChildScope { stack: link.map(|link| &link.stack), outer: &outer };
        let (input, outdated_by, faults) = if document.has_transforms() {
            let (bound, faults) = bind_parameters(document, arguments, &scope);
            (TransformInput::new(&bound, &scope, arguments.lenient), None, faults)
        } else {
            let (mut bound, faults) = bind(document, arguments, &scope);
            let Some(basis) = document.basis() else { return Some((bound, faults)) };
            let input = TransformInput::new(&bound, &scope, arguments.lenient);
            let Some(changed) = outdated_by(document, &basis, &bound, &input) else {
                bound
                    .assumed
                    .extend(basis.parameters.into_iter().filter(|(name, _)| arguments.late.contains(name)));
                return Some((bound, faults));
            };
            (input, Some(changed), Vec::new())
        };
        let (address, document) = (instance.address.clone(), document.clone());
        let request = ExpansionRequest { address, document, outdated_by, input, faults };
        self.wanted.push(TemplateRequest::Expansion(Box::new(request)));
        None
    }

    fn expected<'s>(&'s self, needs: &'s BTreeSet<String>) -> ExpectedScope<'s> {
        ExpectedScope::new(&self.desired_stack, &self.context, self.catalog, needs)
    }

    /// What must be known to add a child. It is read as it will be when the child starts.
    fn constant(&self, at: usize, expr: &Expr, needs: &BTreeSet<String>) -> Evaluated {
        let now = NestedScope::new(&self.desired_stack, self.context.external).evaluate(at, expr);
        let is_lookup = |read: &Read| matches!(read.source, Source::Lookup(_));
        if now.reads.iter().any(is_lookup) && now.reads.iter().all(|read| resource_read(read).is_none()) {
            NestedScope::new(&self.desired_stack, &self.expected(needs)).evaluate(at, expr)
        } else {
            now
        }
    }

    /// The child's template, unless it has yet to be fetched or cannot be had offline.
    fn child(
        &mut self,
        at: usize,
        address: &str,
        url: &Expr,
        needs: &BTreeSet<String>,
    ) -> Result<Option<(String, Child)>, Diagnostic> {
        let fault = |why: &str| Diagnostic::error(url.span, format!("{address}: {why}"));
        let evaluated = self.constant(at, url, needs);
        let location = match evaluated.value {
            Some(Value::Text(location)) => location,
            Some(Value::Unknown(text)) if self.context.external.is_offline() => text,
            Some(Value::Unknown(_)) if evaluated.reads.iter().any(is_late) => {
                let help =
                    "the plan needs the child's template, so give a path or a URL that parameters decide";
                return Err(fault("TemplateURL cannot depend on a resource").with_help(help));
            }
            Some(Value::Secret(_)) => return Err(fault("TemplateURL cannot hold a secret")),
            // The resource's own evaluation reports these.
            _ => return Ok(None),
        };
        let answers = |child: &&Child| child.location.as_ref().is_none_or(|own| *own == location);
        let Some(child) = self.context.children.get(address).filter(answers) else {
            let parent = self.desired_stack.instances[at].document.clone();
            self.wanted.push(TemplateRequest::Child { address: address.to_owned(), location, parent });
            return Ok(None);
        };
        let Some(document) = child.document.as_ref().map_err(|why| fault(why))? else { return Ok(None) };
        let instances = &self.desired_stack.instances;
        let around = std::iter::successors(Some(&instances[at]), |instance| {
            Some(&instances[instance.nest.as_ref()?.parent])
        });
        let mut names: Vec<&str> = around.map(|instance| instance.document.file.name.as_str()).collect();
        if let Some(again) = names.iter().position(|name| normal(name) == normal(&document.file.name)) {
            names.truncate(again + 1);
            let path: Vec<&str> = names.iter().rev().chain(names.last()).copied().collect();
            return Err(fault(&format!("a template cannot nest itself: {}", path.join(" -> "))));
        }
        if names.len() > MAX_DEPTH || instances.len() > MAX_INSTANCES {
            return Err(fault(&format!(
                "nested stacks pass the limit of {MAX_DEPTH} levels or {MAX_INSTANCES} in all"
            )));
        }
        Ok(Some((location, child.clone())))
    }

    fn add_child(&mut self, at: usize, address: String, resource: &Resource) -> Result<(), Diagnostic> {
        let Some(url) = property(resource, "TemplateURL") else { return Ok(()) };
        let needs = self.desired_stack.needs_of(&address, &self.context);
        let Some((location, child)) = self.child(at, &address, url, &needs)? else { return Ok(()) };
        let Ok(Some(document)) = child.document.clone() else { return Ok(()) };
        let (arguments, sources) = self.arguments(at, &address, resource, &document, &needs);
        for entry in
            resource.properties.iter().filter(|entry| IGNORED_PROPERTIES.contains(&entry.key.as_str()))
        {
            let why = format!("{address}: {} has no effect, as no CloudFormation stack is made", entry.key);
            self.faults.push(self.desired_stack.in_file_of(at, Diagnostic::warning(entry.key_span, why)));
        }
        let mut tags = self.desired_stack.instances[at].tags.clone();
        if let Some(expr) = property(resource, "Tags") {
            let own = self.constant(at, expr, &needs);
            let is_missing =
                own.value.as_ref().is_some_and(Value::has_unknown) && !self.context.external.is_offline();
            if own.reads.iter().any(|read| resource_read(read).is_some() || (is_missing && is_late(read)))
                || own.value.as_ref().is_some_and(Value::has_secret)
            {
                let why = format!("{address}: a nested stack's Tags cannot depend on a resource or a secret");
                return Err(Diagnostic::error(expr.span, why));
            }
            let pair = |tag: &Value| Some((tag.get("Key")?.to_string(), tag.get("Value")?.to_string()));
            tags.extend(own.value.iter().filter_map(Value::as_list).flatten().filter_map(pair));
        }
        let stack = self.context.identity(&address, &child);
        let nest = Some(ParentLink { location, parent: at, stack, addresses: Vec::new(), needs, sources });
        self.add(
            TemplateInstance { address, document, bound: Bound::default(), hidden: Vec::new(), tags, nest },
            arguments,
        );
        Ok(())
    }

    /// The parameters that the parent passes, and what it read for each that is known at plan time.
    fn arguments(
        &mut self,
        at: usize,
        address: &str,
        resource: &Resource,
        child: &Document,
        needs: &BTreeSet<String>,
    ) -> (Arguments, HashMap<String, Vec<Source>>) {
        let expected = self.expected(needs);
        let nested_scope = NestedScope::new(&self.desired_stack, &expected);
        let expr = property(resource, "Parameters");
        let all = expr.map(|expr| nested_scope.evaluate(at, expr));
        let whole = all.as_ref().and_then(|all| all.value.clone()).unwrap_or_default();
        let declared = child.root.get("Parameters").and_then(|it| it.as_map()).unwrap_or_default();
        let mut arguments = Arguments { lenient: self.context.external.is_offline(), ..Arguments::default() };
        let (mut sources, mut faults) = (HashMap::new(), Vec::new());
        for pair in declared {
            let name = pair.key.to_string();
            // What the child waits for may write the SSM parameter.
            if !needs.is_empty() && is_from_ssm(&pair.value) {
                arguments.late.insert(name.clone());
            }
            let Some(value) = whole.get(&name).filter(|value| **value != Value::Null) else {
                let is_needed = pair.value.get("Default").is_none();
                if is_needed && !matches!(whole, Value::Unknown(_)) {
                    let why =
                        format!("{address} gives no value for the parameter `{name}` of {}", child.file.name);
                    faults.push(Diagnostic::error(resource.span, why));
                }
                if is_needed || matches!(whole, Value::Unknown(_)) {
                    arguments.given.insert(name.clone(), Value::Unknown(format!("${{{address}/{name}}}")));
                }
                continue;
            };
            let alone = passed_alone(resource, &name).map(|expr| nested_scope.evaluate(at, expr));
            let reads = alone.as_ref().or(all.as_ref()).map_or(&[][..], |evaluated| &evaluated.reads);
            if reads.iter().any(is_late) {
                arguments.late.insert(name.clone());
            } else {
                sources.insert(name.clone(), reads.iter().map(|read| read.source.clone()).collect());
            }
            arguments.given.insert(name, as_text(value.clone()));
        }
        for name in whole.as_map().into_iter().flat_map(Map::keys) {
            if let Some(expr) = expr.filter(|_| declared.iter().all(|pair| *pair.key != **name)) {
                let why = format!("{address}: {} has no parameter `{name}`", child.file.name);
                let help = did_you_mean(name, declared.iter().map(|pair| &pair.key));
                faults.push(
                    Diagnostic::error(expr.locate(std::slice::from_ref(name)).0, why)
                        .with_optional_help(help),
                );
            }
        }
        self.faults.extend(faults.into_iter().map(|fault| self.desired_stack.in_file_of(at, fault)));
        (arguments, sources)
    }
}
