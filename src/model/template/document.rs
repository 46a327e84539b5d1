//! A template's file as a tree, and the secrets written in it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::parameter::{is_misshapen, is_no_echo, value_spans};
use super::source::SpanSet;
use super::tree::Findings;
use super::{Diagnostic, Node, NodeKind, Report, SourceFile, Span, tree};
use crate::model::value::{MASK, is_json_number};

/// A shorter secret turns up in other text by chance.
const SHORTEST_REPEAT: usize = 5;
const LATER_SECTIONS: [&str; 6] = ["conditions", "mappings", "metadata", "outputs", "resources", "rules"];

pub struct Document {
    pub file: Arc<SourceFile>,
    pub root: Node,
    /// What the user wrote, if this is the result of a transform.
    pub original: Option<Arc<SourceFile>>,
    /// It comes from the ledger or a saved plan, so the files around it may have changed since.
    pub is_stored: bool,
    findings: Findings,
}

impl Document {
    /// Fails only where no tree can be had. Other faults wait in [`Self::diagnostics`].
    pub fn parse(file: Arc<SourceFile>) -> Result<Self, Report> {
        match tree::read(&file.text) {
            Ok((root, findings)) => Ok(Self { file, root, original: None, is_stored: false, findings }),
            Err(fault) => {
                // With no tree, any value may be a secret, so the error gives a position and no excerpt.
                let hidden = vec![Span::new(0, file.text.len())];
                let faults = vec![fault.into_diagnostic(&file.text)];
                Err(Report { hidden, ..Report::new(file, faults) })
            }
        }
    }

    pub fn expanded_from(self, original: Option<Arc<SourceFile>>) -> Self {
        Self { original, ..self }
    }

    pub fn stored(self, is_stored: bool) -> Self {
        Self { is_stored, ..self }
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.findings.diagnostics
    }

    /// The Default and AllowedValues of NoEcho parameters, and text that may be a mistyped secret.
    pub fn no_echo_spans(&self) -> Vec<Span> {
        let parameters = self.root.get("Parameters").and_then(Node::as_map).unwrap_or_default();
        // Such a template is refused, and its secret may have slipped anywhere.
        let slipped =
            self.root.get("Default").is_some() || parameters.iter().any(|pair| is_misshapen(&pair.value));
        let guessed = if slipped { likely_secrets(&self.file.text) } else { Vec::new() };
        let secret = parameters.iter().map(|pair| &pair.value).filter(|parameter| is_no_echo(parameter));
        // A repeated key may be a second Default, or a whole second parameter.
        let dropped = self.findings.dropped.iter().copied();
        let tags = self.findings.unknown_tags.iter().copied();
        secret.flat_map(value_spans).chain(dropped).chain(tags).chain(guessed).collect()
    }

    /// The tree as indented JSON in source order, without the hidden scalars or their repeats.
    pub fn masked_copy(&self, hidden: &[Span]) -> String {
        let mut masker = Masker { hidden: SpanSet::new(hidden), repeats: HashMap::new() };
        self.root.each_leaf(&mut |leaf| {
            if let NodeKind::Text(text) | NodeKind::Number(text) = &leaf.kind
                && masker.hidden.overlaps(leaf.span)
                && text.chars().count() >= SHORTEST_REPEAT
            {
                let opening = &text.as_bytes()[..SHORTEST_REPEAT];
                masker.repeats.entry((opening, text.len())).or_default().insert(text.as_bytes());
            }
        });
        let mut lengths: HashMap<&[u8], Vec<usize>> = HashMap::new();
        masker.repeats.keys().for_each(|&(opening, length)| lengths.entry(opening).or_default().push(length));
        let mut copy = String::new();
        write_json(&self.root, 0, &|leaf| masker.hides(leaf, &lengths), &mut copy);
        copy + "\n"
    }
}

/// Without a sound tree there is no telling what is NoEcho. So this is all that comes before the section
/// after the last NoEcho, and every later default.
fn likely_secrets(text: &str) -> Vec<Span> {
    let text = text.to_ascii_lowercase();
    let Some(last_flag) = text.rfind("noecho") else { return Vec::new() };
    let (mut spans, mut start, mut next_section) = (Vec::new(), 0, None);
    for line in text.split_inclusive(['\n', '\r']) {
        let key = line.split_once(':').map(|(key, _)| key.trim().trim_matches('"'));
        if start > last_flag && key.is_some_and(|key| LATER_SECTIONS.contains(&key)) {
            next_section.get_or_insert(start);
        }
        let keys = ["default", "allowedvalues"].iter();
        let after_key = keys.filter_map(|key| Some(line.find(key)? + key.len())).min();
        spans.extend(after_key.map(|at| Span::new(start + at + 1, start + line.len())));
        start += line.len();
    }
    spans.push(Span::new(0, next_section.unwrap_or(text.len())));
    spans
}

struct Masker<'a> {
    hidden: SpanSet,
    /// The hidden texts, by their first bytes and their length.
    repeats: HashMap<(&'a [u8], usize), HashSet<&'a [u8]>>,
}

impl Masker<'_> {
    fn hides(&self, leaf: &Node, lengths: &HashMap<&[u8], Vec<usize>>) -> bool {
        let Some(text) = leaf.scalar().map(str::as_bytes) else { return false };
        let repeats_at = |(at, opening): (usize, &[u8])| {
            let mut candidates = lengths.get(opening).into_iter().flatten();
            candidates.any(|&length| {
                let found = text.get(at..at + length).zip(self.repeats.get(&(opening, length)));
                found.is_some_and(|(part, secrets)| secrets.contains(part))
            })
        };
        self.hidden.overlaps(leaf.span) || text.windows(SHORTEST_REPEAT).enumerate().any(repeats_at)
    }
}

fn write_json(node: &Node, depth: usize, hides: &dyn Fn(&Node) -> bool, out: &mut String) {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let (members, [open, close]): (Vec<_>, _) = match &node.kind {
        NodeKind::List(items) => (items.iter().map(|item| (None, item)).collect(), ['[', ']']),
        NodeKind::Map(pairs) => {
            (pairs.iter().map(|pair| (Some(&pair.key), &pair.value)).collect(), ['{', '}'])
        }
        _ if hides(node) => return out.push_str(&quoted(MASK)),
        NodeKind::Number(digits) if is_json_number(digits) => return out.push_str(digits),
        NodeKind::Number(text) | NodeKind::Text(text) => return out.push_str(&quoted(text)),
        NodeKind::Bool(_) | NodeKind::Null => return out.push_str(node.scalar().unwrap_or("null")),
    };
    out.push(open);
    for (at, (key, member)) in members.iter().enumerate() {
        out.push_str(if at == 0 { "\n" } else { ",\n" });
        out.extend(std::iter::repeat_n("  ", depth + 1));
        if let Some(key) = key {
            out.push_str(&quoted(key));
            out.push_str(": ");
        }
        write_json(member, depth + 1, hides, out);
    }
    if !members.is_empty() {
        out.push('\n');
        out.extend(std::iter::repeat_n("  ", depth));
    }
    out.push(close);
}
