//! The one gate. Nothing is changed without an `Approved`, and only `authorize` makes one.

mod approved;
mod consent;
mod denied;
#[cfg(test)]
mod properties;
mod request;
#[cfg(test)]
mod tests;

pub use approved::{Approved, authorize, check_protection};
pub use consent::Consent;
pub use denied::Denied;
pub use request::GateRequest;
