//! The text of a file, and positions in it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Diagnostic, Report};

pub const MAX_FILE_BYTES: usize = 128 << 20;

/// Byte offsets in [`SourceFile::text`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// The limit on a file's size keeps every offset within 32 bits.
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end.max(start) as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Spans merged and sorted, for quick tests of overlap.
pub(super) struct SpanSet(Vec<Span>);

impl SpanSet {
    pub fn new(spans: &[Span]) -> Self {
        let mut spans: Vec<_> = spans.iter().copied().filter(|span| span.start < span.end).collect();
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(spans)
    }

    pub fn overlaps(&self, span: Span) -> bool {
        let first = self.0.partition_point(|held| held.end <= span.start);
        self.0.get(first).is_some_and(|held| held.start < span.end)
    }
}

pub struct SourceFile {
    pub name: String,
    pub text: String,
}

impl SourceFile {
    /// Reads UTF-8, with or without a byte order mark, and UTF-16 with one.
    pub fn decode(name: &str, bytes: &[u8]) -> Result<Arc<Self>, Report> {
        let file = |text| Arc::new(Self { name: name.to_owned(), text });
        let refuse = |fault| Err(Report::new(file(String::new()), vec![fault]));
        if bytes.len() > MAX_FILE_BYTES {
            let message = format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
            return refuse(Diagnostic::general(message));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed {
            let fault = Diagnostic::general("the file is not valid UTF-8, nor UTF-16 with a byte order mark");
            return refuse(fault.with_help("save it as UTF-8"));
        }
        Ok(file(text.into_owned()))
    }
}

/// Leaves the text out, since it may hold secrets.
impl fmt::Debug for SourceFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("SourceFile").field("name", &self.name).finish_non_exhaustive()
    }
}
