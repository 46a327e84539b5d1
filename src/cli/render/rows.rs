//! Prints rows as they arrive, as text, JSON or CSV, in bounded memory.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::ControlFlow;

use clap::ValueEnum;
use serde_json::Value as Json;
use unicode_width::UnicodeWidthStr;

use crate::app::Sink;
use crate::cli::terminal;
use crate::cli::terminal::{BOLD, clean, clean_lines, json_line};

use crate::model::value::Value;

const CHUNK_BYTES: usize = 64 * 1024;
/// The widths of a table's columns come from its first rows: this many, or this many bytes.
const SAMPLE: (usize, usize) = (1000, 4 << 20);
/// A longer value is printed whole, and pushes the rest of its own line along.
const WIDEST: usize = 80;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum RowFormat {
    #[default]
    Text,
    Json,
    Csv,
}

/// Standard output, written in chunks of whole lines.
#[derive(Default)]
pub struct LineWriter(String);

impl LineWriter {
    pub fn push(&mut self, line: &str) -> ControlFlow<()> {
        self.0.extend([line, "\n"]);
        if self.0.len() > CHUNK_BYTES {
            self.flush();
        }
        if terminal::stdout_is_closed() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn flush(&mut self) {
        terminal::print(&std::mem::take(&mut self.0));
    }
}

/// A value with no quotes. Null is empty.
pub fn plain(value: &Json) -> Cow<'_, str> {
    match value {
        Json::Null => "".into(),
        other => Value::from_json(other.clone()).to_string().into(),
    }
}

pub struct Printer {
    format: RowFormat,
    names: Vec<String>,
    pub count: usize,
    out: LineWriter,
    /// The first rows of a table, or the last object of an array, which may yet need a comma.
    held: Vec<Vec<String>>,
    held_bytes: usize,
    widths: Option<Vec<usize>>,
}

impl Printer {
    pub fn new(format: RowFormat) -> Self {
        let (names, held) = (Vec::new(), Vec::new());
        Self { format, names, count: 0, out: LineWriter::default(), held, held_bytes: 0, widths: None }
    }

    pub fn finish(mut self) {
        let _ = match self.format {
            RowFormat::Text => self.release_table(),
            RowFormat::Json => match self.held.pop() {
                Some(last) => self.out.push(&format!("{}\n]", last.concat())),
                None => self.out.push("[]"),
            },
            RowFormat::Csv => ControlFlow::Continue(()),
        };
        self.out.flush();
    }

    fn release_table(&mut self) -> ControlFlow<()> {
        let rows = std::mem::take(&mut self.held);
        let widths = self.widths.get_or_insert_with(|| {
            let header: Vec<String> = self.names.iter().map(|name| clean(name).into_owned()).collect();
            let widest = |at| {
                rows.iter()
                    .chain([&header])
                    .filter_map(|row| row.get(at))
                    .map(|cell: &String| cell.width())
                    .max()
            };
            let widths: Vec<usize> =
                (0..header.len()).map(|at| widest(at).unwrap_or(0).min(WIDEST)).collect();
            let _ = self.out.push(&format!("{BOLD}{}{BOLD:#}", aligned(&header, &widths)));
            widths
        });
        rows.iter().try_for_each(|row| self.out.push(&aligned(row, widths)))
    }
}

fn aligned(cells: &[String], widths: &[usize]) -> String {
    let mut line = String::new();
    for (cell, width) in cells.iter().zip(widths) {
        let _ = write!(line, "{cell}{:1$}  ", "", width.saturating_sub(cell.width()));
    }
    line.trim_end().to_owned()
}

/// A spreadsheet would run text that starts like a formula.
fn csv_line(values: &[Json]) -> String {
    let defused = |value: &Json| match value {
        Json::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
            format!("'{}", clean_lines(text))
        }
        other => clean_lines(&plain(other)),
    };
    let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    let _ = writer.write_record(values.iter().map(defused));
    let line = String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned();
    line.strip_suffix('\n').unwrap_or(&line).to_owned()
}

/// Numbers the repeats, since an object holds each key once.
fn distinct(names: Vec<String>) -> Vec<String> {
    let mut keys: Vec<String> = Vec::new();
    for name in &names {
        let numbered = (2..).map(|n| format!("{name}_{n}")).filter(|key| !names.contains(key));
        let free = std::iter::once(name.clone()).chain(numbered).find(|key| !keys.contains(key));
        keys.extend(free);
    }
    keys
}

impl Sink for Printer {
    fn columns(&mut self, names: Vec<String>) {
        if self.format == RowFormat::Csv {
            let _ = self.out.push(&csv_line(&names.iter().cloned().map(Json::from).collect::<Vec<_>>()));
        }
        self.names = match self.format {
            RowFormat::Json => distinct(names).iter().map(json_line).collect(),
            _ => names,
        };
    }

    fn row(&mut self, values: Vec<Json>) -> ControlFlow<()> {
        self.count += 1;
        match self.format {
            RowFormat::Csv => self.out.push(&csv_line(&values)),
            RowFormat::Json => {
                let members =
                    self.names.iter().zip(&values).map(|(key, value)| format!("{key}: {}", json_line(value)));
                let object = format!("  {{{}}}", members.collect::<Vec<_>>().join(", "));
                let before = self.held.pop().map_or("[".to_owned(), |last| last.concat() + ",");
                self.held.push(vec![object]);
                self.out.push(&before)
            }
            RowFormat::Text => {
                let cells: Vec<String> =
                    values.iter().map(|value| clean(&plain(value)).into_owned()).collect();
                self.held_bytes += cells.iter().map(String::len).sum::<usize>();
                self.held.push(cells);
                let sampled = self.count >= SAMPLE.0 || self.held_bytes >= SAMPLE.1;
                if sampled { self.release_table() } else { ControlFlow::Continue(()) }
            }
        }
    }
}

/// Passes rows on without their last columns, which repeat for each stack and are kept for a table of their own.
pub struct ByStack<'s> {
    rows: &'s mut dyn Sink,
    split_off: usize,
    stack_at: usize,
    names: Vec<String>,
    stacks: BTreeMap<String, Vec<Json>>,
}

impl<'s> ByStack<'s> {
    pub fn new(rows: &'s mut dyn Sink, split_off: usize) -> Self {
        Self { rows, split_off, stack_at: 0, names: Vec::new(), stacks: BTreeMap::new() }
    }

    /// The header and rows of that table, if there is one.
    pub fn summary(self) -> Option<(Vec<String>, Vec<Vec<Json>>)> {
        let row = |(stack, values): (String, Vec<Json>)| [vec![stack.into()], values].concat();
        let header = [vec!["stack".to_owned()], self.names].concat();
        (!self.stacks.is_empty()).then(|| (header, self.stacks.into_iter().map(row).collect()))
    }
}

impl Sink for ByStack<'_> {
    fn columns(&mut self, mut names: Vec<String>) {
        self.stack_at = names.iter().position(|name| name == "stack").unwrap_or(0);
        self.names = names.split_off(names.len().saturating_sub(self.split_off));
        self.rows.columns(names);
    }

    fn row(&mut self, mut values: Vec<Json>) -> ControlFlow<()> {
        let own = values.split_off(values.len().saturating_sub(self.split_off));
        if let Some(stack) = values.get(self.stack_at).filter(|_| !own.is_empty()) {
            self.stacks.insert(plain(stack).into_owned(), own);
        }
        self.rows.row(values)
    }
}

/// Gives a sink a whole table.
pub fn pour(sink: &mut dyn Sink, (names, rows): (Vec<String>, Vec<Vec<Json>>)) {
    sink.columns(names);
    let _ = rows.into_iter().try_for_each(|row| sink.row(row));
}
