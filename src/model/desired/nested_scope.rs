//! Evaluates across the boundaries of nested stacks: parameters go in, outputs come out, and what was
//! read is reported by its full address.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};

use super::DesiredStack;
use super::expressions::{passed_alone, property, resource_read};
use crate::model::eval::{Evaluated, MAX_STACK_BYTES, Read, Scope, Source, Stop};
use crate::model::lookup::Lookup;
use crate::model::state::NestedStack;
use crate::model::template::{Diagnostic, Expr, did_you_mean};
use crate::model::value::number::with_signed_exponent;
use crate::model::value::{Value, is_json_number};

/// Bounds the recursion when a value is passed on from stack to stack through parameters and outputs.
const MAX_HOPS: usize = 200;

/// CloudFormation's outputs and parameters are strings.
pub fn as_text(value: Value) -> Value {
    match value {
        Value::Bool(_) | Value::Number(_) => Value::Text(value.to_string()),
        other => other,
    }
}

/// A value as the ledger will give it back, or the next plan would see a change: JSON has no number `0644`.
pub fn as_stored(value: Value) -> Value {
    value.map_leaves(&mut |leaf| match leaf {
        Value::Number(digits) if !is_json_number(&digits) => Value::Text(digits),
        Value::Number(digits) => Value::Number(with_signed_exponent(&digits).into_owned()),
        other => other,
    })
}

#[derive(Clone)]
struct NestedValue {
    value: Result<Value, Stop>,
    sources: BTreeSet<Source>,
}

impl NestedValue {
    fn stop(message: String, help: Option<String>) -> Self {
        Self { value: Err(Stop { message, help }), sources: BTreeSet::new() }
    }

    fn of(evaluated: Evaluated) -> Self {
        let value = match evaluated.faults.into_iter().find(Diagnostic::is_error) {
            Some(fault) => Err(Stop { message: fault.message, help: fault.help }),
            None => Ok(evaluated.value.unwrap_or_default()),
        };
        Self { value, sources: evaluated.reads.into_iter().map(|read| read.source).collect() }
    }
}

pub struct NestedScope<'a> {
    desired_stack: &'a DesiredStack,
    outer: &'a dyn Scope,
    /// A cache by instance, so that each parameter or output is evaluated once.
    found: RefCell<HashMap<(usize, Source), NestedValue>>,
    depth: Cell<usize>,
    built_bytes: Cell<usize>,
}

struct InstanceScope<'a> {
    nested_scope: &'a NestedScope<'a>,
    instance: usize,
}

impl<'a> NestedScope<'a> {
    pub fn new(desired_stack: &'a DesiredStack, outer: &'a dyn Scope) -> Self {
        Self {
            desired_stack,
            outer,
            found: RefCell::default(),
            depth: Cell::new(0),
            built_bytes: Cell::new(0),
        }
    }

    /// What all the evaluations in this scope have read and built. The caller notes it in the stack's size.
    pub fn built_bytes(&self) -> usize {
        self.built_bytes.get()
    }

    pub fn evaluate(&self, instance: usize, expr: &Expr) -> Evaluated {
        self.within(instance, |scope| self.desired_stack.instances[instance].bound.evaluate(expr, scope))
    }

    pub fn within(&self, instance: usize, evaluate: impl FnOnce(&dyn Scope) -> Evaluated) -> Evaluated {
        if self.desired_stack.size.is_over() || self.built_bytes() > MAX_STACK_BYTES {
            let value = Some(Value::Unknown("${?}".into()));
            let faults = Vec::from_iter(self.desired_stack.over_limit());
            return Evaluated { value, reads: Vec::new(), faults, built_bytes: 0 };
        }
        let is_alone = self.desired_stack.instances.len() == 1;
        let mut evaluated = if is_alone {
            evaluate(self.outer)
        } else {
            evaluate(&InstanceScope { nested_scope: self, instance })
        };
        self.built_bytes.set(self.built_bytes() + evaluated.built_bytes);
        if is_alone {
            return evaluated;
        }
        let traced = std::mem::take(&mut evaluated.reads).into_iter().flat_map(|Read { source, span }| {
            self.sources(instance, source).into_iter().map(move |source| Read { source, span })
        });
        Evaluated { reads: traced.collect(), ..evaluated }
    }

    /// Traces a read inside an instance to its sources: root parameters, lookups, and resources by full
    /// address.
    fn sources(&self, instance: usize, source: Source) -> Vec<Source> {
        if let Some(found) = self.found.borrow().get(&(instance, source.clone())) {
            return found.sources.iter().cloned().collect();
        }
        match (&source, &self.desired_stack.instances[instance].nest) {
            (Source::Parameter(name), Some(link)) => link.sources.get(name).cloned().unwrap_or_default(),
            _ => vec![self.with_full_address(instance, &source)],
        }
    }

    fn with_full_address(&self, instance: usize, source: &Source) -> Source {
        let mut source = source.clone();
        if let Source::Resource(id) | Source::Attribute { resource: id, .. } = &mut source {
            *id = self.desired_stack.instances[instance].address_of(id);
        }
        source
    }

    fn cross(
        &self,
        instance: usize,
        source: &Source,
        find: impl FnOnce() -> NestedValue,
    ) -> Result<Value, Stop> {
        let key = (instance, source.clone());
        if let Some(found) = self.found.borrow().get(&key) {
            return found.value.clone();
        }
        let endless = "a value is passed between nested stacks in a circle, or more than 200 times";
        self.found.borrow_mut().insert(key.clone(), NestedValue::stop(endless.into(), None));
        if self.depth.replace(self.depth.get() + 1) < MAX_HOPS {
            let found = find();
            self.found.borrow_mut().insert(key.clone(), found);
        }
        self.depth.set(self.depth.get() - 1);
        self.found.borrow()[&key].value.clone()
    }

    /// A parameter whose value depends on a resource, or is read from SSM when the child starts.
    fn parameter(&self, instance: usize, name: &str) -> NestedValue {
        let child = &self.desired_stack.instances[instance];
        let passing = child.nest.as_ref().zip(self.desired_stack.resource(&child.address));
        let passed = passing.and_then(|(link, resource)| {
            Some(match passed_alone(resource, name) {
                Some(expr) => self.evaluate(link.parent, expr),
                None => {
                    let all = self.evaluate(link.parent, property(resource, "Parameters")?);
                    Evaluated { value: all.value.as_ref().and_then(|all| all.get(name)).cloned(), ..all }
                }
            })
        });
        let default = child.bound.parameters.get(name).filter(|it| !it.given);
        let default =
            default.map(|it| NestedValue { value: Ok(it.argument.clone()), sources: BTreeSet::new() });
        let Some(mut found) = default.or(passed.map(NestedValue::of)) else {
            return NestedValue::stop(format!("{} gives no value for `{name}`", child.address), None);
        };
        let scope = NotingScope { outer: self.outer, sources: RefCell::default() };
        let value = found.value.and_then(|given| {
            let value = child.bound.late_value(name, &as_text(given), &scope);
            value.map_err(|fault| Stop {
                message: format!("{}: {}", child.address, fault.message),
                help: fault.help,
            })
        });
        found.sources.extend(scope.sources.take());
        NestedValue { value, sources: found.sources }
    }

    /// As in CloudFormation, reading an output depends on the whole nested stack.
    fn output(&self, instance: usize, name: &str) -> NestedValue {
        let child = &self.desired_stack.instances[instance];
        let (address, outputs) = (&child.address, &child.bound.template.outputs);
        let mut found = match outputs.get(name) {
            Some(output) if child.bound.is_active(output.condition.as_deref()) => {
                NestedValue::of(self.evaluate(instance, &output.value))
            }
            Some(_) => NestedValue::stop(
                format!("{address} has no output `{name}`, because its condition is false"),
                None,
            ),
            None => NestedValue::stop(
                format!("{address} has no output `{name}`"),
                did_you_mean(name, outputs.keys()),
            ),
        };
        found.sources.insert(Source::Resource(address.clone()));
        NestedValue { value: found.value.map(as_text), ..found }
    }
}

impl Scope for InstanceScope<'_> {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        let Self { nested_scope, instance } = *self;
        let (desired_stack, own) =
            (nested_scope.desired_stack, &nested_scope.desired_stack.instances[instance]);
        match source {
            Source::Parameter(name) => {
                nested_scope.cross(instance, source, || nested_scope.parameter(instance, name))
            }
            Source::Attribute { resource, name, .. }
                if let Some(output) = name.strip_prefix("Outputs.")
                    && let Some(child) = desired_stack.positions.get(&own.address_of(resource)) =>
            {
                nested_scope.cross(instance, source, || nested_scope.output(*child, output))
            }
            Source::Lookup(Lookup::Export { name })
                if let Some((child, output)) =
                    desired_stack.exports.get(name).filter(|(child, _)| *child != instance) =>
            {
                nested_scope.cross(instance, source, || nested_scope.output(*child, output))
            }
            _ => {
                let stack = own.nest.as_ref().map(|link| &link.stack);
                ChildScope { stack, outer: nested_scope.outer }
                    .read(&nested_scope.with_full_address(instance, source))
            }
        }
    }
}

/// Notes what is read through it.
struct NotingScope<'a> {
    outer: &'a dyn Scope,
    sources: RefCell<Vec<Source>>,
}

impl Scope for NotingScope<'_> {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        self.sources.borrow_mut().push(source.clone());
        self.outer.read(source)
    }
}

impl DesiredStack {
    /// What a resource names, and what the nested stacks around it wait for.
    pub(super) fn needs_of(&self, address: &str, scope: &dyn Scope) -> BTreeSet<String> {
        let Some(((at, _), resource)) = self.locate(address).zip(self.resource(address)) else {
            return BTreeSet::new();
        };
        let (instance, nested_scope) = (&self.instances[at], NestedScope::new(self, scope));
        let reads: Vec<Read> =
            resource.properties.iter().flat_map(|it| nested_scope.evaluate(at, &it.value).reads).collect();
        self.size.note_built(address, nested_scope.built_bytes());
        (reads.iter().filter_map(resource_read).cloned())
            .chain(resource.depends_on.iter().map(|(id, _)| instance.address_of(id)))
            .chain(instance.nest.iter().flat_map(|link| link.needs.clone()))
            .collect()
    }
}

/// Gives a nested stack its own `AWS::StackName` and `AWS::StackId`.
pub struct ChildScope<'a> {
    pub stack: Option<&'a NestedStack>,
    pub outer: &'a dyn Scope,
}

impl Scope for ChildScope<'_> {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        use crate::model::eval::Pseudo::{StackId, StackName};
        let own = match (source, self.stack) {
            (Source::Pseudo(StackId), Some(stack)) => stack.0.as_deref(),
            (Source::Pseudo(StackName), Some(stack)) => stack.name(),
            _ => None,
        };
        own.map_or_else(|| self.outer.read(source), |text| Ok(Value::text(text)))
    }
}
