//! Settles the conditions, each after those that it uses, and checks the rules.

use sha2::{Digest, Sha256};

use super::evaluator::{Evaluator, Late};
use super::{Bound, Read, Scope, Source};
use crate::model::template::{Diagnostic, Expr, ExprKind, Severity, Template};
use crate::model::value::Value;

/// Conditions that use each other would otherwise double their spelling at each link.
const LONGEST_SPELLING: usize = 400;
const MOST_NAMED_IN_CYCLE: usize = 20;

pub(super) fn settle(bound: &mut Bound, late: Late, scope: &dyn Scope, faults: &mut Vec<Diagnostic>) {
    for at in dependency_order(&bound.template, faults) {
        let Some((name, condition)) = bound.template.conditions.get_index(at) else { continue };
        let mut evaluator = Evaluator::new(bound, scope);
        evaluator.late = late;
        let outcome = evaluator.value(&condition.test);
        faults.append(&mut evaluator.faults);
        let known = match outcome {
            Value::Bool(flag) => Some(flag),
            open => {
                bound.open_conditions.insert(name.clone(), abridged(&open.shown()));
                None
            }
        };
        bound.conditions.insert(name.clone(), known);
    }
}

fn abridged(spelling: &str) -> String {
    if spelling.len() <= LONGEST_SPELLING {
        return spelling.to_owned();
    }
    let opening = &spelling[..spelling.floor_char_boundary(LONGEST_SPELLING / 2)];
    format!("{opening}…#{}}}", const_hex::encode(&Sha256::digest(spelling)[..8]))
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Waiting,
    /// On the path being followed, at this position.
    Open(usize),
    Done,
}

/// A depth-first search with its own stack, since a chain of conditions may be of any length.
fn dependency_order(template: &Template, faults: &mut Vec<Diagnostic>) -> Vec<usize> {
    let conditions = &template.conditions;
    let used_by = |at: usize| {
        let mut used = Vec::new();
        each_condition_used(&conditions[at].test, &mut |name| used.extend(conditions.get_index_of(name)));
        used
    };
    let mut visits = vec![Visit::Waiting; conditions.len()];
    let mut order = Vec::with_capacity(conditions.len());
    let mut path: Vec<(usize, Vec<usize>)> = Vec::new();
    let mut roots = 0..conditions.len();
    loop {
        let next = match path.last_mut() {
            Some((_, used)) => used.pop(),
            None => roots.next(),
        };
        match next.map(|at| (at, visits[at])) {
            Some((at, Visit::Waiting)) => {
                visits[at] = Visit::Open(path.len());
                path.push((at, used_by(at)));
            }
            Some((at, Visit::Open(position))) => {
                let members =
                    path[position..].iter().take(MOST_NAMED_IN_CYCLE).map(|(at, _)| *at).chain([at]);
                let names: Vec<_> =
                    members.filter_map(|at| Some(conditions.get_index(at)?.0.as_str())).collect();
                let message = format!("conditions form a cycle: {}", names.join(" -> "));
                faults.push(Diagnostic::error(conditions[at].span, message));
            }
            Some((_, Visit::Done)) => {}
            None => {
                let Some((at, _)) = path.pop() else { return order };
                visits[at] = Visit::Done;
                order.push(at);
            }
        }
    }
}

pub(super) fn each_condition_used(expr: &Expr, visit: &mut dyn FnMut(&str)) {
    match &expr.kind {
        ExprKind::Condition(name) => visit(name),
        ExprKind::If(branches) => visit(&branches.condition),
        _ => {}
    }
    expr.each_child(&mut |child| each_condition_used(child, visit));
}

/// An assertion that is not known yet is skipped. With `lenient`, one that a Default breaks is a warning, as a
/// deployment may give another value.
pub(super) fn check_rules(bound: &Bound, lenient: bool, scope: &dyn Scope, faults: &mut Vec<Diagnostic>) {
    let is_default = |read: &Read| matches!(&read.source, Source::Parameter(name) if bound.parameters.get(name).is_some_and(|it| !it.given));
    // Also says whether it read a Default.
    let test = |expr: &Expr, faults: &mut Vec<Diagnostic>| {
        let mut evaluator = Evaluator::new(bound, scope);
        let outcome = evaluator.value(expr);
        let evaluated = evaluator.finish(None);
        faults.extend(evaluated.faults);
        (outcome, evaluated.reads.iter().any(is_default))
    };
    for (name, rule) in &bound.template.rules {
        let applies = rule.condition.as_ref().map_or((Value::Bool(true), false), |it| test(it, faults));
        let (Value::Bool(true), applies_by_default) = applies else { continue };
        for assertion in &rule.assertions {
            if let (Value::Bool(false), by_default) = test(&assertion.test, faults) {
                let is_excused = lenient && (by_default || applies_by_default);
                let severity = if is_excused { Severity::Warning } else { Severity::Error };
                faults.push(Diagnostic {
                    severity,
                    ..Diagnostic::error(assertion.test.span, assertion.breach(name))
                });
            }
        }
    }
}
