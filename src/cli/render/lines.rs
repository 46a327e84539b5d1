//! Marked, indented lines, and the difference between two values in that form.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anstyle::Style;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use crate::cli::terminal::{DIM, GREEN, RED, YELLOW, plural};
use crate::model::value::Value;

/// How long two values may be together and still share a line.
const WIDEST: usize = 100;
const CONTEXT_LINES: usize = 2;
const CONTEXT_CHARACTERS: usize = 30;
/// After this a diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// Its text is not yet cleaned or escaped.
pub struct Line {
    pub depth: usize,
    pub sign: char,
    pub spans: Vec<(Style, String)>,
}

#[derive(Default)]
pub struct DiffLines {
    pub all: Vec<Line>,
    /// Whether an unknown value will be known after apply. In an offline diff it stays a symbol.
    pub applies: bool,
}

fn style_of(sign: char) -> Style {
    match sign {
        '+' => GREEN,
        '-' => RED,
        '~' => YELLOW,
        _ => Style::new(),
    }
}

fn operations(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    capture_diff_slices_deadline(Algorithm::Myers, old, new, Instant::now().checked_add(PATIENCE))
}

/// Text in quotes, so that `"5"` differs from `5` and from a symbol.
fn inline(value: &Value) -> String {
    match value {
        Value::Text(_) => value.to_masked_json().to_string(),
        Value::List(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Map(map) => {
            let entries: Vec<_> = map.iter().map(|(key, item)| format!("{key}: {}", inline(item))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        other => other.to_string(),
    }
}

/// A key or an index, with what it holds before and after.
type DiffPart<'v> = (String, Option<&'v Value>, Option<&'v Value>);

/// None unless both are maps, or both are lists.
fn changed_parts<'v>(old: &'v Value, new: &'v Value) -> Option<Vec<DiffPart<'v>>> {
    let mut parts: Vec<DiffPart<'v>> = Vec::new();
    if let Some((old, new)) = old.as_map().zip(new.as_map()) {
        let keys: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
        parts.extend(keys.into_iter().map(|key| (key.clone(), old.get(key), new.get(key))));
    } else {
        let (old, new) = old.as_list().zip(new.as_list())?;
        let spelt = [old, new].map(|items| items.iter().map(inline).collect::<Vec<_>>());
        let [old_keys, new_keys] =
            spelt.each_ref().map(|keys| keys.iter().map(String::as_str).collect::<Vec<_>>());
        // Elements that are spelt alike are paired too: they may hold different secrets.
        for operation in operations(&old_keys, &new_keys) {
            let (mut olds, mut news) = (operation.old_range(), operation.new_range());
            while let (from, to) = (olds.next(), news.next())
                && let Some(at) = to.or(from)
            {
                parts.push((
                    format!("[{at}]"),
                    from.and_then(|at| old.get(at)),
                    to.and_then(|at| new.get(at)),
                ));
            }
        }
    }
    parts.retain(|(_, was, now)| was != now);
    Some(parts)
}

fn text_of(value: &Value) -> Option<&str> {
    match value {
        Value::Text(text) | Value::Unknown(text) => Some(text),
        _ => None,
    }
}

fn as_json(text: &str) -> Option<Value> {
    let document = text.trim_start().starts_with(['{', '[']).then(|| Value::parse_json(text).ok());
    document.flatten()
}

/// A script, as user data is.
fn as_base64(text: &str) -> Option<String> {
    String::from_utf8(BASE64.decode(text).ok()?).ok().filter(|decoded| decoded.contains('\n'))
}

/// Two long strings without most of what they share at either end.
fn abridged(old: &str, new: &str) -> [String; 2] {
    let [old, new] = [old, new].map(|text| text.chars().collect::<Vec<_>>());
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let cut = |shared: usize| if shared > WIDEST { shared - CONTEXT_CHARACTERS } else { 0 };
    let (head, tail) = (cut(head), cut(tail));
    let dots = |left_out: usize| if left_out > 0 { "…" } else { "" };
    [old, new].map(|text| {
        format!("{}{}{}", dots(head), String::from_iter(&text[head..text.len() - tail]), dots(tail))
    })
}

impl DiffLines {
    pub fn push(&mut self, depth: usize, sign: char, style: Style, text: impl Into<String>) {
        self.all.push(Line { depth, sign, spans: vec![(style, text.into())] });
    }

    fn marked(&mut self, depth: usize, sign: char, text: String) {
        self.push(depth, sign, style_of(sign), text);
    }

    /// Adds words to the end of a line.
    pub fn annotate(&mut self, line: usize, style: Style, words: &str) {
        if let Some(line) = self.all.get_mut(line) {
            line.spans.push((style, format!("  {words}")));
        }
    }

    fn note_unknown(&mut self, value: &Value) {
        if self.applies && value.has_unknown() {
            self.annotate(self.all.len().saturating_sub(1), DIM, "(known after apply)");
        }
    }

    /// A value that is added or removed.
    fn whole(&mut self, depth: usize, sign: char, label: &str, value: &Value) {
        let short = inline(value);
        let (is_long, is_map) = (short.len() > WIDEST, |item: &Value| item.as_map().is_some());
        match value {
            Value::Map(map) if is_long || map.values().any(is_map) => {
                self.marked(depth, sign, format!("{label}:"));
                map.iter().for_each(|(key, item)| self.whole(depth + 1, sign, key, item));
            }
            Value::List(items) if is_long || items.iter().any(is_map) => {
                self.marked(depth, sign, format!("{label}:"));
                items
                    .iter()
                    .enumerate()
                    .for_each(|(at, it)| self.whole(depth + 1, sign, &format!("[{at}]"), it));
            }
            Value::Text(text) | Value::Unknown(text) if text.trim_end().contains('\n') => {
                self.marked(depth, sign, format!("{label}: |"));
                self.note_unknown(value);
                text.lines().for_each(|line| self.marked(depth + 1, sign, line.replace('\t', "    ")));
            }
            _ => {
                self.marked(depth, sign, format!("{label}: {short}"));
                self.note_unknown(value);
            }
        }
    }

    /// Adds at least one line, the first of which has the label.
    pub fn difference(&mut self, depth: usize, label: &str, before: Option<&Value>, after: Option<&Value>) {
        match (before, after) {
            (None, None) => self.marked(depth, '~', label.to_owned()),
            (None, Some(new)) => self.whole(depth, '+', label, new),
            (Some(old), None) => self.whole(depth, '-', label, old),
            (Some(old), Some(new)) => match changed_parts(old, new).as_deref() {
                None => self.scalars(depth, label, old, new),
                Some([(step, was, now)]) => {
                    let dot = if old.as_map().is_some() { "." } else { "" };
                    self.difference(depth, &format!("{label}{dot}{step}"), *was, *now);
                }
                Some(parts) => {
                    self.marked(depth, '~', format!("{label}:"));
                    parts.iter().for_each(|(step, was, now)| self.difference(depth + 1, step, *was, *now));
                }
            },
        }
    }

    fn scalars(&mut self, depth: usize, label: &str, old: &Value, new: &Value) {
        if let (Some(was), Some(now)) = (text_of(old), text_of(new)) {
            if let Some((was, now)) = as_json(was).zip(as_json(now)).filter(|(was, now)| was != now) {
                self.marked(depth, '~', format!("{label} (JSON text):"));
                let parts =
                    changed_parts(&was, &now).unwrap_or_else(|| vec![("all".into(), Some(&was), Some(&now))]);
                return parts
                    .iter()
                    .for_each(|(step, was, now)| self.difference(depth + 1, step, *was, *now));
            }
            if let Some((was, now)) = as_base64(was).zip(as_base64(now)) {
                self.marked(depth, '~', format!("{label} (Base64 text):"));
                return self.text_lines(depth + 1, &was, &now);
            }
            if was.contains('\n') || now.contains('\n') {
                self.marked(depth, '~', format!("{label}:"));
                self.note_unknown(new);
                return self.text_lines(depth + 1, was, now);
            }
        }
        let (was, now) = (inline(old), inline(new));
        if was.len() + now.len() <= WIDEST {
            self.marked(depth, '~', format!("{label}: {was} → {now}"));
        } else {
            self.marked(depth, '~', format!("{label}:"));
            let [was, now] = abridged(&was, &now);
            self.marked(depth + 1, '-', was);
            self.marked(depth + 1, '+', now);
        }
        self.note_unknown(new);
    }

    fn text_lines(&mut self, depth: usize, old: &str, new: &str) {
        let (old, new) = old.strip_suffix('\n').zip(new.strip_suffix('\n')).unwrap_or((old, new));
        let [old, new] = [old, new].map(|text| text.split('\n').collect::<Vec<_>>());
        let mut shown = 0;
        for operation in group_diff_ops(operations(&old, &new), CONTEXT_LINES).into_iter().flatten() {
            let (tag, olds, news) = operation.as_tag_tuple();
            if tag == DiffTag::Equal && olds.start > shown {
                self.push(depth, ' ', DIM, format!("… {}", plural(olds.start - shown, "unchanged line")));
            }
            shown = if olds.is_empty() { shown } else { olds.end };
            let sides = match tag {
                DiffTag::Equal => [(' ', old.get(olds)), (' ', None)],
                _ => [('-', old.get(olds)), ('+', new.get(news))],
            };
            for (sign, lines) in sides {
                lines
                    .into_iter()
                    .flatten()
                    .for_each(|line| self.marked(depth, sign, line.replace('\t', "    ")));
            }
        }
        if old.len() > shown {
            self.push(depth, ' ', DIM, format!("… {}", plural(old.len() - shown, "unchanged line")));
        }
    }
}
