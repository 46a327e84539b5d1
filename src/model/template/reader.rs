//! What the readers of all sections share: fault collection and checks of shape.

use std::sync::Arc;

use super::for_each::MAX_EXPANDED_VALUES;
use super::transforms::listed_transforms;
use super::tree::VALUE_BYTES;
use super::{Diagnostic, Document, Expr, Node, NodeKind, Pair, Severity, Span, did_you_mean};
use crate::model::value::Value;

/// Evaluates an expression that decides the template's structure, and adds its faults.
pub type Evaluate<'a> = &'a dyn Fn(&Expr, &mut Vec<Diagnostic>) -> Value;

/// Where an expression stands, which decides the functions that it may use.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ExprContext {
    Data,
    Condition,
    Rule,
}

/// Turns a tree into typed sections, and goes on past every fault.
pub struct Reader<'a> {
    pub faults: Vec<Diagnostic>,
    /// Whether a loop was left unexpanded.
    pub incomplete: bool,
    pub(super) source: &'a str,
    /// Whether the source is the result of a transform.
    pub(super) is_transformed: bool,
    pub(super) extensions: bool,
    pub(super) place: ExprContext,
    pub(super) expanded_values: usize,
    /// How bad it is when the structure depends on a value that is not known.
    pub(super) unknown_structure: Severity,
}

/// A reader together with the evaluator, for the sections that may hold functions.
pub(super) struct Lowering<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    pub evaluate: Evaluate<'r>,
}

impl<'a> Reader<'a> {
    pub fn new(document: &'a Document, lenient: bool) -> Self {
        Self {
            faults: document.diagnostics().to_vec(),
            incomplete: false,
            source: &document.file.text,
            is_transformed: document.original.is_some(),
            extensions: false,
            place: ExprContext::Data,
            expanded_values: 0,
            unknown_structure: if lenient { Severity::Warning } else { Severity::Error },
        }
    }

    /// The size of the tree, and of what its loops have expanded to so far.
    pub fn expanded_bytes(&self, root: &Node) -> usize {
        (root.weight() + self.expanded_values.min(MAX_EXPANDED_VALUES)) * VALUE_BYTES
    }

    /// An expression, unless it has a fault. The fault is not kept.
    pub fn sound_expr(&mut self, node: &Node, evaluate: Evaluate<'_>) -> Option<Expr> {
        self.if_sound(evaluate, |lowering| lowering.expr(node))
    }

    /// A section with its loops expanded, unless one cannot be. The fault is not kept.
    pub fn without_loops(&mut self, section: &Node, evaluate: Evaluate<'_>) -> Option<Node> {
        self.if_sound(evaluate, |lowering| lowering.expand_loops(section))
    }

    fn if_sound<T>(
        &mut self,
        evaluate: Evaluate<'_>,
        read: impl FnOnce(&mut Lowering<'_, '_>) -> T,
    ) -> Option<T> {
        let before = self.faults.len();
        (self.place, self.incomplete) = (ExprContext::Data, false);
        let found = read(&mut Lowering { reader: self, evaluate });
        let has_error = self.faults.drain(before..).any(|fault| fault.is_error());
        (!has_error && !self.incomplete).then_some(found)
    }

    pub(super) fn fault(&mut self, span: Span, message: impl Into<String>) {
        self.faults.push(Diagnostic::error(span, message));
    }

    /// The pairs of a map. A key with nothing after it counts as an empty map.
    pub(super) fn pairs<'n>(&mut self, node: &'n Node, what: &str) -> &'n [Pair] {
        if node.as_map().is_none() && !node.is_null() {
            self.fault(node.span, format!("{what} must be a map"));
        }
        node.as_map().unwrap_or_default()
    }

    pub(super) fn text(&mut self, node: &Node, what: &str) -> Option<String> {
        if node.scalar().is_none() {
            self.fault(node.span, format!("{what} must be a string"));
        }
        node.scalar().map(str::to_owned)
    }

    pub(super) fn description(&mut self, node: Option<&Node>) -> Option<String> {
        self.text(node.filter(|node| !node.is_null())?, "Description")
    }

    /// The values of the keys that a map may have. Any other key is a fault.
    pub(super) fn fields<'n, const N: usize>(
        &mut self,
        node: &'n Node,
        what: &str,
        keys: [&str; N],
    ) -> [Option<&'n Node>; N] {
        let mut values = [None; N];
        for pair in self.pairs(node, what) {
            if let Some(at) = keys.iter().position(|key| **key == *pair.key) {
                values[at] = Some(&pair.value);
            } else if !self.refuse_macro(pair) {
                let help = if pair.key.starts_with('\u{a0}') {
                    "this line is indented with no-break spaces; use plain ones".to_owned()
                } else {
                    did_you_mean(&pair.key, keys).unwrap_or_else(|| format!("expected {}", keys.join(", ")))
                };
                let fault = Diagnostic::error(pair.key_span, format!("unknown key `{}` in {what}", pair.key));
                self.faults.push(fault.with_help(help));
            }
        }
        values
    }

    pub(super) fn check_logical_id(&mut self, pair: &Pair, what: &str) {
        const LONGEST: usize = 255;
        if pair.key.is_empty() || !pair.key.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let fault =
                Diagnostic::error(pair.key_span, format!("{what} name `{}` is not alphanumeric", pair.key));
            self.faults.push(fault.with_help("use only A-Z, a-z and 0-9"));
        } else if pair.key.len() > LONGEST {
            self.fault(
                pair.key_span,
                format!("{what} name is longer than the limit of {LONGEST} characters"),
            );
        }
    }

    /// Refuses the pair if it is a call of `Fn::Transform`.
    pub(super) fn refuse_macro(&mut self, pair: &Pair) -> bool {
        let is_macro = &*pair.key == "Fn::Transform";
        if is_macro {
            let name = listed_transforms(&pair.value).first().and_then(|call| call.get("Name")?.scalar());
            let name = name.unwrap_or("Fn::Transform");
            self.refuse_transform(pair.key_span, name);
        }
        is_macro
    }

    pub(super) fn refuse_transform(&mut self, span: Span, name: &str) {
        let help = match name {
            super::INCLUDE => "an included snippet cannot include another; write this one into it",
            _ => {
                "CloudFormation runs macros, so they work only on the live target; `plan` checks such a template"
            }
        };
        self.faults
            .push(Diagnostic::error(span, format!("transform `{name}` cannot be run here")).with_help(help));
        self.incomplete = true;
    }

    pub(super) fn require_extensions(&mut self, span: Span, what: &str) {
        if !self.extensions {
            let fault =
                Diagnostic::error(span, format!("{what} needs the AWS::LanguageExtensions transform"));
            self.faults.push(fault.with_help("add `Transform: AWS::LanguageExtensions` to the template"));
        }
    }
}

impl Lowering<'_, '_> {
    /// A value that must be known before the rest of the template can be read.
    pub fn constant(&mut self, node: &Node, what: &str) -> Option<Value> {
        let faults_before = self.reader.faults.len();
        let expr = self.expr(node);
        let value = (self.evaluate)(&expr, &mut self.reader.faults);
        if self.reader.faults[faults_before..].iter().any(Diagnostic::is_error) {
            return None;
        }
        if value.has_secret() {
            self.reader.fault(node.span, format!("{what} cannot come from a sensitive value"));
            return None;
        }
        if value.has_unknown() {
            let fault = Diagnostic::error(node.span, format!("{what} depends on a value that is not known"));
            let fault = fault.with_help("give a value to each parameter that it uses");
            self.reader.faults.push(Diagnostic { severity: self.reader.unknown_structure, ..fault });
            return None;
        }
        Some(value)
    }

    /// The name of a resource or a condition, which the language extensions let a function compute.
    pub fn name(&mut self, node: &Node, what: &str) -> Option<Arc<str>> {
        match &node.kind {
            NodeKind::Text(text) => Some(text.clone()),
            NodeKind::Map(_) if self.reader.extensions => {
                let name = self.constant(node, what)?.scalar().map(Arc::from);
                name.or_else(|| self.reader.text(node, what).map(Arc::from))
            }
            _ => self.reader.text(node, what).map(Arc::from),
        }
    }
}
