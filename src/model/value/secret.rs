//! A sensitive value in its plain and sealed forms, and the masking of its echoes.

use std::fmt;
use std::sync::OnceLock;

use base64::Engine;
use serde::{Deserialize, Serialize};

use super::{MASK, Value};

/// A secret as the ledger stores it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    /// The id of the key that sealed it.
    pub key: String,
    /// A keyed digest, which shows without the key whether two secrets are the same.
    pub digest: String,
    pub data: String,
}

/// Starts with one of its two forms. A keyring fills in the other.
pub struct Secret {
    plain: OnceLock<Value>,
    sealed: OnceLock<Sealed>,
}

impl Secret {
    pub fn new(plain: Value) -> Self {
        Self { plain: plain.into(), sealed: OnceLock::new() }
    }

    pub fn from_sealed(sealed: Sealed) -> Self {
        Self { plain: OnceLock::new(), sealed: sealed.into() }
    }

    pub fn plain(&self) -> Option<&Value> {
        self.plain.get()
    }

    pub fn sealed(&self) -> Option<&Sealed> {
        self.sealed.get()
    }

    pub fn set_plain(&self, plain: Value) {
        self.plain.get_or_init(|| plain);
    }

    pub fn set_sealed(&self, sealed: Sealed) {
        self.sealed.get_or_init(|| sealed);
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        match (self.plain(), other.plain()) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.sealed().is_some() && self.sealed() == other.sealed(),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(MASK)
    }
}

/// Finds the secrets of a request where a provider echoes them.
#[derive(Default)]
pub struct Scrubber {
    /// Longest first, so that a secret which contains another is masked whole.
    spellings: Vec<String>,
}

/// A shorter secret turns up inside ids and words by chance, so it only counts when it stands alone.
const SHORTEST_EMBEDDED: usize = 5;

impl Scrubber {
    pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut spellings = Vec::new();
        for value in values {
            value.each_secret(&mut |secret| {
                if let Some(text) = secret.plain().and_then(Value::scalar).filter(|text| !text.is_empty()) {
                    spellings.extend(spellings_of(text));
                }
            });
        }
        spellings.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        spellings.dedup();
        Self { spellings }
    }

    /// A message with each secret masked.
    pub fn text(&self, message: &str) -> String {
        self.spellings.iter().fold(message.to_owned(), |message, secret| {
            let mut masked = String::with_capacity(message.len());
            let mut copied = 0;
            for at in occurrences(&message, secret) {
                masked.push_str(&message[copied..at]);
                masked.push_str(MASK);
                copied = at + secret.len();
            }
            masked + &message[copied..]
        })
    }

    /// A value with each leaf that holds a secret concealed.
    pub fn value(&self, value: Value) -> Value {
        if self.spellings.is_empty() {
            return value;
        }
        value.map_leaves(&mut |leaf| {
            let echoes =
                |text: &str| self.spellings.iter().any(|secret| occurrences(text, secret).next().is_some());
            if leaf.scalar().is_some_and(echoes) { leaf.concealed() } else { leaf }
        })
    }
}

fn occurrences<'a>(text: &'a str, secret: &'a str) -> impl Iterator<Item = usize> + 'a {
    text.match_indices(secret).map(|(at, _)| at).filter(move |&at| {
        let joined = |neighbour: Option<char>| neighbour.is_some_and(char::is_alphanumeric);
        secret.len() >= SHORTEST_EMBEDDED
            || !(joined(text[..at].chars().next_back()) || joined(text[at + secret.len()..].chars().next()))
    })
}

/// The secret as it is, and as programs commonly quote or encode it.
fn spellings_of(text: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(text).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let ascii = escaped.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    vec![
        text.to_owned(),
        escaped.to_owned(),
        ascii.collect(),
        url::form_urlencoded::byte_serialize(text.as_bytes()).collect(),
        base64::engine::general_purpose::STANDARD.encode(text),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn echoes_are_masked_in_their_common_spellings() {
        let scrubber =
            Scrubber::of([&Value::text("pä\"ss word").concealed(), &Value::text("ab").concealed()]);
        let echoed = r#"pä"ss word, p\u00e4\"ss word, p%C3%A4%22ss+word, ab, table"#;
        assert_eq!(scrubber.text(echoed), "****, ****, ****, ****, table");
        assert!(scrubber.value(Value::text("db://ab@host")).has_secret());
        assert!(!scrubber.value(Value::text("i-0ab12")).has_secret());
    }
}
