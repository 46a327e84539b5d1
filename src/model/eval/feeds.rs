//! Traces which literals, parameters and attributes can flow into a part of an expression, without evaluating it.

use super::dynamic::{CLOSING, OPENING};
use super::evaluator::{Evaluator, invalid};
use super::{Bound, Scope, Source, Stop};
use crate::model::template::{Expr, ExprKind, Span, Sub, SubPart};
use crate::model::value::Value;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Feeds {
    /// Scalars, Sub strings and mapping values. Not names, indices, delimiters or dynamic references.
    pub literals: Vec<Span>,
    /// Each with whether it is the whole value, reached through Ref and If only.
    pub parameters: Vec<(String, bool)>,
    /// A logical id and an attribute's name, likewise.
    pub attributes: Vec<((String, String), bool)>,
}

impl Bound {
    /// Follows both branches of an If. A `*` in the path stands for any element or key.
    pub fn feeds(&self, expr: &Expr, path: &[String]) -> Feeds {
        let mut tracer = Tracer { bound: self, feeds: Feeds::default(), in_reference: false };
        tracer.trace(expr, path, true);
        let mut feeds = tracer.feeds;
        feeds.literals.sort_unstable();
        feeds.literals.dedup();
        feeds.parameters.sort_unstable();
        feeds.parameters.dedup();
        feeds
    }
}

/// For an attribute's name, which only parameters and mappings may compute.
struct NoScope;

impl Scope for NoScope {
    fn read(&self, _: &Source) -> Result<Value, Stop> {
        Ok(invalid())
    }
}

struct Tracer<'a> {
    bound: &'a Bound,
    feeds: Feeds,
    /// Whether the text so far has opened a dynamic reference, which then takes in all that follows.
    in_reference: bool,
}

impl Tracer<'_> {
    fn trace(&mut self, expr: &Expr, path: &[String], whole: bool) {
        let step = path.first().map(String::as_str).filter(|step| *step != "*");
        let rest = path.get(1..).unwrap_or_default();
        if whole {
            self.in_reference = false;
        }
        match &expr.kind {
            ExprKind::Text(text) | ExprKind::Number(text) => self.text(text, expr.span),
            ExprKind::Map(entries) => {
                let chosen = entries.iter().filter(|entry| step.is_none_or(|step| entry.key == step));
                chosen.for_each(|entry| self.trace(&entry.value, rest, whole));
            }
            ExprKind::List(items) => {
                // An element that drops out moves the later ones up.
                let first = step.map_or(Some(0), |step| step.parse().ok()).unwrap_or(items.len());
                let may_drop = |item: &&Expr| matches!(item.kind, ExprKind::If(_) | ExprKind::NoValue);
                let count = step.map_or(items.len(), |_| 1 + items.iter().filter(may_drop).count());
                items.iter().skip(first).take(count).for_each(|item| self.trace(item, rest, whole));
            }
            ExprKind::If(branches) => {
                let before = self.in_reference;
                self.trace(&branches.then, path, whole);
                let after_then = std::mem::replace(&mut self.in_reference, before);
                self.trace(&branches.otherwise, path, whole);
                self.in_reference &= after_then;
            }
            ExprKind::Ref(name) if !self.in_reference && self.bound.parameters.contains_key(&**name) => {
                self.feeds.parameters.push((name.to_string(), whole));
            }
            ExprKind::GetAtt { resource, attribute } if !self.in_reference => {
                if let Value::Text(name) = Evaluator::new(self.bound, &NoScope).value(attribute) {
                    self.feeds.attributes.push(((resource.to_string(), name), whole));
                }
            }
            ExprKind::Sub(sub) => self.sub(sub),
            ExprKind::Join(arguments) | ExprKind::Split(arguments) => self.trace(&arguments[1], &[], false),
            ExprKind::Select(arguments) => {
                let index = arguments[0].literal().unwrap_or("*").to_owned();
                self.trace(&arguments[1], &[&[index], path].concat(), false);
            }
            ExprKind::Base64(inner) | ExprKind::ToJsonString(inner) => self.trace(inner, &[], false),
            ExprKind::Cidr(arguments) => self.trace(&arguments[0], &[], false),
            ExprKind::FindInMap { keys, default } => {
                let [name, keys @ ..] = &**keys;
                let keys = keys.each_ref().map(|key| key.literal().unwrap_or("*").to_owned());
                let mappings = self.bound.template.mappings.iter();
                for (_, mapping) in mappings.filter(|(it, _)| name.literal().is_none_or(|name| name == *it)) {
                    self.trace(mapping, &keys, false);
                }
                default.iter().for_each(|default| self.trace(default, path, false));
            }
            _ => {}
        }
    }

    fn sub(&mut self, sub: &Sub) {
        // Tracing each variable once keeps nested Subs from multiplying.
        let mut traced = vec![false; sub.variables.len()];
        for part in &sub.parts {
            match part {
                SubPart::Text(text) => self.text(text, sub.text_span),
                SubPart::Reference(reference) => self.trace(reference, &[], false),
                SubPart::Variable(at) if self.in_reference || traced[*at] => {}
                SubPart::Variable(at) => {
                    traced[*at] = true;
                    self.trace(&sub.variables[*at].value, &[], false);
                }
            }
        }
    }

    fn text(&mut self, mut text: &str, span: Span) {
        let mut has_data = false;
        loop {
            let split = text.split_once(if self.in_reference { CLOSING } else { OPENING });
            has_data |= !self.in_reference && !split.map_or(text, |(before, _)| before).is_empty();
            let Some((_, after)) = split else { break };
            self.in_reference = !self.in_reference;
            text = after;
        }
        self.feeds.literals.extend(has_data.then_some(span));
    }
}
