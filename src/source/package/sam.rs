//! Expands a SAM template with AWS's own translator, which is a Python package.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::process::Command;

use super::Asset;
use super::include::{declared, undeclare};
use crate::model::template::{SERVERLESS, beside};
use crate::model::value::{Map, Value, exact};
use crate::provider::process;
use crate::provider::process::ProcessError;

const TIME_LIMIT: Duration = Duration::from_mins(5);
/// The translator takes only places in S3, so a local path passes through it as one in this bucket.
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

/// Returns the paths by their stand-in keys. A key is the content's digest, because the translator names
/// a function's version and a layer after it.
fn stand_in(template: &mut Json, name: &str) -> Result<HashMap<String, String>, String> {
    let (mut paths, mut places) = (HashMap::new(), Vec::new());
    for (kind, property, zip) in LOCAL {
        places.push((format!("/Globals/{kind}/{property}"), zip));
        let resources = template["Resources"].as_object().into_iter().flatten();
        let own = resources.filter(|(_, resource)| resource["Type"] == format!("AWS::Serverless::{kind}"));
        places.extend(own.map(|(id, _)| (format!("/Resources/{id}/Properties/{property}"), zip)));
    }
    for (place, zip) in places {
        if let Some(Json::String(path)) = template.pointer_mut(&place)
            && !path.contains("://")
        {
            let key = Asset::at(Path::new(&beside(name, path)?), zip)?.digest()?;
            let own = std::mem::replace(path, format!("s3://{STAND_IN}/{key}"));
            paths.insert(key, own);
        }
    }
    Ok(paths)
}

fn put_back(json: &mut Json, paths: &HashMap<String, String>) {
    let in_map =
        [("S3Bucket", "S3Key"), ("Bucket", "Key")].iter().find(|(bucket, _)| json[bucket] == STAND_IN);
    let in_url = || json.as_str()?.strip_prefix("s3://")?.strip_prefix(STAND_IN)?.strip_prefix('/');
    match in_map.and_then(|(_, key)| json[key].as_str()).or_else(in_url).and_then(|key| paths.get(key)) {
        Some(path) => *json = path.as_str().into(),
        None => match json {
            Json::Array(items) => items.iter_mut().for_each(|item| put_back(item, paths)),
            Json::Object(members) => members.values_mut().for_each(|member| put_back(member, paths)),
            _ => {}
        },
    }
}

async fn run(request: &Json, region: &str) -> Result<Json, String> {
    let python = std::env::var("STACKLEDGER_PYTHON").ok().filter(|name| !name.is_empty());
    let python = python.unwrap_or_else(|| "python3".into());
    let advice = "run `pip install aws-sam-translator`, or set STACKLEDGER_PYTHON to a Python that has it";
    let mut command = Command::new(&python);
    command.args(["-c", include_str!("translate.py")]).env("AWS_DEFAULT_REGION", region);
    // It has nothing to ask of AWS.
    command
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env_remove("AWS_PROFILE")
        .env_remove("AWS_DEFAULT_PROFILE");
    let ran = process::run(command, "the SAM translator", exact::text(request).as_bytes(), TIME_LIMIT).await;
    let ran = ran.map_err(|trouble| match trouble {
        ProcessError::NotStarted(why) => format!("a SAM template needs AWS's translator: {why}; {advice}"),
        ProcessError::NoAnswer(why) => why,
    })?;
    let crashed =
        |_| process::with_stderr(format!("the SAM translator ended with {}", ran.status), &ran.stderr);
    let mut answer = exact::parse(&String::from_utf8_lossy(&ran.stdout)).map_err(crashed)?;
    if answer["missing"] == true {
        return Err(format!("a SAM template needs AWS's translator, which {python} lacks; {advice}"));
    }
    match answer["faults"].as_array() {
        Some(faults) => Err(faults.iter().filter_map(Json::as_str).collect::<Vec<_>>().join("\n")),
        None => Ok(answer["template"].take()),
    }
}

/// Leaves a template that does not declare the transform as it is. An error has a fault on each line.
pub async fn translate(
    mut template: Json,
    name: &str,
    parameters: &Map,
    region: &str,
) -> Result<Json, String> {
    if !declared(&template).iter().any(|transform| *transform == SERVERLESS) {
        return Ok(template);
    }
    undeclare(&mut template, |transform| *transform == SERVERLESS);
    let (others, paths) = (template.get("Transform").cloned(), stand_in(&mut template, name)?);
    let mut loops = Vec::new();
    if let Some(resources) = template.get_mut("Resources").and_then(Json::as_object_mut) {
        let is_published = |it: &Json| {
            it["Type"] == "AWS::Serverless::Application"
                && it["Properties"]["Location"].get("ApplicationId").is_some()
        };
        if let Some((id, _)) = resources.iter().find(|(_, resource)| is_published(resource)) {
            return Err(format!(
                "{id} comes from the Serverless Application Repository, which is not supported; give its template's path as Location"
            ));
        }
        // The translator does not know loops.
        let names: Vec<String> =
            resources.keys().filter(|id| id.starts_with("Fn::ForEach::")).cloned().collect();
        loops.extend(names.iter().filter_map(|name| resources.remove_entry(name)));
    }
    // It writes some parameters' values into the template, which is stored, so it gets no secret.
    let is_open =
        |name: &str| !template["Parameters"][name]["NoEcho"].to_string().to_lowercase().contains("true");
    let open = parameters.iter().filter_map(|(name, value)| match value {
        Value::Text(text) if is_open(name) => Some((name, text)),
        _ => None,
    });
    let request = json!({"parameters": open.collect::<HashMap<_, _>>(), "template": template});
    let mut expanded = run(&request, region).await?;
    put_back(&mut expanded, &paths);
    if let Some(resources) = expanded.get_mut("Resources").and_then(Json::as_object_mut) {
        resources.extend(loops);
    }
    expanded
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.extend(others.clone().map(|them| ("Transform".into(), them))));
    Ok(expanded)
}
