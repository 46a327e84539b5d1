//! The spellings of a decimal number, with no loss of precision.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::Number;

use super::Value;

/// A longer number is a mistake, and spelling it out would cost memory.
const LARGEST_EXPONENT: u32 = 400;

/// Plain decimal digits with no sign or zero to spare: `1.5` for `+01.50`, `1000` for `1e3`.
pub fn canonical(text: &str) -> Option<String> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let exponent = exponent.parse::<i32>().ok().filter(|it| it.unsigned_abs() <= LARGEST_EXPONENT)?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let zeros = "0".repeat(exponent.unsigned_abs() as usize);
    let (padded, point) = match exponent {
        ..0 => (zeros + &digits, whole.len()),
        _ => (digits + &zeros, whole.len() + zeros.len()),
    };
    let (whole, fraction) = (padded[..point].trim_start_matches('0'), padded[point..].trim_end_matches('0'));
    let sign = if text.starts_with('-') { "-" } else { "" };
    Some(match (whole, fraction) {
        ("", "") => "0".to_owned(),
        (_, "") => format!("{sign}{whole}"),
        ("", _) => format!("{sign}0.{fraction}"),
        _ => format!("{sign}{whole}.{fraction}"),
    })
}

/// Whether JSON can hold these digits as a number. It cannot hold `0644` or `+1`.
pub fn is_json_number(digits: &str) -> bool {
    digits.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        && digits.ends_with(|last: char| last.is_ascii_digit())
        && serde_json::from_str::<IgnoredAny>(digits).is_ok()
}

/// `1e+3` for `1e3` or `1E3`. Stored text has this spelling, so hashes and digests depend on it.
pub fn with_signed_exponent(digits: &str) -> Cow<'_, str> {
    let Some((mantissa, exponent)) = digits.split_once(['e', 'E']) else { return digits.into() };
    let sign = if exponent.starts_with(['+', '-']) { "" } else { "+" };
    format!("{mantissa}e{sign}{exponent}").into()
}

/// The number as a 64-bit integer or float, if that leaves its value unchanged.
pub(super) fn to_serde(digits: &str) -> Option<Number> {
    if !is_json_number(digits) {
        return None;
    }
    let float = || Number::from_f64(digits.parse().ok()?).filter(|it| is_same(&it.to_string(), digits));
    let signed = digits.parse::<i64>().ok().map(Number::from);
    signed.or_else(|| digits.parse::<u64>().ok().map(Number::from)).or_else(float)
}

fn is_same(one: &str, other: &str) -> bool {
    canonical(one).is_some_and(|one| Some(one) == canonical(other))
}

/// Whether a provider gave back the number that it was sent, perhaps as `1.1` for `1.10`, or as the string
/// that `Value::to_masked_json` made of it.
pub fn is_echo(sent: &Value, seen: &Value) -> bool {
    match (sent.plain(), seen.plain()) {
        (Value::Number(sent), Value::Number(seen)) => is_same(sent, seen),
        (Value::Number(sent), Value::Text(seen)) => {
            to_serde(sent).is_none() && with_signed_exponent(sent) == with_signed_exponent(seen)
        }
        _ => false,
    }
}

/// Gives each echoed number in a model the digits that were sent in its place.
pub fn restore_echoes(sent: &Value, seen: &mut Value) {
    match (sent, seen) {
        (Value::Map(sent), Value::Map(seen)) => {
            let pairs = seen.iter_mut().filter_map(|(key, seen)| Some((sent.get(key)?, seen)));
            pairs.for_each(|(sent, seen)| restore_echoes(sent, seen));
        }
        (Value::List(sent), Value::List(seen)) => {
            sent.iter().zip(seen).for_each(|(sent, seen)| restore_echoes(sent, seen));
        }
        (sent, seen) if is_echo(sent, seen) => *seen = sent.plain().clone(),
        _ => {}
    }
}
