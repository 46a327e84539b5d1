//! Carries every digit of a number through a `serde_json::Value`, for code that is built on `json!`.
//!
//! A number that serde_json would respell travels as a marked string. So turn such a tree into text with
//! [`text`], or pass its text through [`unmark`], and never give it to a library user.

use std::sync::LazyLock;

use serde_json::Value as Json;
use uuid::Uuid;

use super::stored::DEEPEST_STORED;
use super::{Map, Value, json, number};

/// Random, so that no string from a template or a provider can pass for a number.
static MARK: LazyLock<String> = LazyLock::new(|| format!("number-{}:", Uuid::new_v4()));

pub(super) fn marked_digits(text: &str) -> Option<&str> {
    text.strip_prefix(MARK.as_str())
}

/// A number with these digits, or a string if JSON has no such number.
pub fn number(digits: &str) -> Json {
    match number::to_serde(digits) {
        Some(number) if number.to_string() == digits => Json::Number(number),
        _ if number::is_json_number(digits) => {
            format!("{}{}", *MARK, number::with_signed_exponent(digits)).into()
        }
        _ => digits.into(),
    }
}

/// The same for a template, where `1e3` may end up as a string. Only [`unmark`] gives back such an exponent.
pub fn number_as_written(digits: &str) -> Json {
    if number::is_json_number(digits) && digits.contains(['e', 'E']) {
        format!("{}{digits}", *MARK).into()
    } else {
        number(digits)
    }
}

/// A template's value, with its secrets masked.
pub fn as_written(value: &Value) -> Json {
    value.to_json_with(number_as_written)
}

/// A value with its secrets masked.
pub fn masked(value: &Value) -> Json {
    value.to_json_with(number)
}

/// A map with its secrets masked.
pub fn masked_map(map: &Map) -> Json {
    map.iter().map(|(key, value)| (key, masked(value))).collect()
}

/// Reads JSON text. Keys come in sorted order.
pub fn parse(text: &str) -> serde_json::Result<Json> {
    let value = json::read(serde_json::from_str(text)?, DEEPEST_STORED, |map| Ok(Value::Map(map)))?;
    Ok(masked(&value))
}

/// Compact JSON with sorted keys.
pub fn text(json: &Json) -> String {
    Value::from_json(json.clone()).json_text()
}

/// Turns the marked strings in JSON text back into numbers.
pub fn unmark(json: String) -> String {
    let opening = format!("\"{}", *MARK);
    let Some((first, rest)) = json.split_once(&opening) else { return json };
    rest.split(&opening).fold(first.to_owned(), |text, piece| text + &piece.replacen('"', "", 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_gives_back_every_digit() {
        let given = r#"{"a":[1.10,7,0.5,-0,1e+999,123456789012345678901234567890],"b":"1.10"}"#;
        let tree = parse(given).unwrap();
        assert_eq!((tree["a"][1].as_u64(), tree["a"][2].as_f64()), (Some(7), Some(0.5)));
        assert_eq!(text(&tree), given);
        assert_eq!(unmark(tree.to_string()), given);
    }
}
