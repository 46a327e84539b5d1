//! The templates of nested stacks, which the engine loads at the planner's request.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::eval::TransformInput;
use crate::model::template::{Diagnostic, Document};

/// The templates of nested stacks, by address.
pub type Children = BTreeMap<String, Child>;

#[derive(Clone)]
pub struct Child {
    /// The TemplateURL that it was loaded from. None matches any TemplateURL.
    pub location: Option<String>,
    /// None offline for a remote template, and for an excluded one that cannot be expanded yet.
    /// An error says why it could not be loaded.
    pub document: Result<Option<Arc<Document>>, String>,
    /// Its ARN, if it is being imported from CloudFormation.
    pub stack_id: Option<String>,
}

/// A template that only I/O can supply. The root's address is empty.
#[derive(Clone)]
pub enum TemplateRequest {
    Child { address: String, location: String, parent: Arc<Document> },
    Expansion(Box<ExpansionRequest>),
}

/// Asks for the result of a template's transforms.
#[derive(Clone)]
pub struct ExpansionRequest {
    pub address: String,
    /// As it was written, or an expansion that is outdated.
    pub document: Arc<Document>,
    /// What has changed since that expansion was made.
    pub outdated_by: Option<String>,
    pub input: TransformInput,
    /// What is wrong with the parameters, which may be why a transform fails.
    pub faults: Vec<Diagnostic>,
}
