//! Checks that every name in a template is defined, in untaken branches too.

use super::{Bound, Pseudo};
use crate::model::template::{Diagnostic, Expr, ExprKind, Resource, Severity, Span, did_you_mean};

/// Each suggestion scans every name, so only the first faults get one.
const MOST_SUGGESTIONS: usize = 50;

#[derive(Clone, Copy, PartialEq)]
enum NameContext {
    /// Evaluated before any resource exists.
    Early,
    Body,
    Metadata,
}

struct Checker<'a> {
    bound: &'a Bound,
    faults: &'a mut Vec<Diagnostic>,
    suggestions_left: usize,
}

pub(super) fn check_constant(bound: &Bound, expr: &Expr, faults: &mut Vec<Diagnostic>) {
    let suggestions_left = MOST_SUGGESTIONS.saturating_sub(faults.len());
    Checker { bound, faults, suggestions_left }.expr(expr, NameContext::Early, true);
}

pub(super) fn check_template(bound: &Bound, faults: &mut Vec<Diagnostic>) {
    let template = &bound.template;
    let mut checker = Checker { bound, faults, suggestions_left: MOST_SUGGESTIONS };
    for condition in template.conditions.values() {
        checker.expr(&condition.test, NameContext::Early, true);
    }
    for rule in template.rules.values() {
        let tests = rule.condition.iter().chain(rule.assertions.iter().map(|assertion| &assertion.test));
        tests.for_each(|test| checker.expr(test, NameContext::Early, true));
    }
    for (name, resource) in &template.resources {
        checker.resource(name, resource);
    }
    for output in template.outputs.values() {
        let live = checker.guard(output.condition.as_deref(), output.condition_span);
        output
            .export_name
            .iter()
            .chain([&output.value])
            .for_each(|expr| checker.expr(expr, NameContext::Body, live));
    }
}

impl Checker<'_> {
    fn resource(&mut self, name: &str, resource: &Resource) {
        if self.bound.parameters.contains_key(name) {
            let message = format!("`{name}` is the name of both a parameter and a resource");
            self.faults.push(Diagnostic::error(resource.span, message));
        }
        let live = self.guard(resource.condition.as_deref(), resource.condition_span);
        resource.depends_on.iter().for_each(|(other, span)| self.resource_name("DependsOn", other, *span));
        let policies = [
            &resource.deletion_policy,
            &resource.update_replace_policy,
            &resource.creation_policy,
            &resource.update_policy,
        ];
        for expr in resource.properties.iter().map(|entry| &entry.value).chain(policies.into_iter().flatten())
        {
            self.expr(expr, NameContext::Body, live);
        }
        resource.metadata.iter().for_each(|expr| self.expr(expr, NameContext::Metadata, live));
    }

    /// Checks a condition's name, and says whether what it guards is evaluated.
    fn guard(&mut self, condition: Option<&str>, span: Span) -> bool {
        let template = &self.bound.template;
        if let Some(name) =
            condition.filter(|name| !template.conditions.contains_key(*name) && !template.incomplete)
        {
            self.undefined(
                Diagnostic::error(span, format!("there is no condition `{name}`")),
                name,
                template.conditions.keys(),
            );
        }
        self.bound.is_active(condition)
    }

    fn expr(&mut self, expr: &Expr, section: NameContext, live: bool) {
        let template = &self.bound.template;
        // CloudFormation drops what is not evaluated before it resolves Refs and mappings.
        let severity = if live { Severity::Error } else { Severity::Warning };
        match &expr.kind {
            ExprKind::Ref(name) => self.reference(name, expr.span, section, severity),
            ExprKind::GetAtt { resource, .. } if section == NameContext::Early => {
                let message =
                    format!("an attribute of `{resource}` cannot be used here, before any resource exists");
                self.faults.push(Diagnostic::error(expr.span, message));
            }
            ExprKind::GetAtt { resource, .. }
                if section == NameContext::Metadata && resource.starts_with("AWS::") => {}
            ExprKind::GetAtt { resource, .. } => self.resource_name("Fn::GetAtt", resource, expr.span),
            ExprKind::Condition(name) => {
                self.guard(Some(name), expr.span);
            }
            ExprKind::If(branches) => {
                self.guard(Some(&branches.condition), branches.condition_span);
                let taken = self.bound.condition(&branches.condition);
                self.expr(&branches.then, section, live && taken != Some(false));
                return self.expr(&branches.otherwise, section, live && taken != Some(true));
            }
            ExprKind::FindInMap { keys, .. } => {
                if let Some(name) = keys[0].literal()
                    && !template.mappings.contains_key(name)
                    && !template.incomplete
                {
                    let fault = Diagnostic::error(keys[0].span, format!("there is no mapping `{name}`"));
                    self.undefined(Diagnostic { severity, ..fault }, name, template.mappings.keys());
                }
            }
            _ => {}
        }
        expr.each_child(&mut |child| self.expr(child, section, live));
    }

    fn reference(&mut self, name: &str, span: Span, section: NameContext, severity: Severity) {
        let template = &self.bound.template;
        let defined = template.parameters.contains_key(name)
            || Pseudo::named(name).is_some()
            || (section != NameContext::Early && self.may_be_resource(name))
            || (section == NameContext::Metadata && name.starts_with("AWS::"));
        if defined {
            return;
        }
        let (message, resources) = match section {
            NameContext::Early => {
                (format!("there is no parameter `{name}`, and a resource cannot be used here"), 0)
            }
            _ => (format!("there is no parameter or resource `{name}`"), template.resources.len()),
        };
        let declared = template.parameters.keys().chain(template.resources.keys().take(resources));
        let candidates =
            declared.map(String::as_str).chain(Pseudo::ALL.map(Pseudo::name)).chain(["AWS::NoValue"]);
        self.undefined(Diagnostic { severity, ..Diagnostic::error(span, message) }, name, candidates);
    }

    fn may_be_resource(&self, name: &str) -> bool {
        let template = &self.bound.template;
        template.resources.contains_key(name) || template.unreadable.contains(name) || template.incomplete
    }

    fn resource_name(&mut self, user: &str, name: &str, span: Span) {
        if !self.may_be_resource(name) {
            let fault =
                Diagnostic::error(span, format!("{user} names `{name}`, but there is no such resource"));
            self.undefined(fault, name, self.bound.template.resources.keys());
        }
    }

    fn undefined<S: AsRef<str>>(
        &mut self,
        fault: Diagnostic,
        name: &str,
        candidates: impl Iterator<Item = S>,
    ) {
        let help = (self.suggestions_left > 0).then(|| did_you_mean(name, candidates)).flatten();
        self.suggestions_left = self.suggestions_left.saturating_sub(1);
        self.faults.push(fault.with_optional_help(help));
    }
}
