//! Conceals text that somebody else put into an object, where it may be a secret.

use crate::model::value::Value;

/// Lower-case names, at any depth and in any type, under which people put secrets.
const NAMES: [&str; 5] = ["args", "command", "env", "environment", "optionsettings"];
const ENDINGS: [&str; 13] = [
    "arguments",
    "connectionproperties",
    "connectionstring",
    "credentials",
    "environmentvariable",
    "envvars",
    "headers",
    "password",
    "secret",
    "secrets",
    "token",
    "userdata",
    "variables",
];

/// Which foreign text is concealed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conceal {
    /// What is under a name that often holds secrets.
    ByName,
    /// That too, and whatever is in a place that was not set: an extra key, or an extra element.
    ByNameOrUnset,
    Everywhere,
}

fn often_holds_secrets(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    NAMES.contains(&name.as_str()) || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// An ARN only names something, and an auditor needs to see which policy or role was added.
fn is_arn(text: &str) -> bool {
    text.starts_with("arn:aws") && !text.contains(char::is_whitespace)
}

/// What was `seen` under a name. Text is foreign unless one of the `known` values has it in the same place.
pub fn conceal_foreign(name: &str, known: &[&Value], seen: Value, conceal: Conceal) -> Value {
    if known.contains(&&seen) {
        return seen;
    }
    let is_unset = conceal == Conceal::ByNameOrUnset && known.iter().all(|it| **it == Value::Null);
    let conceal = if is_unset || often_holds_secrets(name) { Conceal::Everywhere } else { conceal };
    match seen {
        Value::Map(members) => {
            let member = |(key, seen): (String, Value)| {
                let known: Vec<&Value> = known.iter().filter_map(|it| it.as_map()?.get(&key)).collect();
                let seen = conceal_foreign(&key, &known, seen, conceal);
                (key, seen)
            };
            Value::Map(members.into_iter().map(member).collect())
        }
        Value::List(items) => {
            let lists = || known.iter().filter_map(|it| it.as_list());
            // An extra element may stand anywhere, so any that differs may be the one.
            let has_extra = conceal == Conceal::ByNameOrUnset && lists().all(|it| it.len() < items.len());
            let conceal = if has_extra { Conceal::Everywhere } else { conceal };
            let known: Vec<&Value> = lists().flatten().collect();
            Value::List(items.into_iter().map(|seen| conceal_foreign("", &known, seen, conceal)).collect())
        }
        Value::Text(ref text)
            if conceal == Conceal::Everywhere
                && !text.is_empty()
                && !is_arn(text)
                && known.iter().all(|it| it.has_secret() || it.scalar() != Some(text)) =>
        {
            seen.concealed()
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn drifted(name: &str, set: Json, seen: Json) -> Json {
        let set = Value::from_json(set);
        conceal_foreign(name, &[&set], Value::from_json(seen), Conceal::ByNameOrUnset).to_masked_json()
    }

    #[test]
    fn foreign_text_is_concealed_where_it_may_be_a_secret() {
        assert_eq!(drifted("Runtime", json!("a"), json!("b")), json!("b"));
        assert_eq!(drifted("UserData", json!("a"), json!("b")), json!("****"));
        assert_eq!(
            drifted("Tags", json!({"A": "1"}), json!({"A": "2", "B": "3"})),
            json!({"A": "2", "B": "****"})
        );
        assert_eq!(drifted("Names", json!(["a"]), json!(["b", "a"])), json!(["****", "a"]));
        let policies = json!(["arn:aws:iam::aws:policy/AdministratorAccess"]);
        assert_eq!(drifted("Policies", json!([]), policies.clone()), policies);
        assert_eq!(drifted("Rules", json!([]), json!([{"Port": 22}])), json!([{"Port": 22}]));
        let container =
            |image, value| json!([{"Image": image, "Environment": [{"Name": "A", "Value": value}]}]);
        assert_eq!(
            drifted("Containers", container("v1", "x"), container("v2", "y")),
            container("v2", "****")
        );
    }
}
