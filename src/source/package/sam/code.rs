//! Carries local paths through the translator, which takes only places in S3.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use super::{FUNCTION, ids_of};
use crate::model::desired::LOCAL_PATH;

/// A local path passes through the translator as a place in this bucket.
const STAND_IN: &str = "stackledger-local-path";
/// Each serverless type with its property that may be a local path, and whether a plain file is zipped.
const LOCAL: [(&str, &str, bool); 7] = [
    ("Api", "DefinitionUri", false),
    ("Function", "CodeUri", true),
    ("GraphQLApi", "SchemaUri", false),
    ("HttpApi", "DefinitionUri", false),
    ("LayerVersion", "ContentUri", true),
    ("StateMachine", "DefinitionUri", false),
    ("WebSocketApi", "DefinitionUri", false),
];

/// Gives the digest of a path as the template writes it, zipped or not.
pub type Digests<'a> = &'a (dyn Fn(&str, bool) -> Result<String, String> + Sync);

/// A function's own property, or else that of `Globals`.
pub(super) fn setting<'t>(template: &'t Json, id: &str, name: &str) -> &'t Json {
    let own = &template["Resources"][id]["Properties"][name];
    if own.is_null() { &template["Globals"]["Function"][name] } else { own }
}

/// As with `sam deploy`, a function that names no code gets the template's folder.
pub fn default_to_folder(template: &mut Json) {
    for id in ids_of(template, FUNCTION) {
        let has_code =
            ["CodeUri", "InlineCode", "ImageUri"].iter().any(|name| !setting(template, &id, name).is_null());
        if !has_code
            && setting(template, &id, "PackageType") != "Image"
            && let properties @ (Json::Null | Json::Object(_)) = &mut template["Resources"][&id]["Properties"]
        {
            properties["CodeUri"] = json!(".");
        }
    }
}

/// Returns the paths by their stand-in keys. A key is the content's digest, because the translator names
/// a function's version and a layer after it.
pub fn stand_in(template: &mut Json, digests: Digests<'_>) -> Result<HashMap<String, String>, String> {
    let (mut paths, mut places) = (HashMap::new(), Vec::new());
    for (kind, property, zip) in LOCAL {
        places.push((format!("/Globals/{kind}/{property}"), zip));
        let own = ids_of(template, &format!("AWS::Serverless::{kind}")).into_iter();
        places.extend(own.map(|id| (format!("/Resources/{id}/Properties/{property}"), zip)));
    }
    let mut keys = HashMap::new();
    for (place, zip) in places {
        if let Some(Json::String(path)) = template.pointer_mut(&place)
            && !path.contains("://")
        {
            let key = keys.entry((path.clone(), zip)).or_insert_with(|| digests(path, zip)).clone()?;
            let own = std::mem::replace(path, format!("s3://{STAND_IN}/{key}"));
            paths.insert(key, own);
        }
    }
    Ok(paths)
}

pub fn put_back(json: &mut Json, paths: &HashMap<String, String>) {
    let in_map =
        [("S3Bucket", "S3Key"), ("Bucket", "Key")].iter().find(|(bucket, _)| json[bucket] == STAND_IN);
    let in_url = || json.as_str()?.strip_prefix("s3://")?.strip_prefix(STAND_IN)?.strip_prefix('/');
    match in_map.and_then(|(_, key)| json[key].as_str()).or_else(in_url).and_then(|key| paths.get(key)) {
        Some(path) => match (json.as_object_mut().filter(|members| members.len() > 2), in_map) {
            (Some(members), Some((bucket, key))) => {
                members.retain(|name, _| name != bucket && name != key);
                members.insert(LOCAL_PATH.into(), path.as_str().into());
            }
            _ => *json = path.as_str().into(),
        },
        None => match json {
            Json::Array(items) => items.iter_mut().for_each(|item| put_back(item, paths)),
            Json::Object(members) => members.values_mut().for_each(|member| put_back(member, paths)),
            _ => {}
        },
    }
}
