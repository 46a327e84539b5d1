//! The one gate. Nothing is changed without an `Approved`, and only `authorize` makes one.

mod approved;
mod consent;
mod denied;
mod request;

pub use approved::{Approved, authorize, check_protection};
pub use consent::Consent;
pub use denied::Denied;
pub use request::GateRequest;
