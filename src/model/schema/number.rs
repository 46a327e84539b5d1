//! One spelling for each decimal number, with no loss of precision.

/// A longer number is a mistake, and spelling it out would cost memory.
const LARGEST_EXPONENT: u32 = 400;

/// Plain decimal digits with no sign or zero to spare: `1.5` for `+01.50`, `1000` for `1e3`.
pub(super) fn canonical(text: &str) -> Option<String> {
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
