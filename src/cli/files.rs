//! Reads the files that users name.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::terminal;
use crate::engine::{Error, Result};
use crate::template::{Document, MAX_FILE_BYTES, ParameterValues, SourceFile, parse_parameter_file};

pub fn read_text(path: &Path) -> Result<Arc<SourceFile>> {
    let mut bytes = Vec::new();
    // One byte past the limit is enough for the refusal, however large the file is.
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| Error::refused(format!("cannot read {}: {error}", path.display())))?;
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
