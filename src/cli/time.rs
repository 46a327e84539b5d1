//! Times and points in a stack's history, as users type them.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use crate::app::stamp;

use crate::model::point::Point;

fn age(text: &str) -> Option<TimeDelta> {
    let (count, unit) = text.split_at_checked(text.find(|c: char| !c.is_ascii_digit())?)?;
    let seconds = match unit.trim() {
        "S" => 1,
        "M" => 60,
        "H" => 3600,
        "D" => 86_400,
        "W" => 604_800,
        _ => return None,
    };
    TimeDelta::try_seconds(count.parse::<i64>().ok()?.checked_mul(seconds)?)
}

fn instant(text: &str, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    let text = text.trim().to_uppercase();
    if let Some(age) = age(&text) {
        return now.checked_sub_signed(age);
    }
    let text = text.trim_end_matches("UTC").trim_end().replace('/', "-").replacen(' ', "T", 1);
    let zoned = ["%Y-%m-%dT%H:%M:%S%.f %#z", "%Y-%m-%dT%H:%M %#z"]
        .iter()
        .find_map(|shape| DateTime::parse_from_str(&text, shape).ok());
    let naive = || {
        ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"]
            .iter()
            .find_map(|shape| NaiveDateTime::parse_from_str(&text, shape).ok())
    };
    let date = || NaiveDate::parse_from_str(&text, "%Y-%m-%d").ok().map(|date| date.and_time(NaiveTime::MIN));
    zoned.map(|time| time.to_utc()).or_else(|| naive().or_else(date).map(|time| time.and_utc()))
}

/// A time as the ledger writes it.
pub fn parse_time(text: &str) -> Result<String, String> {
    // A year of fewer digits is most likely a day or a month, written first.
    let time = instant(text, Utc::now()).filter(|time| (1000..=9999).contains(&time.year()));
    time.map(stamp).ok_or_else(|| "expected a time such as 2026-03-01T14:30:00Z, a date such as 2026-03-01, or an age such as 2h or 7d".into())
}

pub fn parse_point(text: &str) -> Result<Point, String> {
    match text.trim().parse::<i64>() {
        Ok(number) => Ok(Point::Deployment(number)),
        Err(_) => parse_time(text)
            .map(Point::Time)
            .map_err(|expected| expected.replacen("a time", "a deployment number, a time", 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_instant_agree() {
        let now = "2026-03-01T16:30:00Z".parse().unwrap();
        let spellings = [
            "2026-03-01T14:30:00Z",
            "2026-03-01t14:30:00z",
            "2026-03-01 14:30",
            "2026/03/01 14:30:00 UTC",
            "2026-03-01T15:30:00+01:00",
            "2026-03-01 09:30:00 -0500",
            "2026-03-01T14:30Z",
            " 2h",
            "120M",
        ];
        for text in spellings {
            assert_eq!(
                instant(text, now).map(stamp).as_deref(),
                Some("2026-03-01T14:30:00.000000Z"),
                "{text}"
            );
        }
        assert_eq!(parse_time("2026-03-01").unwrap(), "2026-03-01T00:00:00.000000Z");
    }

    #[test]
    fn ambiguous_and_absurd_times_are_refused() {
        for text in ["01/02/2026", "01/02/26", "yesterday", "", "2026-13-01", "99999999999999d", "é"] {
            assert!(parse_point(text).is_err(), "{text}");
        }
    }
}
