//! Templates in the ledger's store of blobs: readable, and sealed too if they hold a secret.

use std::sync::Arc;

use super::{Error, Result};
use crate::diff::Blueprint;
use crate::ledger::{Ledger, LedgerError};
use crate::seal::{Keyring, sha256};
use crate::state::StoredTemplate;
use crate::template::{Document, SourceFile};

/// The reference to a template, and the blobs that it names, by hash.
pub fn store(blueprint: &Blueprint, keys: &Keyring) -> Result<(StoredTemplate, Vec<(String, String)>)> {
    let file = &blueprint.document.file;
    // Postgres cannot store NUL. The parsers accept it nowhere but in a comment.
    let mut bodies = vec![blueprint.readable_text().replace('\0', " ")];
    if blueprint.holds_secret() {
        let sealed = keys.seal_bytes(file.text.as_bytes())?;
        bodies.push(serde_json::to_string(&sealed).map_err(|error| Error::Failed(error.to_string()))?);
    }
    let blobs: Vec<(String, String)> = bodies.into_iter().map(|body| (sha256(&body), body)).collect();
    let mut hashes = blobs.iter().map(|(hash, _)| hash.clone());
    let stored = StoredTemplate {
        name: file.name.clone(),
        readable: hashes.next().unwrap_or_default(),
        sealed: hashes.next(),
        ..StoredTemplate::default()
    };
    Ok((stored, blobs))
}

pub async fn load(stored: &StoredTemplate, ledger: &Ledger, keys: &Keyring) -> Result<Arc<Document>> {
    let bytes = match &stored.sealed {
        None => ledger.blob(&stored.readable).await?.into_bytes(),
        Some(hash) => {
            let sealed = serde_json::from_str(&ledger.blob(hash).await?)
                .map_err(|error| LedgerError::Damaged(error.to_string()))?;
            keys.open_bytes(&sealed)
                .map_err(|error| Error::refused(format!("the stored template holds a secret: {error}")))?
        }
    };
    Ok(Arc::new(Document::parse(SourceFile::decode(&stored.name, &bytes)?)?))
}
