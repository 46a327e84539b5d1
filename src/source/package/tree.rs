//! A template as plain JSON, for transforms, and back.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::model::template::{Document, Node, NodeKind, Report, SourceFile};
use crate::model::value::{Masked, Value};

/// A number stays one only if any reader would give its digits back; `1.10` and `0644` become text.
fn json_of(node: &Node) -> Json {
    match &node.kind {
        NodeKind::Null => Json::Null,
        NodeKind::Bool(flag) => Json::Bool(*flag),
        NodeKind::Number(digits) => {
            let whole = digits.parse::<i64>().ok().map(Json::from);
            let number = whole.or_else(|| digits.parse::<f64>().ok().map(Json::from));
            number
                .filter(|number| number.as_number().is_some_and(|it| it.to_string() == **digits))
                .unwrap_or_else(|| Json::from(&**digits))
        }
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

pub fn from_json(expanded: &Json, original: &Document) -> Result<Arc<Document>, Report> {
    let text = serde_json::to_string_pretty(&Masked(&Value::from_json(expanded.clone()))).unwrap_or_default();
    let file = SourceFile::decode(&original.file.name, (text + "\n").as_bytes())?;
    Ok(Arc::new(Document::parse(file)?.expanded_from(Some(original.file.clone()))))
}
