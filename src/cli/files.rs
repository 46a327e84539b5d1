//! Reads the files that users name.

use std::path::Path;
use std::sync::Arc;

use super::terminal;
use crate::engine::{EngineError, Result};
use crate::model::template::{Document, ParameterValues, SourceFile, parse_parameter_file, read_bounded};

pub fn read_text(path: &Path) -> Result<Arc<SourceFile>> {
    let bytes = read_bounded(path).map_err(EngineError::refused)?;
    Ok(SourceFile::decode(&path.to_string_lossy(), &bytes)?)
}

pub fn read_template(path: &Path) -> Result<Arc<Document>> {
    Ok(Arc::new(Document::parse(read_text(path)?)?))
}

pub fn read_parameters(path: &Path) -> Result<ParameterValues> {
    let (values, warnings) = parse_parameter_file(&read_text(path)?)?;
    terminal::note(&warnings.render());
    Ok(values)
}
