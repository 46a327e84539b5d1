//! Supplies the templates that a plan asks for: nested stacks' own, and the results of transforms.

mod macros;
mod transforms;

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::sync::Arc;

use crate::ambient::Ambient;
use crate::engine::error::{EngineError, Result};
use crate::engine::retry::read_retrying;
use crate::model::desired::{Answers, Child, TemplateRequest};
use crate::model::plan::{Goal, TemplateGoal};
use crate::model::state::{Objects, PlanOptions, StackRef, Target};
use crate::model::template::{Document, SourceFile, beside};
use crate::provider::Registry;
use crate::source::files::read_bounded;
use crate::source::package::AssetManifest;

/// None offline.
#[derive(Clone, Copy)]
pub struct TemplateLoader<'a>(pub Option<LoaderContext<'a>>);

#[derive(Clone, Copy)]
pub struct LoaderContext<'a> {
    pub stack_ref: &'a StackRef,
    pub registry: &'a Registry,
    pub ambient: &'a Ambient,
    pub answers: &'a Answers,
    pub options: &'a PlanOptions,
    pub objects: &'a Objects,
    pub image_repository: Option<&'a str>,
}

impl TemplateLoader<'_> {
    pub async fn supply(self, wanted: Vec<TemplateRequest>, goal: &mut Goal) -> Result<()> {
        let Goal::Template(TemplateGoal { document: root, children, .. }) = goal else { return Ok(()) };
        let (manifest, place) = (AssetManifest::of(&root.file.name), self.0.map(|it| it.stack_ref.clone()));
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
                TemplateRequest::Expansion(request) => {
                    match (self.expand(&request).await?, children.get_mut(&request.address)) {
                        (expanded, Some(child)) => child.document = Ok(expanded),
                        (Some(expanded), None) => *root = expanded,
                        (None, None) => {}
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
            Some(LoaderContext { stack_ref, .. }) if is_remote && stack_ref.target == Target::Sandbox => {
                Err(format!(
                    "the sandbox does not reach S3 for {location}; rehearse with a relative path in its place"
                ))
            }
            Some(LoaderContext { stack_ref, registry, ambient, .. }) if is_remote => {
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

    fn excludes(self, address: &str) -> bool {
        let around = address.match_indices('/').map(|(at, _)| &address[..at]);
        around
            .chain([address])
            .any(|it| self.0.is_some_and(|online| online.options.exclude.iter().any(|own| own == it)))
    }
}
