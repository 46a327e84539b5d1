//! Evaluates across the boundaries of nested stacks: parameters go in, outputs come out, and what was
//! read is reported by its full address.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};

use super::Blueprint;
use super::nesting::{Own, passed_alone, property};
use crate::model::eval::{Evaluated, Read, Scope, Source, Stop};
use crate::model::lookup::Lookup;
use crate::model::template::{Diagnostic, Expr, did_you_mean};
use crate::model::value::Value;

/// Each crossing is a recursion, and only a resource ends it.
const MOST_CROSSINGS: usize = 200;

/// CloudFormation's outputs and parameters are strings.
pub fn as_text(value: Value) -> Value {
    match value {
        Value::Bool(_) | Value::Number(_) => Value::Text(value.to_string()),
        other => other,
    }
}

#[derive(Clone)]
struct Found {
    value: Result<Value, Stop>,
    sources: BTreeSet<Source>,
}

impl Found {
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

pub struct Crossing<'a> {
    blueprint: &'a Blueprint,
    outer: &'a dyn Scope,
    /// By frame. What several values read is evaluated once.
    found: RefCell<HashMap<(usize, Source), Found>>,
    depth: Cell<usize>,
}

struct Within<'a> {
    crossing: &'a Crossing<'a>,
    frame: usize,
}

impl<'a> Crossing<'a> {
    pub fn new(blueprint: &'a Blueprint, outer: &'a dyn Scope) -> Self {
        Self { blueprint, outer, found: RefCell::default(), depth: Cell::new(0) }
    }

    pub fn evaluate(&self, frame: usize, expr: &Expr) -> Evaluated {
        self.within(frame, |scope| self.blueprint.frames[frame].bound.evaluate(expr, scope))
    }

    pub fn within(&self, frame: usize, evaluate: impl FnOnce(&dyn Scope) -> Evaluated) -> Evaluated {
        if self.blueprint.frames.len() == 1 {
            return evaluate(self.outer);
        }
        let mut evaluated = evaluate(&Within { crossing: self, frame });
        let traced = std::mem::take(&mut evaluated.reads).into_iter().flat_map(|Read { source, span }| {
            self.sources(frame, source).into_iter().map(move |source| Read { source, span })
        });
        Evaluated { reads: traced.collect(), ..evaluated }
    }

    /// What reading something in a frame comes down to.
    fn sources(&self, frame: usize, source: Source) -> Vec<Source> {
        if let Some(found) = self.found.borrow().get(&(frame, source.clone())) {
            return found.sources.iter().cloned().collect();
        }
        match (&source, &self.blueprint.frames[frame].nest) {
            (Source::Parameter(name), Some(nest)) => nest.sources.get(name).cloned().unwrap_or_default(),
            _ => vec![self.in_full(frame, &source)],
        }
    }

    fn in_full(&self, frame: usize, source: &Source) -> Source {
        let mut source = source.clone();
        if let Source::Resource(id) | Source::Attribute { resource: id, .. } = &mut source {
            *id = self.blueprint.frames[frame].address_of(id);
        }
        source
    }

    fn cross(&self, frame: usize, source: &Source, find: impl FnOnce() -> Found) -> Result<Value, Stop> {
        let key = (frame, source.clone());
        if let Some(found) = self.found.borrow().get(&key) {
            return found.value.clone();
        }
        let endless = "a value is passed between nested stacks in a circle, or more than 200 times";
        self.found.borrow_mut().insert(key.clone(), Found::stop(endless.into(), None));
        if self.depth.replace(self.depth.get() + 1) < MOST_CROSSINGS {
            let found = find();
            self.found.borrow_mut().insert(key.clone(), found);
        }
        self.depth.set(self.depth.get() - 1);
        self.found.borrow()[&key].value.clone()
    }

    /// A parameter whose value depends on a resource.
    fn parameter(&self, frame: usize, name: &str) -> Found {
        let child = &self.blueprint.frames[frame];
        let passing = child.nest.as_ref().zip(self.blueprint.resource(&child.address));
        let passed = passing.and_then(|(nest, resource)| {
            Some(match passed_alone(resource, name) {
                Some(expr) => self.evaluate(nest.parent, expr),
                None => {
                    let all = self.evaluate(nest.parent, property(resource, "Parameters")?);
                    Evaluated { value: all.value.as_ref().and_then(|all| all.get(name)).cloned(), ..all }
                }
            })
        });
        let Some(found) = passed.map(Found::of) else {
            return Found::stop(format!("{} gives no value for `{name}`", child.address), None);
        };
        let value = found.value.and_then(|given| {
            let value = child.bound.late_value(name, &as_text(given), self.outer);
            value.map_err(|fault| Stop {
                message: format!("{}: {}", child.address, fault.message),
                help: fault.help,
            })
        });
        Found { value, ..found }
    }

    /// As in CloudFormation, an output is there only once all of its stack is.
    fn output(&self, frame: usize, name: &str) -> Found {
        let child = &self.blueprint.frames[frame];
        let (address, outputs) = (&child.address, &child.bound.template.outputs);
        let mut found = match outputs.get(name) {
            Some(output) if child.bound.is_active(output.condition.as_deref()) => {
                Found::of(self.evaluate(frame, &output.value))
            }
            Some(_) => {
                Found::stop(format!("{address} has no output `{name}`, because its condition is false"), None)
            }
            None => {
                Found::stop(format!("{address} has no output `{name}`"), did_you_mean(name, outputs.keys()))
            }
        };
        found.sources.insert(Source::Resource(address.clone()));
        Found { value: found.value.map(as_text), ..found }
    }
}

impl Scope for Within<'_> {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        let Self { crossing, frame } = *self;
        let (blueprint, own) = (crossing.blueprint, &crossing.blueprint.frames[frame]);
        match source {
            Source::Parameter(name) => crossing.cross(frame, source, || crossing.parameter(frame, name)),
            Source::Attribute { resource, name, .. }
                if let Some(output) = name.strip_prefix("Outputs.")
                    && let Some(child) = blueprint.positions.get(&own.address_of(resource)) =>
            {
                crossing.cross(frame, source, || crossing.output(*child, output))
            }
            Source::Lookup(Lookup::Export { name })
                if let Some((child, output)) =
                    blueprint.exports.get(name).filter(|(child, _)| *child != frame) =>
            {
                crossing.cross(frame, source, || crossing.output(*child, output))
            }
            _ => {
                let stack = own.nest.as_ref().map(|nest| &nest.stack);
                Own { stack, outer: crossing.outer }.read(&crossing.in_full(frame, source))
            }
        }
    }
}
