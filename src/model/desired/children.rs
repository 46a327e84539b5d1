//! The templates of nested stacks, which the engine loads at the planner's request.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::template::Document;
use crate::model::value::Map;

/// The templates of nested stacks, by address.
pub type Children = BTreeMap<String, Child>;

#[derive(Clone)]
pub struct Child {
    /// The TemplateURL that it answers. None answers any.
    pub location: Option<String>,
    /// None offline, for one that is not on this machine. An error says why it cannot be had.
    pub document: Result<Option<Arc<Document>>, String>,
    /// The ARN that it has in CloudFormation, from which it is being taken over.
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
    /// A template with its transforms carried out, for these parameters.
    Expansion {
        address: String,
        document: Arc<Document>,
        parameters: Map,
    },
}
