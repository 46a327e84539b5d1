//! `AWS::Include`: puts snippets in the places that name them.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use crate::model::eval::{Arguments, Scope, bind};
use crate::model::template::{Document, INCLUDE, SourceFile};
use crate::model::value::{Map, Value};

/// By their `Location` as it is written.
pub type Snippets = HashMap<String, Json>;

fn location(transform: &Json) -> Option<&Json> {
    (transform["Name"] == INCLUDE).then(|| &transform["Parameters"]["Location"])
}

fn find<'t>(json: &'t Json, found: &mut Vec<&'t Json>) {
    match json {
        Json::Array(items) => items.iter().for_each(|item| find(item, found)),
        Json::Object(members) => {
            found.extend(members.get("Fn::Transform").and_then(location));
            members.values().for_each(|member| find(member, found));
        }
        _ => {}
    }
}

/// The transforms that a template declares at its top.
pub(super) fn declared(template: &Json) -> &[Json] {
    match &template["Transform"] {
        Json::Null => &[],
        Json::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

pub(super) fn undeclare(template: &mut Json, is_done: impl Fn(&Json) -> bool) {
    let rest: Vec<Json> = declared(template).iter().filter(|it| !is_done(it)).cloned().collect();
    if let Some(sections) = template.as_object_mut() {
        sections.remove("Transform");
        sections.extend((!rest.is_empty()).then(|| ("Transform".to_owned(), rest.into())));
    }
}

/// Each `Location` as it is written, with its value for these parameters.
pub fn locations(
    template: &Json,
    parameters: &Map,
    scope: &dyn Scope,
) -> Result<Vec<(String, Value)>, String> {
    let mut written: Vec<&Json> = declared(template).iter().filter_map(location).collect();
    find(template, &mut written);
    let evaluate = |written: &Json| {
        let mut alone = json!({"Outputs": {"Location": {"Value": written}}});
        ["Parameters", "Mappings", "Conditions"]
            .iter()
            .for_each(|section| alone[section] = template[section].clone());
        let document = Document::parse(SourceFile::decode("", alone.to_string().as_bytes()).ok()?).ok()?;
        let arguments = Arguments { given: parameters.clone(), lenient: true, ..Arguments::default() };
        let (bound, _) = bind(&document, &arguments, scope);
        let value = bound.evaluate(&bound.template.outputs.get("Location")?.value, scope).value?;
        matches!(value, Value::Text(_) | Value::Unknown(_)).then_some(value)
    };
    let refusal = || format!("{INCLUDE} needs a Location that is a path or an S3 URL, and no secret");
    written.into_iter().map(|it| Ok((it.to_string(), evaluate(it).ok_or_else(refusal)?))).collect()
}

/// A map joins the keys beside it. Anything else takes the place of a map that has no others.
fn merge(into: &mut Json, location: &str, snippet: &Json) -> Result<(), String> {
    let Json::Object(members) = into else { return Ok(()) };
    match snippet {
        Json::Object(added) => {
            if let Some(key) = added.keys().find(|key| members.contains_key(*key)) {
                return Err(format!(
                    "the snippet {location} has the key `{key}`, which its place has already"
                ));
            }
            members.extend(added.clone());
        }
        other if members.is_empty() => *into = other.clone(),
        _ => return Err(format!("the snippet {location} must be a map, as there are keys beside it")),
    }
    Ok(())
}

fn splice_within(json: &mut Json, snippets: &Snippets) -> Result<(), String> {
    match json {
        Json::Array(items) => items.iter_mut().try_for_each(|item| splice_within(item, snippets)),
        Json::Object(members) => {
            members.values_mut().try_for_each(|member| splice_within(member, snippets))?;
            let written = members.get("Fn::Transform").and_then(location).map(Json::to_string);
            let Some((written, snippet)) = written.and_then(|written| snippets.get_key_value(&written))
            else {
                return Ok(());
            };
            members.remove("Fn::Transform");
            merge(json, written, snippet)
        }
        _ => Ok(()),
    }
}

pub fn splice(template: &mut Json, snippets: &Snippets) -> Result<(), String> {
    splice_within(template, snippets)?;
    let written: Vec<String> = declared(template).iter().filter_map(location).map(Json::to_string).collect();
    undeclare(template, |transform| location(transform).is_some());
    let mut found = written.iter().filter_map(|written| snippets.get_key_value(written));
    found.try_for_each(|(written, snippet)| merge(template, written, snippet))
}
