//! The templates of nested stacks, which the engine loads at the planner's request.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::template::Document;
use crate::model::value::Map;

/// The templates of nested stacks, by address.
pub type Children = BTreeMap<String, Child>;

#[derive(Clone)]
pub struct Child {
    /// The TemplateURL that it was loaded from. None matches any TemplateURL.
    pub location: Option<String>,
    /// None offline, for a remote template. An error says why it could not be loaded.
    pub document: Result<Option<Arc<Document>>, String>,
    /// Its ARN, if it is being imported from CloudFormation.
    pub stack_id: Option<String>,
}

/// A template that only I/O can supply. The root's address is empty.
#[derive(Clone)]
pub enum TemplateRequest {
    Child {
        address: String,
        location: String,
        parent: Arc<Document>,
    },
    /// The result of running a template's transforms with these parameters.
    Expansion {
        address: String,
        document: Arc<Document>,
        parameters: Map,
    },
}
