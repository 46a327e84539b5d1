//! The manifest of assets that the CDK writes beside a stack's template.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use crate::model::state::StackRef;
use crate::model::template::{SourceFile, beside};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AssetManifest {
    #[serde(skip)]
    pub name: String,
    files: BTreeMap<String, File>,
    docker_images: BTreeMap<String, serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct File {
    source: AssetSource,
    destinations: BTreeMap<String, Destination>,
}

#[derive(Deserialize)]
struct AssetSource {
    /// None for an asset that a program makes.
    path: Option<String>,
    packaging: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Destination {
    bucket_name: String,
    object_key: String,
}

/// A file or folder, and where a template expects it in S3.
#[derive(Serialize, Deserialize)]
pub struct CdkFile {
    pub path: String,
    pub zip: bool,
    pub bucket: String,
    pub key: String,
}

impl AssetManifest {
    /// An empty one for a template that has none.
    pub fn of(template: &str) -> Result<Self, String> {
        let Some(stem) = template.strip_suffix(".template.json") else { return Ok(Self::default()) };
        let name = format!("{stem}.assets.json");
        let bytes = match std::fs::read(&name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(|error| format!("cannot read {name}: {error}"))?,
        };
        let file = SourceFile::decode(&name, &bytes).map_err(|report| report.to_string())?;
        let manifest = serde_json::from_str(&file.text)
            .map_err(|error| format!("{name} is no manifest of assets: {error}"))?;
        Ok(Self { name, ..manifest })
    }

    pub fn has_images(&self) -> bool {
        !self.docker_images.is_empty()
    }

    pub fn files(&self, stack_ref: &StackRef) -> Result<Vec<CdkFile>, String> {
        let placed = |text: &str| {
            let text = text
                .replace("${AWS::AccountId}", stack_ref.account_id())
                .replace("${AWS::Region}", &stack_ref.region);
            text.replace("${AWS::Partition}", stack_ref.partition())
        };
        let destinations =
            self.files.iter().flat_map(|(id, file)| file.destinations.values().map(move |to| (id, file, to)));
        destinations
            .map(|(id, file, to)| {
                let made = || {
                    format!("the asset {id} of {} is made by a program, which is not supported", self.name)
                };
                Ok(CdkFile {
                    path: beside(&self.name, file.source.path.as_ref().ok_or_else(made)?)?,
                    zip: file.source.packaging.as_deref() == Some("zip"),
                    bucket: placed(&to.bucket_name),
                    key: placed(&to.object_key),
                })
            })
            .collect()
    }
}
