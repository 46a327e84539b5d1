//! Functions whose image is built from a Dockerfile, as `sam build` reads that from their Metadata.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::code::setting;
use super::{FUNCTION, ids_of};
use crate::model::eval::PartialEvaluator;
use crate::model::template::{Document, SourceFile};
use crate::model::value::Value;
use crate::source::package::ImageSource;
use crate::source::package::tree::{json_of, text_of};

/// The key in an expanded template's Metadata that lists them by logical id.
pub const IMAGES: &str = "Stackledger::Images";

#[derive(Clone, Serialize, Deserialize)]
pub struct FunctionImage {
    pub repository: String,
    /// The digest of its build context.
    pub tag: String,
    pub source: ImageSource,
}

impl FunctionImage {
    pub fn listed_in(document: &Document) -> BTreeMap<String, Self> {
        let listed = document.transform_note(IMAGES).map(json_of);
        listed.and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default()
    }

    pub fn give_to(&self, id: &str, template: &mut Json) {
        let Self { repository, tag, .. } = self;
        let uri =
            format!("${{AWS::AccountId}}.dkr.ecr.${{AWS::Region}}.${{AWS::URLSuffix}}/{repository}:{tag}");
        if let properties @ (Json::Null | Json::Object(_)) = &mut template["Resources"][id]["Properties"] {
            properties["ImageUri"] = json!({"Fn::Sub": uri});
        }
    }
}

/// `sam build` leaves the name of a local image in `ImageUri`. One in ECR, or a computed one, is used as it is.
fn is_built_here(template: &Json, id: &str) -> bool {
    let (metadata, uri) = (&template["Resources"][id]["Metadata"], setting(template, id, "ImageUri"));
    let is_local = |name: &str| !name.contains(".ecr") && !name.contains("{{resolve:");
    setting(template, id, "PackageType") == "Image"
        && ["DockerContext", "Dockerfile"].iter().any(|key| !metadata[key].is_null())
        && (uri.is_null() || uri.as_str().is_some_and(is_local))
}

/// By logical id.
pub fn image_sources(
    template: &Json,
    evaluator: &mut PartialEvaluator<'_>,
) -> Result<BTreeMap<String, ImageSource>, String> {
    let ids = ids_of(template, FUNCTION).into_iter().filter(|id| is_built_here(template, id));
    ids.map(|id| {
        let metadata = &template["Resources"][&id]["Metadata"];
        let keys = ["DockerContext", "Dockerfile", "DockerBuildTarget", "DockerBuildArgs"];
        let mut settings: Json = keys.into_iter().map(|key| (key, metadata[key].clone())).collect();
        settings["Architectures"] = setting(template, &id, "Architectures").clone();
        let document = SourceFile::decode("", text_of(settings).as_bytes()).and_then(Document::parse).ok();
        let settings = document.and_then(|it| evaluator.expected_value(&it.root));
        let settings = settings.ok_or_else(|| {
            format!("the plan must know how the image of {id} is built, and that cannot use a secret")
        })?;
        Ok((id.clone(), source_of(&settings).map_err(|what| format!("in the Metadata of {id}, {what}"))?))
    })
    .collect()
}

fn source_of(settings: &Value) -> Result<ImageSource, String> {
    let given = |key: &str| settings.get(key).filter(|value| **value != Value::Null);
    let text =
        |key: &str, value: &Value| value.scalar().map(str::to_owned).ok_or(format!("{key} must be a string"));
    let optional = |key: &str| given(key).map(|value| text(key, value)).transpose();
    let arguments = given("DockerBuildArgs").map(|it| it.as_map().ok_or("DockerBuildArgs must be a map"));
    let arguments = arguments.transpose()?.into_iter().flatten();
    let is_arm = given("Architectures").and_then(|it| it.get("0")?.scalar()) == Some("arm64");
    let mut source = ImageSource::default();
    source.directory = Some(optional("DockerContext")?.unwrap_or_else(|| ".".into()));
    (source.docker_file, source.docker_build_target) =
        (optional("Dockerfile")?, optional("DockerBuildTarget")?);
    source.docker_build_args =
        arguments.map(|(key, value)| Ok((key.clone(), text(key, value)?))).collect::<Result<_, String>>()?;
    source.platform = Some(if is_arm { "linux/arm64" } else { "linux/amd64" }.into());
    Ok(source)
}
