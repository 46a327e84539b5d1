//! Finds a line in an embedded text whose lines are in order of their first word.

use std::cmp::Ordering;

/// The rest of the line. A binary search touches a few of the text's pages, where a scan would load them all.
pub fn find(mut lines: &'static str, first_word: &str) -> Option<&'static str> {
    while !lines.is_empty() {
        let middle = lines[..lines.floor_char_boundary(lines.len() / 2)].rfind('\n').map_or(0, |end| end + 1);
        let (line, after) = lines[middle..].split_once('\n')?;
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        match word.cmp(first_word) {
            Ordering::Equal => return Some(rest.trim_end()),
            Ordering::Less => lines = after,
            Ordering::Greater => lines = &lines[..middle],
        }
    }
    None
}
