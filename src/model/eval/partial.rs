//! Evaluates for a transform: as far as parameters, mappings and conditions go, and never to a secret.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::conditions::each_condition_used;
use super::evaluator::{Evaluator, Late};
use super::{Bound, BoundParameter, Pseudo, Scope, Source, Stop};
use crate::model::template::{Diagnostic, Document, Expr, ItemType, Node, Reader, TransformBasis};
use crate::model::value::Value;

/// The values that a template's transforms are run with.
#[derive(Clone, Default)]
pub struct TransformInput {
    /// Of the template, only the parameters are bound.
    bound: Bound,
    pseudo: BTreeMap<Pseudo, Value>,
    is_offline: bool,
}

/// Why a transform is not given a parameter's value.
#[derive(Clone, Copy, PartialEq)]
pub enum Withheld {
    /// The result of a transform is stored.
    Secret,
    /// It is settled during the deployment, and there is a value that it is expected to have.
    Late,
    Unknown,
}

impl TransformInput {
    pub fn new(bound: &Bound, scope: &dyn Scope, is_offline: bool) -> Self {
        let pseudo =
            Pseudo::ALL.into_iter().filter_map(|it| Some((it, scope.read(&Source::Pseudo(it)).ok()?)));
        let mut own = Bound::default();
        own.template.parameters.clone_from(&bound.template.parameters);
        (own.parameters, own.late) = (bound.parameters.clone(), bound.late.clone());
        Self { bound: own, pseudo: pseudo.collect(), is_offline }
    }

    /// What a Ref to a parameter or a pseudo parameter gives, or is expected to.
    pub fn value(&self, name: &str) -> Option<&Value> {
        self.bound.parameters.get(name).map(|it| &it.value).or_else(|| self.pseudo.get(&Pseudo::named(name)?))
    }

    pub fn withheld(&self, name: &str) -> Option<Withheld> {
        match &self.bound.parameters.get(name)?.value {
            value if value.has_secret() => Some(Withheld::Secret),
            value if value.has_unknown() => Some(Withheld::Unknown),
            _ => self.bound.late.contains(name).then_some(Withheld::Late),
        }
    }

    /// With these late parameters taken to be what is expected.
    pub fn assuming(&self, names: &BTreeSet<String>) -> Self {
        let mut assumed = self.clone();
        assumed.bound.late.retain(|name| !names.contains(name));
        assumed
    }

    /// With a sample for each unknown value, to tell whether a transform fails only for want of one.
    pub fn with_samples(&self, scope: &dyn Scope) -> Self {
        let mut bound = self.bound.clone();
        bound.late.clear();
        for (name, parameter) in &mut bound.parameters {
            let Some(declared) = self.bound.template.parameters.get(name) else { continue };
            if self.withheld(name) == Some(Withheld::Unknown) {
                let kind = declared.parameter_type;
                let allowed = declared.constraints.allowed_values.iter().flatten().find(|_| !kind.from_ssm);
                let any = if kind.item == ItemType::Number { "1" } else { "sample" };
                let sample = Value::text(allowed.map_or(any, String::as_str));
                parameter.value = if kind.is_list { Value::List(vec![sample]) } else { sample };
            }
        }
        Self::new(&bound, scope, self.is_offline)
    }
}

impl Scope for TransformInput {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        let known = if let Source::Pseudo(pseudo) = source { self.pseudo.get(pseudo) } else { None };
        Ok(known.cloned().unwrap_or_else(super::evaluator::invalid))
    }
}

/// It reports no fault: what it cannot evaluate stays in the template, whose reader then finds the fault.
pub struct PartialEvaluator<'a> {
    reader: Reader<'a>,
    known: KnownValues<'a>,
}

struct KnownValues<'a> {
    bound: Bound,
    input: &'a TransformInput,
    basis: RefCell<TransformBasis>,
}

impl<'a> PartialEvaluator<'a> {
    pub fn new(document: &'a Document, input: &'a TransformInput) -> Self {
        let mut reader = Reader::new(document, input.is_offline);
        let sections = reader.sections(&document.root);
        let mut bound = input.bound.clone();
        // A snippet may have added some.
        bound.template.parameters = reader.parameters(sections.parameters);
        for name in bound.template.parameters.keys() {
            let value = Value::Unknown(format!("${{{name}}}"));
            let unknown = BoundParameter { argument: value.clone(), value, given: false };
            bound.parameters.entry(name.clone()).or_insert(unknown);
        }
        bound.read_conditions(&mut reader, &sections, input.is_offline, input);
        Self { reader, known: KnownValues { bound, input, basis: RefCell::default() } }
    }

    /// What the answers so far rest on.
    pub fn into_basis(self) -> TransformBasis {
        self.known.basis.into_inner()
    }

    pub fn condition(&self, name: &str) -> Option<bool> {
        self.known.condition(name)
    }

    /// A parameter's or a pseudo parameter's value, unless it is withheld.
    pub fn parameter(&self, name: &str) -> Option<Value> {
        let input = self.known.input;
        let value = input.value(name).filter(|it| !it.has_unknown() && input.withheld(name).is_none())?;
        self.known.basis.borrow_mut().parameters.insert(name.to_owned(), value.clone());
        Some(value.clone())
    }

    /// None if it must stay an expression. The inner None is `AWS::NoValue`.
    pub fn value(&mut self, node: &Node) -> Option<Option<Value>> {
        self.evaluate(node, Late::Unknown)
    }

    /// For what cannot stay an expression: a late parameter is taken to be what is expected.
    pub fn expected_value(&mut self, node: &Node) -> Option<Value> {
        self.evaluate(node, Late::Expected)?
    }

    fn evaluate(&mut self, node: &Node, late: Late) -> Option<Option<Value>> {
        let Self { reader, known } = self;
        let expr = reader.sound_expr(node, &|expr, _| known.constant(expr))?;
        known.evaluate(&expr, late)
    }

    /// The section as it is, if a loop in it cannot be expanded.
    pub fn without_loops(&mut self, section: &Node) -> Node {
        let Self { reader, known } = self;
        reader.without_loops(section, &|expr, _| known.constant(expr)).unwrap_or_else(|| section.clone())
    }
}

impl KnownValues<'_> {
    fn condition(&self, name: &str) -> Option<bool> {
        let holds = self.bound.condition(name)?;
        self.basis.borrow_mut().conditions.insert(name.to_owned(), holds);
        Some(holds)
    }

    fn constant(&self, expr: &Expr) -> Value {
        self.evaluate(expr, Late::Expected).flatten().unwrap_or_else(super::evaluator::invalid)
    }

    fn evaluate(&self, expr: &Expr, late: Late) -> Option<Option<Value>> {
        let mut evaluator = Evaluator::new(&self.bound, self.input);
        evaluator.late = late;
        let value = evaluator.optional(expr);
        let evaluated = evaluator.finish(value);
        let names = evaluated.reads.iter().filter_map(|read| match &read.source {
            Source::Parameter(name) => Some(name.as_str()),
            Source::Pseudo(pseudo) => Some(pseudo.name()),
            _ => None,
        });
        let read: Vec<_> = names.filter_map(|name| Some((name, self.input.value(name)?))).collect();
        if evaluated.faults.iter().any(Diagnostic::is_error)
            || evaluated.value.as_ref().is_some_and(Value::has_unknown)
            || read.iter().any(|(_, value)| value.has_secret() || value.has_unknown())
        {
            return None;
        }
        each_condition_used(expr, &mut |name| _ = self.condition(name));
        let read = read.into_iter().map(|(name, value)| (name.to_owned(), value.clone()));
        self.basis.borrow_mut().parameters.extend(read);
        Some(evaluated.value)
    }
}
