//! The functions of conditions and rules.
//!
//! A truth value is never concealed: a template that asks whether a password is empty must not
//! turn all that depends on the answer into a secret.

use std::collections::HashSet;

use super::Source;
use super::evaluator::{Evaluator, invalid, pending};
use crate::model::lookup::Lookup;
use crate::model::template::{Expr, ExprKind, ItemType, Span};
use crate::model::value::Value;

impl Evaluator<'_> {
    pub fn logic(&mut self, expr: &Expr) -> Value {
        match &expr.kind {
            ExprKind::Condition(name) => self.condition(name),
            ExprKind::Equals(sides) => self.equals(sides),
            ExprKind::And(tests) => self.connective("And", tests, false),
            ExprKind::Or(tests) => self.connective("Or", tests, true),
            ExprKind::Not(test) => match self.truth(test) {
                Value::Bool(flag) => Value::Bool(!flag),
                open => pending("Not", &[&open]),
            },
            ExprKind::Contains(arguments) => {
                self.membership("Contains", arguments, |list, other| other.is_subset(list))
            }
            ExprKind::EachMemberEquals(arguments) => {
                self.membership("EachMemberEquals", arguments, |list, other| list.is_subset(other))
            }
            ExprKind::EachMemberIn(arguments) => {
                self.membership("EachMemberIn", arguments, |list, other| list.is_subset(other))
            }
            ExprKind::RefAll(kind) => self.all_of(kind, None, expr.span),
            ExprKind::ValueOfAll(arguments) => self.all_of(&arguments[0], Some(&arguments[1]), expr.span),
            ExprKind::ValueOf(arguments) => self.value_of(arguments, expr.span),
            _ => invalid(),
        }
    }

    fn truth(&mut self, test: &Expr) -> Value {
        let value = self.scalar(test, "a condition");
        match value.scalar() {
            Some("true") => Value::Bool(true),
            Some("false") => Value::Bool(false),
            Some(_) => self.fault(test.span, "a condition must be true or false"),
            None => value,
        }
    }

    /// One operand that is `decisive` settles the result, whatever the unknown ones turn out to be.
    fn connective(&mut self, name: &str, tests: &[Expr], decisive: bool) -> Value {
        let operands: Vec<_> = tests.iter().map(|test| self.truth(test)).collect();
        if operands.contains(&Value::Bool(decisive)) {
            Value::Bool(decisive)
        } else if operands.iter().any(Value::has_unknown) {
            pending(name, &operands.iter().collect::<Vec<_>>())
        } else {
            Value::Bool(!decisive)
        }
    }

    fn equals(&mut self, sides: &[Expr; 2]) -> Value {
        let [left, right] = sides.each_ref().map(|side| {
            let value = self.optional(side).unwrap_or_else(|| Value::text(""));
            self.opened(value, side.span)
        });
        if (left.has_unknown() || right.has_unknown()) && self.late != super::evaluator::Late::Expected {
            return pending("Equals", &[&left, &right]);
        }
        let as_strings = |value: Value| {
            value.map_leaves(&mut |leaf| super::evaluator::spelling(&leaf).map_or(Value::Null, Value::text))
        };
        Value::Bool(as_strings(left) == as_strings(right))
    }

    fn membership(
        &mut self,
        name: &str,
        arguments: &[Expr; 2],
        holds: fn(&HashSet<&str>, &HashSet<&str>) -> bool,
    ) -> Value {
        fn members(value: &Value) -> HashSet<&str> {
            value.as_list().unwrap_or(std::slice::from_ref(value)).iter().filter_map(Value::scalar).collect()
        }
        let [list, other] = arguments.each_ref().map(|argument| {
            let value = self.value(argument);
            self.opened(value, argument.span)
        });
        if list.has_unknown() || other.has_unknown() {
            return pending(name, &[&list, &other]);
        }
        Value::Bool(holds(&members(&list), &members(&other)))
    }

    fn all_of(&mut self, kind: &Expr, attribute: Option<&Expr>, span: Span) -> Value {
        let kind = self.lookup_name(kind, "a parameter type");
        let attribute = attribute.map(|attribute| self.lookup_name(attribute, "an attribute's name"));
        if kind.has_unknown() || attribute.as_ref().is_some_and(Value::has_unknown) {
            return pending("ValueOfAll", &[&kind, &attribute.unwrap_or_default()]);
        }
        let attribute = attribute.map(|attribute| attribute.to_string());
        self.read(Source::Lookup(Lookup::AllOf { parameter_type: kind.to_string(), attribute }), span)
    }

    fn value_of(&mut self, [name, attribute]: &[Expr; 2], span: Span) -> Value {
        let declared = name.literal().and_then(|name| self.bound.template.parameters.get_key_value(name));
        let Some((name, ItemType::Aws(kind))) = declared.map(|(name, it)| (name, it.parameter_type.item))
        else {
            return self
                .fault(name.span, "Fn::ValueOf takes the name of a parameter with an AWS-specific type");
        };
        let Some(attribute) = attribute.literal() else {
            return self.fault(attribute.span, "the attribute of Fn::ValueOf must be written out");
        };
        let ids = self.reference(name, span);
        if ids.has_secret() {
            return self.fault(span, "Fn::ValueOf cannot look up a sensitive value");
        }
        ids.map_leaves(&mut |id| {
            let Some(text) = id.scalar() else { return pending("ValueOf", &[&id, &Value::text(attribute)]) };
            let lookup =
                Lookup::ValueOf { parameter_type: kind.into(), id: text.into(), attribute: attribute.into() };
            self.read(Source::Lookup(lookup), span)
        })
    }
}
