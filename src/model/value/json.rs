//! Values to and from JSON, for readers and providers.
//!
//! serde_json's parser and its `Value` round any number that 64 bits cannot hold, and its
//! `arbitrary_precision` feature would change how the rest of a library user's program parses. So numbers
//! are read and written here as raw text, and keys are sorted, whichever features are on.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::{MASK, Map, Value, exact, number};

/// The deepest JSON that is taken from outside. It is serde_json's own limit.
const DEEPEST_INPUT: usize = 127;

/// Why a value cannot be given to a provider.
#[derive(Debug, thiserror::Error)]
pub enum Unrevealable {
    #[error("the value {0} is not known yet")]
    Unknown(String),
    #[error(
        "a value is sealed with key {0}, which is not among the keys given; \
         pass it with --key-file or STACKLEDGER_KEY"
    )]
    Sealed(String),
}

/// Reads JSON that nests at most `depth` levels. `object` makes a value from each object's members.
pub(super) fn read(
    raw: &RawValue,
    depth: usize,
    object: fn(Map) -> serde_json::Result<Value>,
) -> serde_json::Result<Value> {
    let text = raw.get();
    Ok(match text.bytes().next() {
        Some(b'{' | b'[') if depth == 0 => return Err(serde::de::Error::custom("it is nested too deeply")),
        Some(b'{') => {
            let members = serde_json::from_str::<BTreeMap<String, &RawValue>>(text)?.into_iter();
            let members = members.map(|(key, member)| Ok((key, read(member, depth - 1, object)?)));
            object(members.collect::<serde_json::Result<_>>()?)?
        }
        Some(b'[') => {
            let items = serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter();
            Value::List(items.map(|item| read(item, depth - 1, object)).collect::<Result<_, _>>()?)
        }
        Some(b'"') => Value::Text(serde_json::from_str(text)?),
        Some(b'n') => Value::Null,
        Some(b't' | b'f') => Value::Bool(text == "true"),
        _ => Value::Number(number::with_signed_exponent(text).into_owned()),
    })
}

/// A field of JSON from outside, such as a provider's model. It cannot be inside `flatten` or `untagged`.
pub struct ParsedJson(pub Value);

impl<'de> Deserialize<'de> for ParsedJson {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(input)?;
        read(&raw, DEEPEST_INPUT, |map| Ok(Value::Map(map))).map(Self).map_err(D::Error::custom)
    }
}

impl Value {
    /// Reads JSON text, and keeps every digit.
    pub fn parse_json(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text).map(|ParsedJson(value)| value)
    }

    /// Compact JSON with every digit, with secrets masked and unknown values spelt out.
    pub fn json_text(&self) -> String {
        serde_json::to_string(&Masked(self)).unwrap_or_default()
    }

    /// The value for a provider: all of it known, with secrets in the clear.
    pub fn revealed(&self) -> Result<Self, Unrevealable> {
        match self.plain() {
            Self::Secret(_) => Err(Unrevealable::Sealed(self.missing_key().unwrap_or_default())),
            Self::Unknown(_) => Err(Unrevealable::Unknown(self.to_string())),
            Self::List(items) => items.iter().map(Self::revealed).collect::<Result<_, _>>().map(Self::List),
            Self::Map(map) => super::revealed_map(map),
            plain => Ok(plain.clone()),
        }
    }

    pub fn from_json(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(flag),
            Json::Number(number) => Self::Number(number.to_string()),
            Json::String(text) => match exact::marked_digits(&text) {
                Some(digits) => Self::Number(digits.to_owned()),
                None => Self::Text(text),
            },
            Json::Array(items) => Self::List(items.into_iter().map(Self::from_json).collect()),
            Json::Object(map) => Self::Map(map.into_iter().map(|(k, v)| (k, Self::from_json(v))).collect()),
        }
    }

    /// serde_json's form, with secrets masked and unknown values spelt out. A number keeps its value but
    /// may lose its spelling (`1.10` becomes `1.1`); one that 64 bits cannot hold becomes a string.
    pub fn to_masked_json(&self) -> Json {
        self.to_json_with(|digits| match number::to_serde(digits) {
            Some(number) => Json::Number(number),
            None if number::is_json_number(digits) => number::with_signed_exponent(digits).into(),
            None => digits.into(),
        })
    }

    pub(super) fn to_json_with(&self, number: fn(&str) -> Json) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => Json::Bool(*flag),
            Self::Number(digits) => number(digits),
            Self::Text(text) | Self::Unknown(text) => Json::from(text.as_str()),
            Self::Secret(_) => Json::from(MASK),
            Self::List(items) => items.iter().map(|item| item.to_json_with(number)).collect(),
            Self::Map(map) => map.iter().map(|(key, value)| (key, value.to_json_with(number))).collect(),
        }
    }
}

/// Serialises as `Value::json_text` writes. `json!` would round its numbers.
pub struct Masked<'a, T>(pub &'a T);

impl Serialize for Masked<'_, Map> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(key, value)| (key, Masked(value))))
    }
}

impl Serialize for Masked<'_, Value> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Null => out.serialize_unit(),
            Value::Bool(flag) => out.serialize_bool(*flag),
            Value::Number(digits) if number::is_json_number(digits) => {
                let digits = number::with_signed_exponent(digits);
                serde_json::from_str::<&RawValue>(&digits).map_err(S::Error::custom)?.serialize(out)
            }
            Value::Number(text) | Value::Text(text) | Value::Unknown(text) => out.serialize_str(text),
            Value::Secret(_) => out.serialize_str(MASK),
            Value::List(items) => out.collect_seq(items.iter().map(Masked)),
            Value::Map(map) => Masked(map).serialize(out),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_keeps_its_digits_and_gets_sorted_keys() {
        let given = r#" {"b": [1.10, -0, 1E3, 1e-999, 123456789012345678901234567890], "a": {"d": null, "c": "\u00e9"}} "#;
        let written = r#"{"a":{"c":"é","d":null},"b":[1.10,-0,1e+3,1e-999,123456789012345678901234567890]}"#;
        assert_eq!(Value::parse_json(given).unwrap().json_text(), written);
        assert_eq!(Value::Number("0644".into()).json_text(), r#""0644""#);
    }

    #[test]
    fn input_cannot_pass_for_a_secret_or_a_number() {
        for key in ["$sealed", "$serde_json::private::Number"] {
            let text = format!(r#"{{"{key}":"1"}}"#);
            let value = Value::parse_json(&text).unwrap();
            assert_eq!((value.get(key), value.json_text()), (Some(&Value::text("1")), text));
        }
        let raw = Value::parse_json(r#"{"$serde_json::private::RawValue":"1"}"#);
        assert!(raw.is_err() || raw.is_ok_and(|value| value.as_map().is_some()));
    }

    #[test]
    fn bad_or_deep_input_is_an_error() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Value::parse_json(&nested(DEEPEST_INPUT)).is_ok());
        for text in ["", "01", "[1.]", "{\"a\":1,}", "\"\\ud800\"", "1 2", &nested(DEEPEST_INPUT + 1)] {
            assert!(Value::parse_json(text).is_err(), "{text}");
        }
    }

    #[test]
    fn serde_json_gets_the_same_value_or_the_digits_as_a_string() {
        let given = "[7, 18446744073709551615, 1.10, 1e3, 0.30000000000000004, 18446744073709551617, 0.1234567890123456789, 1e999]";
        assert_eq!(
            Value::parse_json(given).unwrap().to_masked_json(),
            json!([
                7,
                u64::MAX,
                1.1,
                1000.0,
                0.1 + 0.2,
                "18446744073709551617",
                "0.1234567890123456789",
                "1e+999"
            ])
        );
    }
}
