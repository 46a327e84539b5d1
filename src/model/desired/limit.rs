//! The one limit on all that a stack expands to, through loops, nested stacks and functions.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use crate::model::eval::{Bound, MAX_STACK_BYTES};
use crate::model::template::Diagnostic;

const MAX_RESOURCES: usize = 100_000;
/// Less than this is not worth an entry in the table.
const LEAST_NOTED: usize = 256;

#[derive(Default)]
pub struct ExpansionSize {
    resources: usize,
    bytes: AtomicUsize,
    /// The most that each resource or output has built. One is evaluated several times, and counts once.
    built: Mutex<HashMap<String, usize>>,
}

impl ExpansionSize {
    pub(super) fn add_template(&mut self, bound: &Bound) {
        self.resources += bound.template.resources.len();
        *self.bytes.get_mut() += bound.expanded_bytes();
    }

    pub(super) fn note_built(&self, name: &str, bytes: usize) {
        if bytes >= LEAST_NOTED {
            let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
            let most = built.entry(name.to_owned()).or_default();
            self.bytes.fetch_add(bytes.saturating_sub(*most), Relaxed);
            *most = bytes.max(*most);
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.resources > MAX_RESOURCES || self.bytes.load(Relaxed) > MAX_STACK_BYTES
    }

    pub(super) fn fault(&self) -> Option<Diagnostic> {
        self.is_over().then(|| {
            let limit = match self.resources > MAX_RESOURCES {
                true => format!("{MAX_RESOURCES} resources"),
                false => format!("{} MiB", MAX_STACK_BYTES >> 20),
            };
            Diagnostic::general(format!("the stack expands past the limit of {limit} in all")).with_help(
                "loops, nested stacks and what functions build all count; split it into several stacks",
            )
        })
    }
}
