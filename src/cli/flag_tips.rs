//! Keeps the flags that consent to a loss out of the tips for a mistyped flag.

use clap::error::{ContextKind, Error, ErrorKind};

/// Only a plan that needs one of these may name it.
const NEVER_SUGGESTED: [&str; 4] = ["--allow-data-loss", "--delete-before-replace", "--prune", "--take-over"];

pub fn without_risky_tips(mut error: Error) -> Error {
    if error.kind() != ErrorKind::UnknownArgument {
        return error;
    }
    // clap also writes the flag that it suggests into the usage line.
    for kind in [ContextKind::SuggestedArg, ContextKind::Suggested, ContextKind::Usage] {
        let text = error.get(kind).map(ToString::to_string).unwrap_or_default();
        if NEVER_SUGGESTED.iter().any(|flag| text.contains(flag)) {
            error.remove(kind);
        }
    }
    error
}
