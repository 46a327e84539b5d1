//! A template's sections, typed, with every loop expanded.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{Expr, MapEntry, Parameter, Span};

#[derive(Clone, Debug, Default)]
pub struct Template {
    pub description: Option<String>,
    pub parameters: IndexMap<String, Parameter>,
    /// Each is a literal map of maps.
    pub mappings: IndexMap<String, Expr>,
    pub conditions: IndexMap<String, Condition>,
    pub rules: IndexMap<String, Rule>,
    pub resources: IndexMap<String, Resource>,
    pub outputs: IndexMap<String, TemplateOutput>,
    /// Resources that are declared but could not be read. A reference to one is no further fault.
    pub unreadable: HashSet<String>,
    /// Whether a loop or a transform was left unexpanded, so that any name may yet exist.
    pub incomplete: bool,
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub span: Span,
    pub test: Expr,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub condition: Option<Expr>,
    pub assertions: Vec<Assertion>,
}

#[derive(Clone, Debug)]
pub struct Assertion {
    pub test: Expr,
    pub description: Option<String>,
}

impl Assertion {
    /// What to say when it is false.
    pub fn breach(&self, rule: &str) -> String {
        format!(
            "rule `{rule}` is broken: {}",
            self.description.as_deref().unwrap_or("this assertion is false")
        )
    }
}

#[derive(Clone, Debug)]
pub struct Resource {
    /// The logical id.
    pub span: Span,
    pub resource_type: String,
    pub type_span: Span,
    pub condition: Option<String>,
    pub condition_span: Span,
    pub depends_on: Vec<(String, Span)>,
    pub properties: Vec<MapEntry>,
    pub metadata: Option<Expr>,
    pub deletion_policy: Option<Expr>,
    pub update_replace_policy: Option<Expr>,
    pub creation_policy: Option<Expr>,
    pub update_policy: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct TemplateOutput {
    pub condition: Option<String>,
    pub condition_span: Span,
    pub value: Expr,
    pub export_name: Option<Expr>,
}
