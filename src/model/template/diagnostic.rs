//! Faults and warnings about a file.

use std::sync::Arc;

use super::{SourceFile, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub span: Option<Span>,
    pub help: Option<String>,
    /// A second place that explains the first, with its label.
    pub related: Option<(Span, String)>,
    /// 0 for the report's own file, else one more than its place among the report's `others`.
    pub file: usize,
}

impl Diagnostic {
    pub fn error(span: Span, message: impl Into<String>) -> Self {
        Self { span: Some(span), ..Self::general(message) }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(span, message) }
    }

    /// An error about the file as a whole.
    pub fn general(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            message: message.into(),
            span: None,
            help: None,
            related: None,
            file: 0,
        }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        self.with_optional_help(Some(help.into()))
    }

    pub fn with_optional_help(self, help: Option<String>) -> Self {
        Self { help, ..self }
    }

    pub fn with_related(self, span: Span, label: impl Into<String>) -> Self {
        Self { related: Some((span, label.into())), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Everything found wrong with one file, and with those that it nests.
#[derive(Clone, Debug)]
pub struct Report {
    pub file: Arc<SourceFile>,
    pub diagnostics: Vec<Diagnostic>,
    /// Secrets, which no excerpt shows.
    pub hidden: Vec<Span>,
    /// Each with its own secrets.
    pub others: Vec<(Arc<SourceFile>, Vec<Span>)>,
}

impl Report {
    pub fn new(file: Arc<SourceFile>, diagnostics: Vec<Diagnostic>) -> Self {
        Self { file, diagnostics, hidden: Vec::new(), others: Vec::new() }
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }
}

impl std::error::Error for Report {}

/// Help that names the candidate nearest to a misspelt name, if one is near.
pub fn did_you_mean<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    nearest(name, candidates).map(|nearest| format!("did you mean `{}`?", nearest.as_ref()))
}

pub(super) fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    const LONGEST_NAME: usize = 255;
    if name.len() > LONGEST_NAME {
        return None;
    }
    let tolerance = (name.len() / 3).clamp(1, 4);
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(name.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, nearest)| nearest)
}
