//! Dates an event, so that one wrong clock does not spoil the times of later ones.

use chrono::{DateTime, TimeDelta, Utc};

use crate::ambient::stamp;
use crate::ledger::Tip;
use crate::warnings::warn;

/// Two right clocks may differ by this much.
const JITTER: TimeDelta = TimeDelta::seconds(2);
/// A clock that differs by more is named.
const FAR_OFF: TimeDelta = TimeDelta::seconds(60);

/// How far the newest event is dated after `now`.
fn lead(tip: &Tip, now: DateTime<Utc>) -> TimeDelta {
    DateTime::parse_from_rfc3339(&tip.recorded_at).map_or(TimeDelta::zero(), |time| time.to_utc() - now)
}

/// The time of the event after `tip`. It runs backwards only where a clock is wrong.
pub fn after(tip: &Tip, now: DateTime<Utc>) -> String {
    let own = stamp(now);
    if own < tip.recorded_at && lead(tip, now) <= JITTER { tip.recorded_at.clone() } else { own }
}

/// Warns if this machine's clock is far from the server's, or a stack's newest event is dated in the future.
pub fn name_wrong_clocks(stack: &str, tip: &Tip, local: DateTime<Utc>, server: Option<DateTime<Utc>>) {
    let now = server.unwrap_or(local);
    let (skew, lead) = (local - now, lead(tip, now));
    if skew.abs() > FAR_OFF {
        let (amount, side) = (in_words(skew.abs()), if local > now { "ahead of" } else { "behind" });
        warn(
            "clock_skew",
            format!(
                "this machine's clock is {amount} {side} the ledger server's; events get the server's time"
            ),
        );
    }
    if lead > FAR_OFF {
        let clock = if server.is_some() { "the ledger server's clock" } else { "this machine's clock" };
        warn(
            "clock_skew",
            format!(
                "event {} of stack {stack} is dated {}, which is {} ahead of {clock}; one of the two clocks \
                 is wrong, and new events follow {clock}",
                tip.seq,
                tip.recorded_at,
                in_words(lead)
            ),
        );
    }
}

fn in_words(span: TimeDelta) -> String {
    let units = [(86_400, "days"), (3600, "hours"), (60, "minutes")];
    let seconds = span.num_seconds();
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "seconds"));
    format!("{} {unit}", (seconds + size / 2) / size)
}
