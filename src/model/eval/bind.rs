//! Binds a template to its arguments: reads each section in turn and settles the conditions.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use indexmap::IndexMap;

use super::evaluator::{Evaluated, Evaluator, Late, size_in_memory};
use super::{Arguments, BoundParameter, Scope, Source, conditions, names, parameters};
use crate::model::template::{Diagnostic, Document, Expr, Node, Reader, Sections, Template};
use crate::model::value::{Map, Value};

#[derive(Clone, Debug, Default)]
pub struct Bound {
    pub template: Template,
    pub parameters: IndexMap<String, BoundParameter>,
    /// `None` where a condition is not known.
    pub conditions: BTreeMap<String, Option<bool>>,
    /// The parameters that depend on a resource.
    pub late: BTreeSet<String>,
    /// Those of them that decided a loop or a transform, with the values that they were taken to have.
    pub assumed: Map,
    /// How each unknown condition is spelt.
    pub(super) open_conditions: HashMap<String, String>,
    /// The mappings as values, for lookups by key.
    pub(super) tables: Map,
    expanded_bytes: Arc<AtomicUsize>,
}

/// Reports every fault, and returns as much of the template as could be read.
pub fn bind(document: &Document, arguments: &Arguments, scope: &dyn Scope) -> (Bound, Vec<Diagnostic>) {
    let mut reader = Reader::new(document, arguments.lenient);
    let sections = reader.sections(&document.root);
    let mut bound = with_parameters(&mut reader, sections.parameters, arguments, scope);
    bound.template.description.clone_from(&sections.description);
    bound.read_conditions(&mut reader, &sections, arguments.lenient, scope);

    let assumed = RefCell::new(std::mem::take(&mut bound.assumed));
    let constants = bound.constants(scope, &assumed);
    let rules = reader.rules(sections.rules, &constants);
    let (resources, unreadable) = reader.resources(sections.resources, &constants);
    let outputs = reader.outputs(sections.outputs, &constants);
    drop(constants);
    bound.assumed = assumed.into_inner();
    let incomplete = reader.incomplete;
    bound.template = Template { rules, resources, unreadable, outputs, incomplete, ..bound.template };

    let parameter_bytes: usize = bound.parameters.values().map(|it| size_in_memory(&it.value)).sum();
    bound.grow(reader.expanded_bytes(&document.root) + parameter_bytes);

    let mut faults = reader.faults;
    names::check_template(&bound, &mut faults);
    conditions::check_rules(&bound, arguments.lenient, scope, &mut faults);
    (bound, faults)
}

/// Binds the parameters alone, of a template that its transforms have yet to complete.
pub fn bind_parameters(
    document: &Document,
    arguments: &Arguments,
    scope: &dyn Scope,
) -> (Bound, Vec<Diagnostic>) {
    let mut reader = Reader::new(document, arguments.lenient);
    let bound = with_parameters(&mut reader, document.root.get("Parameters"), arguments, scope);
    (bound, reader.faults)
}

fn with_parameters(
    reader: &mut Reader<'_>,
    section: Option<&Node>,
    arguments: &Arguments,
    scope: &dyn Scope,
) -> Bound {
    let mut bound = Bound { late: arguments.late.clone(), ..Bound::default() };
    bound.template.parameters = reader.parameters(section);
    bound.parameters = parameters::bind_all(&bound.template.parameters, arguments, scope, &mut reader.faults);
    bound
}

impl Bound {
    /// Reads the mappings, and then reads and settles the conditions.
    pub(super) fn read_conditions(
        &mut self,
        reader: &mut Reader<'_>,
        sections: &Sections<'_>,
        lenient: bool,
        scope: &dyn Scope,
    ) {
        self.template.mappings = reader.mappings(sections.mappings);
        let table =
            |(name, mapping): (&String, _)| (name.clone(), Evaluator::new(self, scope).value(mapping));
        self.tables = self.template.mappings.iter().map(table).collect();

        let assumed = RefCell::default();
        let read = reader.conditions(sections.conditions, &self.constants(scope, &assumed));
        (self.template.conditions, self.assumed) = (read, assumed.into_inner());
        self.template.incomplete = reader.incomplete;
        let late = if lenient || self.late.is_empty() { Late::Unknown } else { Late::Expected };
        conditions::settle(self, late, scope, &mut reader.faults);
    }

    pub fn evaluate(&self, expr: &Expr, scope: &dyn Scope) -> Evaluated {
        let mut evaluator = Evaluator::new(self, scope);
        evaluator.late = Late::Asked;
        let value = evaluator.resolved(expr);
        evaluator.finish(value)
    }

    /// A reference to `owner` itself, or to an unknown `AWS::…` name, is stable text and no read.
    /// Dynamic references stay as they are written.
    pub fn evaluate_metadata(&self, owner: &str, expr: &Expr, scope: &dyn Scope) -> Evaluated {
        let mut evaluator = Evaluator::new(self, scope);
        (evaluator.metadata_owner, evaluator.late) = (Some(owner), Late::Asked);
        let value = evaluator.optional(expr);
        evaluator.finish(value)
    }

    /// About how much memory the template takes, with its aliases, loops, parameters and conditions expanded.
    pub fn expanded_bytes(&self) -> usize {
        self.expanded_bytes.load(Ordering::Relaxed)
    }

    /// Returns the new size.
    pub(super) fn grow(&self, bytes: usize) -> usize {
        self.expanded_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes
    }

    /// An unknown condition counts as active.
    pub fn is_active(&self, condition: Option<&str>) -> bool {
        condition.and_then(|name| self.condition(name)).unwrap_or(true)
    }

    pub(super) fn condition(&self, name: &str) -> Option<bool> {
        self.conditions.get(name).copied().flatten()
    }

    /// The evaluator for what decides the template's structure, such as a loop's collection.
    fn constants<'a>(
        &'a self,
        scope: &'a dyn Scope,
        assumed: &'a RefCell<Map>,
    ) -> impl Fn(&Expr, &mut Vec<Diagnostic>) -> Value + 'a {
        move |expr, faults| {
            names::check_constant(self, expr, faults);
            let mut evaluator = Evaluator::new(self, scope);
            evaluator.late = Late::Expected;
            let value = evaluator.value(expr);
            let evaluated = evaluator.finish(None);
            faults.extend(evaluated.faults);
            for read in evaluated.reads {
                if let Source::Parameter(name) = read.source
                    && let Some(late) = self.parameters.get(&name).filter(|_| self.late.contains(&name))
                    && !late.value.has_unknown()
                {
                    assumed.borrow_mut().insert(name, late.value.clone().exposed());
                }
            }
            value
        }
    }
}
