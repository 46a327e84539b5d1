//! `Code.ZipFile`, which is source text, as the archive that Lambda takes.

use std::io::{Cursor, Write};

use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{DateTime, ZipWriter};

use crate::model::value::Map;
use crate::provider::controller::{Result, required};
use crate::provider::{ErrorCode, HandlerError};

const PYTHON_RESPONSE: &str = include_str!("cfnresponse.py");
const NODE_RESPONSE: &str = include_str!("cfn-response.js");

/// The source under the name that the handler gives, then the response module if the source mentions it.
fn members<'s>(source: &'s str, runtime: &str, handler: &str) -> Option<Vec<(String, &'s str)>> {
    let module = handler.rsplit_once('.').map_or("index", |(module, _)| module);
    let (own, mention, text, places): (_, _, _, &[&str]) = if runtime.starts_with("python") {
        (module.replace('.', "/") + ".py", "cfnresponse", PYTHON_RESPONSE, &["cfnresponse.py"])
    } else if runtime.starts_with("nodejs") {
        (
            format!("{module}.js"),
            "cfn-response",
            NODE_RESPONSE,
            &["cfn-response.js", "node_modules/cfn-response.js"],
        )
    } else {
        return None;
    };
    let response = places.iter().filter(|place| source.contains(mention) && **place != own);
    Some(
        [(own.clone(), source)]
            .into_iter()
            .chain(response.map(|place| ((*place).to_owned(), text)))
            .collect(),
    )
}

fn zipped(members: Vec<(String, &str)>) -> ZipResult<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options =
        SimpleFileOptions::default().last_modified_time(DateTime::default()).unix_permissions(0o644);
    for (name, text) in members {
        archive.start_file(name, options)?;
        archive.write_all(text.as_bytes())?;
    }
    Ok(archive.finish()?.into_inner())
}

/// The same source and properties give the same bytes.
pub fn archive(source: &str, function: &Map) -> Result<Vec<u8>> {
    let invalid = |why| HandlerError::new(ErrorCode::InvalidRequest, why);
    let runtime = required(function, "Runtime")?;
    let members = members(source, runtime, required(function, "Handler")?)
        .ok_or_else(|| invalid(format!("Code.ZipFile needs a Python or Node.js runtime, not {runtime}")))?;
    zipped(members).map_err(|error| invalid(format!("cannot zip Code.ZipFile: {error}")))
}
