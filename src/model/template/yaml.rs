//! Reads YAML as CloudFormation does, with short tags, and adds anchors and merges.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, StrInput, Tag};

use super::functions::nearest_function;
use super::tree::{Findings, MAX_DEPTH, Unreadable, weight};
use super::{Diagnostic, Node, NodeKind, Pair, Span};

const MAX_ALIASED_VALUES: usize = 2_000_000;
/// Takes the place of a bare dash. Being one byte long too, it leaves every span as it was.
const DASH_STAND_IN: &str = "_";

pub(super) fn parse(text: &str) -> Result<(Node, Findings), Unreadable> {
    match Builder::new(text, text).document() {
        Err(Unreadable::BareDash(_)) => Builder::new(text, &without_bare_dashes(text)).document(),
        outcome => outcome,
    }
}

/// Only the parser can tell a dash that is a whole scalar from one inside a string. So a trial run
/// has every likely dash replaced, and those that it finds standing alone stay replaced.
fn without_bare_dashes(text: &str) -> String {
    let replaced = |dashes: &[usize]| {
        let mut copy = String::with_capacity(text.len());
        for &at in dashes {
            copy.push_str(&text[copy.len()..at]);
            copy.push_str(DASH_STAND_IN);
        }
        copy.push_str(&text[copy.len()..]);
        copy
    };
    let before_delimiter = |at: &usize| text[at + 1..].trim_start_matches(' ').starts_with([',', ']', '}']);
    let likely: Vec<_> = text.match_indices('-').map(|(at, _)| at).filter(before_delimiter).collect();
    let trial = replaced(&likely);
    let mut alone = Vec::new();
    for step in Parser::new_from_str(&trial) {
        let Ok((event, span)) = step else { return trial.clone() };
        let at = offset(&span.start);
        if matches!(event.scalar(), Some((DASH_STAND_IN, ScalarStyle::Plain { .. })))
            && likely.binary_search(&at).is_ok()
        {
            alone.push(at);
        }
    }
    replaced(&alone)
}

fn offset(marker: &Marker) -> usize {
    marker.byte_offset().unwrap_or(marker.index())
}

struct Anchored {
    node: Node,
    values: usize,
    height: usize,
}

struct SpannedEvent<'a> {
    event: Event<'a>,
    span: Span,
    tag_start: Option<usize>,
}

struct Builder<'a> {
    original: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    findings: Findings,
    /// The size of the tree so far with its aliases expanded, and the aliases' share of that.
    values: usize,
    aliased_values: usize,
    /// The greatest depth reached inside the node being read.
    deepest: usize,
}

impl<'a> Builder<'a> {
    fn new(original: &'a str, input: &'a str) -> Self {
        Self {
            original,
            events: Parser::new_from_str(input),
            anchors: HashMap::new(),
            findings: Findings::default(),
            values: 0,
            aliased_values: 0,
            deepest: 0,
        }
    }

    fn step(&mut self) -> Result<SpannedEvent<'a>, Unreadable> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok(SpannedEvent {
                event,
                span: Span::new(offset(&span.start), offset(&span.end)),
                tag_start: span.tag_start.as_ref().map(offset),
            }),
            Some(Err(error)) => {
                let at = offset(error.marker());
                let span = Span::new(at, at + 1);
                Err(match error.kind() {
                    ErrorKind::PlainScalarStartsWithDashFlowIndicator
                    | ErrorKind::BlockEntryInFlowCollection => Unreadable::BareDash(span),
                    ErrorKind::RecursionLimitExceeded => Unreadable::too_deep(span),
                    // The parser's own message quotes the character.
                    ErrorKind::UnexpectedCharacter { .. } => {
                        Unreadable::Syntax(span, "invalid YAML: unexpected character".into())
                    }
                    _ => Unreadable::Syntax(span, format!("invalid YAML: {}", error.info())),
                })
            }
            None => Err(Unreadable::Syntax(Span::default(), "invalid YAML: the file ends early".into())),
        }
    }

    fn document(mut self) -> Result<(Node, Findings), Unreadable> {
        let mut root = Node { span: Span::default(), kind: NodeKind::Null };
        loop {
            let step = self.step()?;
            if matches!(step.event, Event::StreamEnd { .. }) {
                return Ok((root, self.findings));
            }
            if !step.event.is_node() {
                continue;
            }
            let node = self.node(step, 0)?;
            if root.is_null() {
                root = node;
            } else if !node.is_null() {
                return Err(Unreadable::Syntax(
                    node.span,
                    "the file holds more than one YAML document".into(),
                ));
            }
        }
    }

    fn node(&mut self, step: SpannedEvent<'a>, depth: usize) -> Result<Node, Unreadable> {
        let SpannedEvent { event, mut span, tag_start } = step;
        if let Some(anchor) = event.alias_id() {
            return self.alias(anchor, span, depth);
        }
        let function = event.tag().and_then(function_name);
        let is_collection = event.scalar().is_none();
        let depth = depth + usize::from(function.is_some()) + usize::from(is_collection);
        if depth > MAX_DEPTH {
            return Err(Unreadable::too_deep(span));
        }
        let (values_before, deepest_before) = (self.values, std::mem::replace(&mut self.deepest, depth));
        self.values += event.scalar().map_or(1, |(text, _)| weight(text));
        let kind = match &event {
            Event::Scalar { value, style, tag, .. } => self.scalar(value, *style, tag.as_deref(), span),
            Event::SequenceStart { .. } => self.list(&mut span, depth)?,
            _ => self.map(&mut span, depth)?,
        };
        let mut node = Node { span, kind };
        let levels = usize::from(function.is_some()) + usize::from(is_collection);
        if let Some(key) = function {
            let start = tag_start.unwrap_or(span.range().start);
            let key_span = Span::new(start, start + event.tag().map_or(0, |tag| tag.suffix().len() + 1));
            let is_unknown = nearest_function(&key).is_none();
            let kind = NodeKind::Map(Arc::new([Pair { key, key_span, value: node }]));
            node = Node { span: Span { start: key_span.start, end: span.end.max(key_span.end) }, kind };
            self.findings.unknown_tags.extend(is_unknown.then_some(node.span));
        }
        if let Some(anchor) = event.anchor_id() {
            let (values, height) = (self.values - values_before, self.deepest + levels - depth);
            self.anchors.insert(anchor, Anchored { node: node.clone(), values, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Result<Node, Unreadable> {
        let Some(anchored) = self.anchors.get(&anchor) else {
            return Err(Unreadable::Syntax(span, "this alias is inside the value that it refers to".into()));
        };
        self.values += anchored.values;
        self.aliased_values += anchored.values;
        self.deepest = self.deepest.max(depth + anchored.height);
        if self.deepest > MAX_DEPTH {
            return Err(Unreadable::too_deep(span));
        }
        if self.aliased_values > MAX_ALIASED_VALUES {
            let message = format!("aliases expand past the limit of {MAX_ALIASED_VALUES} values");
            return Err(Unreadable::Limit(span, message));
        }
        Ok(anchored.node.clone())
    }

    fn scalar(&mut self, text: &str, style: ScalarStyle, tag: Option<&Tag>, span: Span) -> NodeKind {
        let plain = matches!(style, ScalarStyle::Plain { .. });
        if plain && text == DASH_STAND_IN && self.original.get(span.range()) == Some("-") {
            return NodeKind::Text("-".into());
        }
        if matches!(style, ScalarStyle::Plain { implicit: true, .. }) {
            return if tag.is_some() { NodeKind::Text("".into()) } else { NodeKind::Null };
        }
        let typed = |tag: &Tag| matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null"));
        if !tag.map_or(plain, typed) {
            return NodeKind::Text(text.into());
        }
        let mut legacy_boolean = |flag: bool| {
            let warning = Diagnostic::warning(span, "this unquoted word is read as a boolean");
            let help = "a string property gets \"true\" or \"false\"; put the word in quotes to keep it";
            self.findings.diagnostics.push(warning.with_help(help));
            NodeKind::Bool(flag)
        };
        match text {
            "" | "~" | "null" | "Null" | "NULL" => NodeKind::Null,
            "true" | "True" | "TRUE" => NodeKind::Bool(true),
            "false" | "False" | "FALSE" => NodeKind::Bool(false),
            "yes" | "Yes" | "YES" | "on" | "On" | "ON" => legacy_boolean(true),
            "no" | "No" | "NO" | "off" | "Off" | "OFF" => legacy_boolean(false),
            _ if looks_like_number(text) => NodeKind::Number(text.into()),
            _ => NodeKind::Text(text.into()),
        }
    }

    fn list(&mut self, span: &mut Span, depth: usize) -> Result<NodeKind, Unreadable> {
        let mut items = Vec::new();
        loop {
            let step = self.step()?;
            if matches!(step.event, Event::SequenceEnd { .. }) {
                self.close(span, step.span);
                return Ok(NodeKind::List(items.into()));
            }
            let item = self.node(step, depth)?;
            span.end = span.end.max(item.span.end);
            items.push(item);
        }
    }

    fn map(&mut self, span: &mut Span, depth: usize) -> Result<NodeKind, Unreadable> {
        let (mut pairs, mut merged) = (Vec::new(), Vec::new());
        loop {
            let step = self.step()?;
            if matches!(step.event, Event::MappingEnd { .. }) {
                self.close(span, step.span);
                break;
            }
            let key_span = step.span;
            let is_merge = matches!(step.event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.key(step, depth)?;
            let step = self.step()?;
            let mut value = self.node(step, depth)?;
            if value.is_null() && value.span.start == value.span.end {
                value.span = key_span;
            }
            span.end = span.end.max(value.span.end).max(key_span.end);
            match key {
                Some(_) if is_merge => self.gather_merge(&value, key_span, &mut merged),
                Some(key) => pairs.push(Pair { key, key_span, value }),
                None => {
                    let fault = Diagnostic::error(key_span, "a key must be text");
                    self.findings
                        .diagnostics
                        .push(fault.with_help("put text that starts with `{{` in quotes"));
                }
            }
        }
        self.findings.drop_duplicates(&mut pairs);
        if !merged.is_empty() {
            let mut taken: HashSet<_> = pairs.iter().map(|pair| pair.key.clone()).collect();
            pairs.extend(merged.into_iter().filter(|pair| taken.insert(pair.key.clone())));
        }
        Ok(NodeKind::Map(pairs.into()))
    }

    /// Extends a span over a closing bracket. A block has none, and ends with its last value.
    fn close(&self, span: &mut Span, end: Span) {
        if matches!(self.original.get(end.range()), Some("]" | "}")) {
            span.end = span.end.max(end.end);
        }
    }

    /// A key is text as written, even where it looks like a number or a boolean.
    fn key(&mut self, step: SpannedEvent<'a>, depth: usize) -> Result<Option<Arc<str>>, Unreadable> {
        if let Some((text, _)) = step.event.scalar()
            && step.event.tag().is_none()
            && step.event.anchor_id().is_none()
        {
            self.values += weight(text);
            return Ok(Some(text.into()));
        }
        Ok(self.node(step, depth)?.scalar().map(Arc::from))
    }

    fn gather_merge(&mut self, value: &Node, span: Span, merged: &mut Vec<Pair>) {
        for source in value.as_list().unwrap_or(std::slice::from_ref(value)) {
            match source.as_map() {
                Some(pairs) => merged.extend_from_slice(pairs),
                None => {
                    let fault = Diagnostic::error(span, "`<<` merges a map, or a list of maps");
                    self.findings.diagnostics.push(fault);
                }
            }
        }
    }
}

/// The key that a short tag stands for.
fn function_name(tag: &Tag) -> Option<Arc<str>> {
    match tag.parts() {
        ("!", name @ ("Ref" | "Condition")) => Some(name.into()),
        ("!", name) if !name.is_empty() => Some(format!("Fn::{name}").into()),
        _ => None,
    }
}

fn looks_like_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte)) && text.parse::<f64>().is_ok()
}
