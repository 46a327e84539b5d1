//! A report as text with excerpts, or as JSON.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::source::SpanSet;
use super::{Diagnostic, Report, Severity, Span};
use crate::model::value::MASK;

const MOST_RENDERED: usize = 200;
/// How many bytes of a long line are shown on each side of a fault's start.
const EXCERPT_REACH: usize = 70;
const LONGEST_MESSAGE: usize = 2000;

impl Report {
    /// The report with ANSI styles.
    pub fn render(&self) -> String {
        self.render_with(&Renderer::styled())
    }

    /// A report of its own for each file that has a fault.
    fn by_file(&self) -> impl Iterator<Item = Self> {
        let files = [(&self.file, &self.hidden)]
            .into_iter()
            .chain(self.others.iter().map(|(file, hidden)| (file, hidden)));
        files.enumerate().filter_map(|(at, (file, hidden))| {
            let own: Vec<_> = self.diagnostics.iter().filter(|fault| fault.file == at).cloned().collect();
            (!own.is_empty()).then(|| Self { hidden: hidden.clone(), ..Self::new(file.clone(), own) })
        })
    }

    pub fn to_json(&self) -> serde_json::Value {
        self.by_file().flat_map(|report| report.file_as_json()).collect()
    }

    fn render_with(&self, renderer: &Renderer) -> String {
        self.by_file().map(|report| report.render_file(renderer)).collect::<Vec<_>>().join("\n\n")
    }

    fn file_as_json(&self) -> Vec<serde_json::Value> {
        let mut lines = LineIndex::new(&self.file.text);
        let as_json = |fault: &Diagnostic| {
            let position = fault.span.map(|span| lines.position(span));
            let message = match &fault.related {
                Some((span, label)) => format!("{} ({label}: line {})", fault.message, lines.line(*span)),
                None => fault.message.clone(),
            };
            serde_json::json!({
                "severity": if fault.is_error() { "error" } else { "warning" },
                "file": self.file.name,
                "line": position.map(|(line, _)| line),
                "column": position.map(|(_, column)| column),
                "message": message,
                "help": fault.help,
            })
        };
        self.in_order().into_iter().map(as_json).collect()
    }

    fn in_order(&self) -> Vec<&Diagnostic> {
        let mut faults: Vec<_> = self.diagnostics.iter().collect();
        faults.sort_by_key(|&fault| (fault.span, &fault.message, std::cmp::Reverse(fault.severity)));
        faults.dedup_by_key(|&mut fault| (fault.span, &fault.message));
        faults
    }

    fn render_file(&self, renderer: &Renderer) -> String {
        let mut faults = self.in_order();
        let left_out = faults.len().saturating_sub(MOST_RENDERED);
        if left_out > 0 {
            // Warnings must not crowd the errors out.
            faults.sort_by_key(|fault| !fault.is_error());
            faults.truncate(MOST_RENDERED);
            faults.sort_by_key(|fault| fault.span);
        }
        let mut lines = LineIndex::new(&self.file.text);
        let hidden = SpanSet::new(&self.hidden);
        let mut blocks: Vec<_> =
            faults.iter().map(|fault| self.block(fault, renderer, &mut lines, &hidden)).collect();
        if left_out > 0 {
            blocks.push(format!("… and {left_out} more in {}", printable(&self.file.name)));
        }
        blocks.join("\n\n")
    }

    fn block(
        &self,
        fault: &Diagnostic,
        renderer: &Renderer,
        lines: &mut LineIndex<'_>,
        hidden: &SpanSet,
    ) -> String {
        let level = match fault.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let name = printable(&self.file.name);
        let position = fault.span.map(|span| lines.position(span));
        let mut group = Group::with_title(level.primary_title(printable(&fault.message)));
        // The renderer counts columns in the excerpt, which may have been shortened or masked.
        let mut correction = None;
        group = match (position, fault.span.and_then(|span| lines.excerpt(span, hidden))) {
            (Some((line, column)), Some((text, marked))) => {
                let counted = text[..marked.start].chars().count() + 1;
                correction = Some([counted, column].map(|column| format!("{name}:{line}:{column}")));
                let snippet = Snippet::source(text).path(&name).line_start(line);
                group.element(snippet.annotation(AnnotationKind::Primary.span(marked)))
            }
            (Some((line, column)), None) => group.element(Origin::path(&name).line(line).char_column(column)),
            (None, _) => group.element(Origin::path(&name)),
        };
        if let Some((span, label)) = &fault.related {
            let note = format!("{}: line {}", printable(label), lines.line(*span));
            group = group.element(Level::NOTE.message(note));
        }
        let help = fault.help.iter().map(|help| Level::HELP.message(printable(help)));
        let block = renderer.render(&[group.elements(help)]);
        match correction {
            Some([counted, actual]) => block.replacen(&counted, &actual, 1),
            None => block,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.render_with(&Renderer::plain()))
    }
}

fn printable(text: &str) -> String {
    let mut characters = text.chars().map(harmless);
    let mut shown: String = characters.by_ref().take(LONGEST_MESSAGE).collect();
    shown.extend(characters.next().map(|_| '…'));
    shown
}

/// Replaces what could drive a terminal or reorder the text on it.
fn harmless(character: char) -> char {
    match character {
        '\t' | '\n' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}

struct LineIndex<'a> {
    text: &'a str,
    starts: Vec<u32>,
    /// The last offset asked for and its column, so that many faults on one long line cost one pass.
    counted: (usize, usize),
}

impl<'a> LineIndex<'a> {
    fn new(text: &'a str) -> Self {
        let later = text.match_indices(['\n', '\r']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
        let later = later.map(|(at, _)| at as u32 + 1);
        Self { text, starts: std::iter::once(0).chain(later).collect(), counted: (0, 1) }
    }

    fn line(&self, span: Span) -> usize {
        self.starts.partition_point(|&start| start <= span.start)
    }

    fn position(&mut self, span: Span) -> (usize, usize) {
        let line = self.line(span);
        let (start, at) = (self.starts[line - 1] as usize, self.text.floor_char_boundary(span.range().start));
        let (from, column) = if (start..=at).contains(&self.counted.0) { self.counted } else { (start, 1) };
        self.counted = (at, column + self.text[from..at].chars().count());
        (line, self.counted.1)
    }

    /// The line on which a span starts, shortened and masked, and the span's place in it.
    fn excerpt(&self, span: Span, hidden: &SpanSet) -> Option<(String, Range<usize>)> {
        let line = self.line(span);
        let start = self.starts[line - 1] as usize;
        let next = self.starts.get(line).map_or(self.text.len(), |&next| next as usize);
        let end = start + self.text[start..next].trim_end_matches(['\r', '\n']).len();
        let focus = span.range().start.min(end);
        let from = self.text.floor_char_boundary(focus.saturating_sub(EXCERPT_REACH)).max(start);
        let to = self.text.floor_char_boundary(focus + EXCERPT_REACH).min(end);

        let mut shown = String::from(if from > start { "…" } else { "" });
        let mut marked = shown.len()..shown.len();
        let (mut masking, mut any_visible) = (false, false);
        for (offset, character) in self.text[from..to].char_indices() {
            let at = from + offset;
            let secret = hidden.overlaps(Span::new(at, at + 1));
            if !secret {
                shown.push(harmless(character));
                any_visible = true;
            } else if !masking {
                shown.push_str(MASK);
            }
            masking = secret;
            if at < focus {
                marked = shown.len()..shown.len();
            } else if at < span.range().end {
                marked.end = shown.len();
            }
        }
        shown.extend((to < end).then_some('…'));
        any_visible.then_some((shown, marked))
    }
}
