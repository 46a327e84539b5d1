//! How a comparison asks which provider handles a resource type.

use crate::model::schema::Schema;
use crate::model::state::Record;

/// Returns the name of a type's provider, or else an error message and a hint.
pub type Providers<'a> = &'a dyn Fn(ProviderQuery<'_>) -> Result<String, (String, String)>;

/// What a provider is asked to serve.
#[derive(Clone, Copy)]
pub struct ProviderQuery<'a> {
    pub schema: &'a Schema,
    /// None when the object is only to be deleted.
    pub wanted: Option<&'a Record>,
    pub live: Option<&'a Record>,
}
