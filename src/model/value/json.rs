//! Values as JSON: masked for readers, revealed for providers, and canonical for the ledger.

use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value as Json;

use super::{MASK, Map, Secret, Value};

const SEALED_KEY: &str = "$sealed";
/// How serde_json hands over a number with all its digits.
const NUMBER_KEY: &str = "$serde_json::private::Number";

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

/// Whether JSON can hold these digits as a number. It cannot hold `0644` or `+1`.
pub fn is_json_number(digits: &str) -> bool {
    digits.parse::<serde_json::Number>().is_ok()
}

/// JSON to store, with room for a usual record from the start.
pub fn to_stored(value: &impl Serialize) -> serde_json::Result<String> {
    let mut bytes = Vec::with_capacity(1024);
    serde_json::to_writer(&mut bytes, value)?;
    String::from_utf8(bytes).map_err(serde_json::Error::custom)
}

/// Reads JSON that this program stored. Its depth was bounded when it first came in.
pub fn from_stored<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    const SHALLOW: usize = 256;
    serde_json::from_str(text).or_else(|error| {
        // The reader's own limit on depth is lower.
        if nesting(text) >= SHALLOW {
            return Err(error);
        }
        let mut reader = serde_json::Deserializer::from_str(text);
        reader.disable_recursion_limit();
        let value = T::deserialize(&mut reader)?;
        reader.end().map(|()| value)
    })
}

fn nesting(json: &str) -> usize {
    let (mut depth, mut deepest, mut quoted, mut escaped) = (0_usize, 0, false, false);
    for byte in json.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

impl Value {
    pub fn from_json(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(flag),
            Json::Number(number) => Self::Number(number.to_string()),
            Json::String(text) => Self::Text(text),
            Json::Array(items) => Self::List(items.into_iter().map(Self::from_json).collect()),
            Json::Object(map) => Self::Map(map.into_iter().map(|(k, v)| (k, Self::from_json(v))).collect()),
        }
    }

    /// JSON with secrets masked and unknown values spelt out.
    pub fn to_masked_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => Json::Bool(*flag),
            Self::Number(digits) => digits.parse().map_or_else(|_| Json::from(digits.as_str()), Json::Number),
            Self::Text(text) | Self::Unknown(text) => Json::from(text.as_str()),
            Self::Secret(_) => Json::from(MASK),
            Self::List(items) => items.iter().map(Self::to_masked_json).collect(),
            Self::Map(map) => super::masked_map(map),
        }
    }

    /// JSON with secrets in the clear.
    pub fn to_revealed_json(&self) -> Result<Json, Unrevealable> {
        match (self, self.plain()) {
            (_, Self::Secret(_)) => Err(Unrevealable::Sealed(self.missing_key().unwrap_or_default())),
            (_, Self::Unknown(_)) => Err(Unrevealable::Unknown(self.to_string())),
            (Self::List(items), _) => items.iter().map(Self::to_revealed_json).collect(),
            (Self::Map(map), _) => super::revealed_map(map),
            (_, plain) => Ok(plain.to_masked_json()),
        }
    }
}

/// Serialises as `to_masked_json` does, without building that first.
pub struct Masked<'a, T>(pub &'a T);

impl Serialize for Masked<'_, Map> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(key, value)| (key, Masked(value))))
    }
}

impl Serialize for Masked<'_, Value> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Text(text) => out.serialize_str(text),
            Value::List(items) => out.collect_seq(items.iter().map(Masked)),
            Value::Map(map) => Masked(map).serialize(out),
            leaf => leaf.to_masked_json().serialize(out),
        }
    }
}

/// A user's key that looks like one of the reserved keys is stored with one more `$`.
fn is_reserved(key: &str) -> bool {
    key.starts_with('$')
        && [SEALED_KEY, NUMBER_KEY].iter().any(|own| own[1..] == *key.trim_start_matches('$'))
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(flag) => out.serialize_bool(*flag),
            Self::Number(_) => self.to_masked_json().serialize(out),
            Self::Text(text) => out.serialize_str(text),
            Self::List(items) => out.collect_seq(items),
            Self::Map(map) if map.keys().any(|key| is_reserved(key)) => {
                out.collect_map(map.iter().map(|(key, value)| {
                    (if is_reserved(key) { format!("${key}") } else { key.clone() }, value)
                }))
            }
            Self::Map(map) => out.collect_map(map),
            Self::Unknown(spelt) => {
                Err(S::Error::custom(format!("the unknown value {spelt} cannot be stored")))
            }
            Self::Secret(secret) => match secret.sealed() {
                Some(sealed) => out.collect_map([(SEALED_KEY, sealed)]),
                None => Err(S::Error::custom("a secret cannot be stored before it is sealed")),
            },
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(StoredValue)
    }
}

struct StoredValue;

impl<'de> Visitor<'de> for StoredValue {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a stored value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Number(number.to_string()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Number(number.to_string()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| input.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = input.next_key::<String>()? {
            match key.as_str() {
                NUMBER_KEY => return Ok(Value::Number(input.next_value()?)),
                SEALED_KEY => return Ok(Value::Secret(Arc::new(Secret::from_sealed(input.next_value()?)))),
                escaped if is_reserved(escaped) => {
                    entries.push((escaped[1..].to_owned(), input.next_value()?))
                }
                _ => entries.push((key, input.next_value()?)),
            }
        }
        Ok(Value::Map(entries.into_iter().collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_values_come_back_as_they_were() {
        let numbers = ["1.10", "-7", "123456789012345678901234567890"].map(|n| Value::Number(n.into()));
        let lookalikes =
            ["$sealed", "$$sealed", NUMBER_KEY, "$ref"].map(|key| (key.to_owned(), Value::text("\0")));
        let value = Value::List(vec![Value::List(numbers.into()), Value::Map(Map::from_iter(lookalikes))]);
        assert_eq!(from_stored::<Value>(&serde_json::to_string(&value).unwrap()).unwrap(), value);
    }

    #[test]
    fn unsealed_and_unknown_values_cannot_be_stored() {
        assert!(serde_json::to_string(&Value::text("pw").concealed()).is_err());
        assert!(serde_json::to_string(&Value::Unknown("${A}".into())).is_err());
    }

    #[test]
    fn values_deeper_than_the_readers_own_limit_come_back() {
        let value = (0..200).fold(Value::Null, |inner, _| Value::List(vec![inner]));
        assert_eq!(from_stored::<Value>(&to_stored(&value).unwrap()).unwrap(), value);
    }

    #[test]
    fn tampered_nesting_is_an_error() {
        assert!(from_stored::<Value>(&"[".repeat(100_000)).is_err());
    }
}
