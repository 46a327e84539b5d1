//! What a stack should become.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::engine;
use crate::engine::{EngineError, RequestKind};
use crate::model::state::{PlanOptions, Target};
use crate::model::template::{Document, SourceFile, read_bounded};

/// A stack with the template and parameters that it should have.
#[derive(Clone)]
#[must_use]
pub struct Request {
    stack: String,
    template: PathBuf,
    parameters: BTreeMap<String, Option<String>>,
    target: Option<Target>,
    pub(super) message: Option<String>,
}

impl Request {
    /// The template is read when the request is planned or deployed.
    pub fn new(stack: impl Into<String>, template: impl Into<PathBuf>) -> Self {
        Self {
            stack: stack.into(),
            template: template.into(),
            parameters: BTreeMap::new(),
            target: None,
            message: None,
        }
    }

    /// A parameter that is left out keeps the value that it was given before.
    pub fn parameter(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.parameters.insert(name.into(), Some(value.into()));
        self
    }

    /// Rehearses in the sandbox, where nothing runs for real.
    pub fn in_sandbox(self) -> Self {
        Self { target: Some(Target::Sandbox), ..self }
    }

    /// Why, for the record.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    pub(super) fn read(&self) -> engine::Result<engine::ChangeRequest> {
        let bytes = read_bounded(&self.template).map_err(EngineError::refused)?;
        let document = Document::parse(SourceFile::decode(&self.template.to_string_lossy(), &bytes)?)?;
        Ok(engine::ChangeRequest {
            stack: self.stack.clone(),
            target: self.target,
            kind: RequestKind::Deploy { document: Arc::new(document), tags: None },
            parameters: self.parameters.clone(),
            options: PlanOptions::default(),
            takeover: None,
        })
    }
}
