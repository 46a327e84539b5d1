//! A template as plain JSON, for transforms, and back.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use crate::model::template::{Document, Node, NodeKind, Report, SourceFile};
use crate::model::value::exact;

/// A number keeps its digits, as `exact` carries them. One that JSON lacks, such as `0644`, becomes text.
pub fn json_of(node: &Node) -> Json {
    match &node.kind {
        NodeKind::Null => Json::Null,
        NodeKind::Bool(flag) => Json::Bool(*flag),
        NodeKind::Number(digits) => exact::number_as_written(digits),
        NodeKind::Text(text) => Json::from(&**text),
        NodeKind::List(items) => items.iter().map(json_of).collect(),
        NodeKind::Map(pairs) => (pairs.iter())
            .map(|pair| match pair.value.scalar().and_then(|text| text.split_once('.')) {
                Some((resource, attribute)) if &*pair.key == "Fn::GetAtt" => {
                    (&*pair.key, [resource, attribute].into())
                }
                _ => (&*pair.key, json_of(&pair.value)),
            })
            .collect(),
    }
}

/// Fails on a fault that the JSON would hide, such as a key that is given twice.
pub fn as_json(document: &Document) -> Result<Json, Report> {
    let report = Report::new(document.file.clone(), document.diagnostics().to_vec());
    if report.has_errors() {
        Err(Report { hidden: document.no_echo_spans(), ..report })
    } else {
        let mut json = json_of(&document.root);
        json.sort_all_objects();
        Ok(json)
    }
}

pub(super) fn text_of(mut json: Json) -> String {
    json.sort_all_objects();
    exact::unmark(format!("{json:#}\n"))
}

pub fn from_json(expanded: &Json, original: &Document) -> Result<Document, Report> {
    let file = SourceFile::decode(&original.file.name, text_of(expanded.clone()).as_bytes())?;
    Ok(Document::parse(file)?.expanded_from(Some(original.file.clone())))
}

/// Notes something in a template's Metadata.
pub fn note(template: &mut Json, key: &str, value: Json) {
    if !template["Metadata"].is_object() {
        template["Metadata"] = json!({});
    }
    template["Metadata"][key] = value;
}

/// The members of what is one thing or a list of them.
pub(super) fn listed(json: &Json) -> &[Json] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

pub(super) fn is_function(key: &str) -> bool {
    key == "Ref" || key.starts_with("Fn::")
}

/// What is named by a Ref, or in the text of an `Fn::Sub`.
pub fn names_in(json: &Json) -> BTreeSet<String> {
    let members = match json {
        Json::Array(items) => return items.iter().flat_map(names_in).collect(),
        Json::Object(members) => members.values(),
        _ => return BTreeSet::new(),
    };
    let text = listed(&json["Fn::Sub"]).first().and_then(Json::as_str).unwrap_or_default();
    let variables = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.trim()));
    variables.chain(json["Ref"].as_str()).map(str::to_owned).chain(members.flat_map(names_in)).collect()
}
