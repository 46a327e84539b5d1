//! Policy documents, which AWS gives back in a spelling of its own.

use serde_json::Value as Json;

use super::values::from_document;
use crate::model::value::{Value, exact};

/// One spelling for all that AWS takes to be the same policy.
fn canonical(json: Json, key: &str) -> Json {
    match json {
        Json::Object(members)
            if key == "Principal" && members.len() == 1 && members.get("AWS") == Some(&"*".into()) =>
        {
            "*".into()
        }
        Json::Object(members) => {
            let is_implied = |name: &str, member: &Json| {
                (name == "Sid" && *member == "") || (name == "Version" && *member == "2008-10-17")
            };
            let said = members.into_iter().filter(|(name, member)| !is_implied(name, member));
            said.map(|(name, member)| (name.clone(), canonical(member, &name))).collect()
        }
        Json::Array(items) => {
            let mut items: Vec<Json> = items.into_iter().map(|item| canonical(item, key)).collect();
            items.sort_by_cached_key(Json::to_string);
            items.dedup();
            if items.len() == 1 { items.remove(0) } else { items.into() }
        }
        scalar => {
            let text = Value::from_json(scalar).to_string();
            match text.split(':').collect::<Vec<_>>()[..] {
                ["arn", _, "iam", "", account, "root"] if key == "AWS" => account.into(),
                _ => text.as_str().into(),
            }
        }
    }
}

/// Whether two policies, each an object or JSON text, mean the same.
pub fn same_policy(one: &Value, other: &Value) -> bool {
    let read = |value: &Value| {
        let document =
            value.scalar().map_or_else(|| value.revealed().ok(), |text| Some(from_document(text)))?;
        Some(canonical(exact::masked(&document), ""))
    };
    read(one).is_some_and(|one| Some(one) == read(other))
}

/// What AWS holds, spelt as the record does if it means the same.
pub fn as_written(found: &str, recorded: Option<&Value>) -> Value {
    let found = from_document(found);
    recorded.filter(|recorded| same_policy(recorded, &found)).cloned().unwrap_or(found)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_change_of_meaning_is_a_difference() {
        let written = Value::from_json(json!({"Statement": [{"Effect": "Allow", "Action": ["b", "a"],
            "Principal": {"AWS": ["123456789012"]}, "Condition": {"Bool": {"aws:SecureTransport": false}}}]}));
        let held = |effect: &str| {
            let held = json!({"Version": "2008-10-17", "Statement": {"Sid": "", "Effect": effect, "Action": ["a", "b"],
                "Principal": {"AWS": "arn:aws:iam::123456789012:root"},
                "Condition": {"Bool": {"aws:SecureTransport": "false"}}}});
            Value::text(held.to_string())
        };
        assert!(same_policy(&written, &held("Allow")));
        assert!(!same_policy(&written, &held("Deny")));
    }

    #[test]
    fn every_digit_of_a_number_counts_whether_or_not_it_is_quoted() {
        let policy =
            |limit: &str| Value::Text(format!(r#"{{"Condition": {{"NumericEquals": {{"k": {limit}}}}}}}"#));
        assert!(same_policy(&policy("1.10"), &policy("\"1.10\"")));
        assert!(!same_policy(&policy("100000000000000000001"), &policy("100000000000000000002")));
    }
}
