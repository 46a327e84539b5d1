//! Finds what only the CloudFormation service can expand: macros and modules.

use serde_json::Value as Json;

use super::{INCLUDE, LANGUAGE_EXTENSIONS, Node, NodeKind, SERVERLESS, transform_name};

const MODULE: &str = "::MODULE";
const CALL: &str = "Fn::Transform";

pub fn is_macro(name: &str) -> bool {
    ![INCLUDE, LANGUAGE_EXTENSIONS, SERVERLESS].contains(&name)
}

/// Whether a template as it is written may have a macro or a module.
pub(super) fn names_a_macro(root: &Node) -> bool {
    fn calls(node: &Node, key: &str) -> bool {
        let listed = node.get(key).map_or(&[][..], super::transforms::listed_transforms);
        listed.iter().filter_map(transform_name).any(is_macro)
    }
    fn anywhere(node: &Node) -> bool {
        match &node.kind {
            NodeKind::List(items) => items.iter().any(anywhere),
            NodeKind::Map(pairs) => calls(node, CALL) || pairs.iter().any(|pair| anywhere(&pair.value)),
            NodeKind::Text(text) => text.ends_with(MODULE),
            _ => false,
        }
    }
    calls(root, "Transform") || anywhere(root)
}

/// Each call of a macro under an `Fn::Transform`, at any depth.
pub fn macro_calls(json: &Json) -> Vec<&Json> {
    match json {
        Json::Array(items) => items.iter().flat_map(macro_calls).collect(),
        Json::Object(members) => {
            let own = json[CALL].as_array().map_or(std::slice::from_ref(&json[CALL]), Vec::as_slice);
            let own = own.iter().filter(|call| call["Name"].as_str().is_some_and(is_macro));
            own.chain(members.values().flat_map(macro_calls)).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a template has a module, or calls a macro below its top.
pub fn calls_cloudformation(template: &Json) -> bool {
    let mut resources = template["Resources"].as_object().into_iter().flat_map(|it| it.values());
    resources.any(|it| it["Type"].as_str().is_some_and(|kind| kind.ends_with(MODULE)))
        || !macro_calls(template).is_empty()
}
