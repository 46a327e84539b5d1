//! Values in the ledger's form: canonical JSON, with secrets sealed.

use std::sync::Arc;

use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Map, Masked, Sealed, Secret, Value, json};

const SEALED_KEY: &str = "$sealed";
/// serde_json gives these two keys a meaning, so stored text never has them as they are.
const NUMBER_KEY: &str = "$serde_json::private::Number";
const RAW_KEY: &str = "$serde_json::private::RawValue";
/// A value's depth was bounded when it first came in. This only keeps damaged text from using up the stack.
pub(super) const DEEPEST_STORED: usize = 255;

/// JSON to store, with room for a usual record from the start.
pub fn to_stored(value: &impl Serialize) -> serde_json::Result<String> {
    let mut bytes = Vec::with_capacity(1024);
    serde_json::to_writer(&mut bytes, value)?;
    String::from_utf8(bytes).map_err(serde::ser::Error::custom)
}

/// Reads JSON that this program stored. A `Value` in it cannot be inside `flatten`, `untagged` or `tag`,
/// as serde would then have rounded its numbers.
pub fn from_stored<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}

/// A user's key that looks like one of the reserved keys is stored with one more `$`.
fn is_reserved(key: &str) -> bool {
    key.starts_with('$')
        && [SEALED_KEY, NUMBER_KEY, RAW_KEY].iter().any(|own| own[1..] == *key.trim_start_matches('$'))
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null | Self::Bool(_) | Self::Number(_) | Self::Text(_) => Masked(self).serialize(out),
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
        let raw = Box::<RawValue>::deserialize(input)?;
        json::read(&raw, DEEPEST_STORED, stored_object).map_err(D::Error::custom)
    }
}

fn stored_object(members: Map) -> serde_json::Result<Value> {
    match members.get(SEALED_KEY) {
        Some(sealed) if members.len() == 1 => {
            let sealed = Sealed::deserialize(sealed.to_masked_json())?;
            Ok(Value::Secret(Arc::new(Secret::from_sealed(sealed))))
        }
        Some(_) => Err(serde::de::Error::custom("a sealed value has other keys beside it")),
        None if members.keys().any(|key| is_reserved(key)) => {
            let unescaped = |key: String| if is_reserved(&key) { key[1..].to_owned() } else { key };
            Ok(Value::Map(members.into_iter().map(|(key, value)| (unescaped(key), value)).collect()))
        }
        None => Ok(Value::Map(members)),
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
    fn a_reserved_key_comes_back_when_it_stands_alone() {
        for key in [SEALED_KEY, NUMBER_KEY, RAW_KEY] {
            let value = Value::Map(Map::from([(key.to_owned(), Value::text("1"))]));
            assert_eq!(from_stored::<Value>(&to_stored(&value).unwrap()).unwrap(), value);
        }
    }

    #[test]
    fn stored_numbers_have_one_spelling_for_ever() {
        let numbers = ["1.10", "-0", "1e3", "2.50E-07", "1e999", "123456789012345678901234567890", "0644"];
        let stored =
            to_stored(&Value::List(numbers.map(|digits| Value::Number(digits.into())).into())).unwrap();
        assert_eq!(stored, r#"[1.10,-0,1e+3,2.50e-07,1e+999,123456789012345678901234567890,"0644"]"#);
        assert_eq!(to_stored(&from_stored::<Value>(&stored).unwrap()).unwrap(), stored);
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
        assert!(from_stored::<Value>(&("[".repeat(10_000) + &"]".repeat(10_000))).is_err());
    }
}
