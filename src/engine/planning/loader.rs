//! Supplies the templates that a plan asks for: nested stacks' own, and the results of transforms.

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::sync::Arc;

use crate::ambient::Ambient;
use crate::engine::error::{EngineError, Result};
use crate::engine::retry::read_retrying;
use crate::model::desired::{Answers, Child, ExternalValues, TemplateRequest};
use crate::model::plan::{Goal, TemplateGoal};
use crate::model::state::{StackRef, Target};
use crate::model::template::{Diagnostic, Document, INCLUDE, Report, SourceFile, beside};
use crate::model::value::{Map, Value};
use crate::provider::Registry;
use crate::source::files::read_bounded;
use crate::source::package;
use crate::source::package::{AssetManifest, Snippets};

const OFFLINE_REGION: &str = "us-east-1";

/// None offline.
#[derive(Clone, Copy)]
pub struct TemplateLoader<'a>(pub Option<(&'a StackRef, &'a Registry, &'a Ambient)>);

impl TemplateLoader<'_> {
    pub async fn supply(self, wanted: Vec<TemplateRequest>, goal: &mut Goal) -> Result<()> {
        let Goal::Template(TemplateGoal { document: root, children, .. }) = goal else { return Ok(()) };
        let (manifest, place) =
            (AssetManifest::of(&root.file.name), self.0.map(|(stack_ref, ..)| stack_ref.clone()));
        let published =
            manifest.and_then(|it| it.files(&place.unwrap_or_default())).map_err(EngineError::refused)?;
        // A template that is nested many times is read once.
        let mut fetched = HashMap::new();
        for wanted in wanted {
            match wanted {
                TemplateRequest::Child { address, location, parent } => {
                    // The CDK names a child by where it will upload it.
                    let local = published.iter().find(|file| location.ends_with(&format!("/{}", file.key)));
                    let (from, path) = local.map_or((&*parent.file.name, &location), |file| ("", &file.path));
                    let document = match fetched.entry((from.to_owned(), path.clone())) {
                        Entry::Occupied(known) => Clone::clone(known.get()),
                        Entry::Vacant(new) => new.insert(self.fetch(from, path).await?).clone(),
                    };
                    children.insert(address, Child { location: Some(location), document, stack_id: None });
                }
                TemplateRequest::Expansion { address, document, parameters } => {
                    let expanded = self.expand(&document, &parameters).await?;
                    match children.get_mut(&address) {
                        Some(child) => child.document = Ok(Some(expanded)),
                        None => *root = expanded,
                    }
                }
            }
        }
        Ok(())
    }

    /// The outer error is a fault in the file, the inner why there is none.
    async fn fetch(self, from: &str, location: &str) -> Result<Result<Option<Arc<Document>>, String>> {
        let is_remote = location.contains("://");
        let read = match self.0 {
            None if is_remote || location.contains("${") => return Ok(Ok(None)),
            Some((stack_ref, ..)) if is_remote && stack_ref.target == Target::Sandbox => Err(format!(
                "the sandbox does not reach S3 for {location}; rehearse with a relative path in its place"
            )),
            Some((stack_ref, registry, ambient)) if is_remote => {
                let bytes = read_retrying(ambient, || registry.aws().download(stack_ref, location)).await;
                bytes
                    .map(|bytes| (location.to_owned(), bytes))
                    .map_err(|error| format!("cannot read {location}: {}", error.message))
            }
            _ => beside(from, location)
                .and_then(|path| read_bounded(Path::new(&path)).map(|bytes| (path, bytes))),
        };
        match read {
            Ok((name, bytes)) => Ok(Ok(Some(Arc::new(Document::parse(SourceFile::decode(&name, &bytes)?)?)))),
            Err(why) => Ok(Err(why)),
        }
    }

    async fn expand(self, document: &Document, parameters: &Map) -> Result<Arc<Document>> {
        let (name, stack_ref) = (&document.file.name, self.0.map(|(stack_ref, ..)| stack_ref));
        let faults = |why: String| {
            EngineError::Faults(Report::new(
                document.file.clone(),
                why.lines().map(Diagnostic::general).collect(),
            ))
        };
        let mut template = package::as_json(document)?;
        let locations =
            package::locations(&template, parameters, &ExternalValues::new(stack_ref, &Answers::new()))
                .map_err(faults)?;
        let mut snippets = Snippets::new();
        for (written, location) in locations {
            let snippet = match &location {
                Value::Text(location) => self.fetch(name, location).await?.map_err(faults)?,
                _ => None,
            };
            let lacking = || match stack_ref {
                Some(_) => {
                    format!("the Location of an {INCLUDE} must follow from the parameters: {location}")
                }
                None => {
                    format!("{INCLUDE} of {location} cannot be read offline; `plan` checks such a template")
                }
            };
            let snippet = snippet.ok_or_else(|| faults(lacking()))?;
            let content = package::as_json(&snippet)?;
            if content.is_null() {
                return Err(faults(format!("the {INCLUDE} snippet {} is empty", snippet.file.name)));
            }
            snippets.insert(written, content);
        }
        package::splice(&mut template, &snippets).map_err(faults)?;
        let region = stack_ref.map_or(OFFLINE_REGION, |stack_ref| &stack_ref.region);
        let template = package::translate(template, name, parameters, region).await.map_err(faults)?;
        Ok(package::from_json(&template, document)?)
    }
}
