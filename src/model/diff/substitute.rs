//! Rewrites a recorded value after the object that it was read from has been created again.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use crate::model::value::Value;

/// Puts `new` where `old` was read into a value: as the value itself, inside text, or inside Base64 text.
pub fn substitute(value: Value, old: &Value, new: &Value) -> Value {
    if value == *old {
        return new.clone();
    }
    if let (Some(old), Some(new)) = (old.as_list(), new.as_list()) {
        return old.iter().zip(new).fold(value, |value, (old, new)| substitute(value, old, new));
    }
    let Some((from, to)) = old.scalar().filter(|from| !from.is_empty()).zip(new.scalar()) else {
        return value;
    };
    value.map_leaves(&mut |leaf| {
        let Value::Text(text) = leaf.plain() else { return if leaf == *old { new.clone() } else { leaf } };
        let decoded =
            || String::from_utf8(BASE64.decode(text).ok()?).ok().filter(|inner| inner.contains(from));
        let replaced = match text.contains(from) {
            true => Value::Text(text.replace(from, to)),
            false => decoded().map_or_else(
                || Value::text(text),
                |inner| Value::Text(BASE64.encode(inner.replace(from, to))),
            ),
        };
        if leaf.has_secret() || new.has_secret() { replaced.concealed() } else { replaced }
    })
}

/// The same for all that a value read, as pairs of old and new. A new value may not be known yet.
pub fn follow(value: Value, read: &[(Value, Value)]) -> Value {
    // An exact match comes first, as one object's id may be part of another's.
    if let Some((old, new)) = read.iter().find(|(old, _)| *old == value) {
        return if old == new { value } else { new.clone() };
    }
    match value {
        Value::List(items) => Value::List(items.into_iter().map(|item| follow(item, read)).collect()),
        Value::Map(map) => Value::Map(map.into_iter().map(|(key, item)| (key, follow(item, read))).collect()),
        leaf => read.iter().filter(|(old, new)| old != new).fold(leaf, |leaf, (old, new)| {
            if !new.has_unknown() {
                return substitute(leaf, old, new);
            }
            let blank = old.clone().map_leaves(&mut |_| Value::text(""));
            if substitute(leaf.clone(), old, &blank) == leaf { leaf } else { new.clone() }
        }),
    }
}
