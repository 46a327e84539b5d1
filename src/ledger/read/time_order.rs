//! Order within a stack comes from event numbers, since a wrong clock can make times run backwards.

use std::collections::HashMap;

use crate::ledger::{Ledger, Result};
use crate::model::state::cells;

/// Sorts what several stacks recorded by time, and keeps each stack's own order. `place` gives an item's
/// stack, its number there and its time.
pub(super) fn in_log_order<T>(mut items: Vec<T>, place: impl Fn(&T) -> (&str, i64, &str)) -> Vec<T> {
    items.sort_by_key(|item| std::cmp::Reverse(place(item).1));
    // An item happened no later than any that follows it in its stack.
    let mut earliest: HashMap<String, String> = HashMap::new();
    let keyed = items.into_iter().map(|item| {
        let (stack, number, time) = place(&item);
        let bound = earliest.entry(stack.to_owned()).or_insert_with(|| time.to_owned());
        if time < bound.as_str() {
            time.clone_into(bound);
        }
        ((bound.clone(), stack.to_owned(), number), item)
    });
    let mut keyed: Vec<_> = keyed.collect();
    keyed.sort_by(|(one, _), (other, _)| one.cmp(other));
    keyed.into_iter().map(|(_, item)| item).collect()
}

impl Ledger {
    /// The number of a stack's last event that is dated at or before a time. 0 if there is none.
    pub async fn last_event_by(&self, stack_id: &str, time: &str) -> Result<i64> {
        let select =
            "SELECT seq FROM events WHERE stack_id = $1 AND recorded_at <= $2 ORDER BY seq DESC LIMIT 1";
        self.fetch(select, cells![stack_id, time]).await?.first().map_or(Ok(0), |row| row.get("seq"))
    }
}
