//! Reads parameter values from a file, in the forms that AWS's tools use.

use std::collections::HashMap;
use std::sync::Arc;

use super::tree::parse_tree;
use super::{Diagnostic, Node, NodeKind, Pair, Report, Severity, SourceFile, Span};

/// Names with their values, in the file's order. `None` asks for the previous value.
pub type ParameterValues = Vec<(String, Option<String>)>;

/// The values, and a report of any warnings.
pub fn parse_parameter_file(file: &Arc<SourceFile>) -> Result<(ParameterValues, Report), Report> {
    // Any value may be a secret, so errors give a position and no excerpt.
    let without_excerpts = |report| Report { hidden: vec![Span::new(0, file.text.len())], ..report };
    let mut found = FoundParameters::default();
    if content_lines(&file.text).next().is_some_and(|(_, line)| assignment(line).is_some()) {
        content_lines(&file.text).for_each(|(span, line)| found.line(span, line));
    } else {
        let (root, warnings) = parse_tree(file).map_err(without_excerpts)?;
        found.faults = warnings;
        found.tree(&root);
    }
    let report = without_excerpts(Report::new(file.clone(), found.faults));
    if report.has_errors() { Err(report) } else { Ok((found.values, report)) }
}

fn content_lines(text: &str) -> impl Iterator<Item = (Span, &str)> {
    let lines = text.split_inclusive(['\n', '\r']).scan(0, |start, line| {
        let span = Span::new(*start, *start + line.len());
        *start += line.len();
        Some((span, line.trim()))
    });
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// What is inside a pair of quotes that only a comment follows.
fn unquoted(value: &str) -> Option<&str> {
    let quote = value.chars().next().filter(|first| matches!(first, '"' | '\''))?;
    let (inside, after) = value[1..].split_once(quote)?;
    (after.is_empty() || after.trim_start().starts_with('#')).then_some(inside)
}

fn assignment(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    let (trimmed, spaced) = (name.trim(), name.ends_with([' ', '\t']));
    let is_name = !trimmed.is_empty() && trimmed.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some((trimmed, if spaced { value.trim_start() } else { value }))
}

#[derive(Default)]
struct FoundParameters {
    values: ParameterValues,
    places: HashMap<String, Span>,
    faults: Vec<Diagnostic>,
}

impl FoundParameters {
    fn fault(&mut self, span: Span, message: impl Into<String>) {
        self.faults.push(Diagnostic::error(span, message));
    }

    fn add(&mut self, span: Span, name: &str, value: Option<String>) {
        if let Some(first) = self.places.insert(name.to_owned(), span) {
            let fault = Diagnostic::error(span, format!("parameter `{name}` is given twice"));
            self.faults.push(fault.with_related(first, "also given"));
        }
        self.values.push((name.to_owned(), value));
    }

    fn add_node(&mut self, span: Span, name: &str, value: &Node) {
        let items = value.as_list().unwrap_or(std::slice::from_ref(value));
        match items.iter().map(Node::scalar).collect::<Option<Vec<_>>>() {
            Some(texts) => self.add(span, name, Some(texts.join(","))),
            None => self.fault(span, format!("the value of `{name}` must be a string, a number or a list")),
        }
    }

    fn assignment(&mut self, span: Span, text: &str) {
        match assignment(text) {
            Some((name, value)) => self.add(span, name, Some(value.to_owned())),
            None => self.fault(span, "expected Key=Value"),
        }
    }

    fn line(&mut self, span: Span, line: &str) {
        let Some((name, value)) = assignment(line) else { return self.fault(span, "expected Key=Value") };
        match unquoted(value.trim_start()) {
            None if value.contains(" #") || value.contains("\t#") => {
                let fault = Diagnostic::error(
                    span,
                    format!("a `#` after `{name}` may be a comment or part of its value"),
                );
                self.faults
                    .push(fault.with_help("put the value in quotes, or the comment on a line of its own"));
            }
            inside => self.add(span, name, Some(inside.unwrap_or(value).to_owned())),
        }
    }

    fn tree(&mut self, root: &Node) {
        let is_wrapped = |inner: &&Node| match inner.as_list() {
            Some(items) => items.iter().all(|item| item.scalar().is_none_or(|text| text.contains('='))),
            None => inner.as_map().is_some(),
        };
        let wrapped = root.get("Parameters").filter(is_wrapped);
        let beside = wrapped.and(root.as_map()).unwrap_or_default().iter();
        self.faults.extend(beside.filter(|pair| &*pair.key != "Parameters").map(|pair| {
            Diagnostic::warning(pair.key_span, format!("`{}` is not read from a parameter file", pair.key))
        }));
        let values = wrapped.unwrap_or(root);
        match &values.kind {
            NodeKind::Null => {
                let empty = Diagnostic::general("the file gives no parameters");
                self.faults.push(Diagnostic { severity: Severity::Warning, ..empty });
            }
            NodeKind::Map(pairs) => {
                pairs.iter().for_each(|Pair { key, key_span, value }| self.add_node(*key_span, key, value));
            }
            NodeKind::List(items) => items.iter().for_each(|item| self.item(item)),
            _ => self.fault(values.span, "expected a map of parameters, a list of them, or Key=Value lines"),
        }
    }

    fn item(&mut self, item: &Node) {
        if let Some(text) = item.scalar() {
            return self.assignment(item.span, text);
        }
        let Some(name) = item.get("ParameterKey").and_then(Node::scalar) else {
            return self.fault(item.span, "expected \"Key=Value\", or a map with a ParameterKey");
        };
        let previous = item.get("UsePreviousValue").and_then(Node::scalar);
        match (item.get("ParameterValue"), previous.is_some_and(|flag| flag.eq_ignore_ascii_case("true"))) {
            (Some(value), false) => self.add_node(item.span, name, value),
            (None, true) => self.add(item.span, name, None),
            _ => self.fault(item.span, format!("`{name}` needs either ParameterValue or UsePreviousValue")),
        }
    }
}
