//! How a comparison asks which provider handles a resource type.

use crate::model::schema::Schema;
use crate::model::state::Record;

/// Names the provider that serves a type, or says why none does and what to do.
pub type Providers<'a> = &'a dyn Fn(ProviderQuery<'_>) -> Result<String, (String, String)>;

/// What a provider is asked to serve.
#[derive(Clone, Copy)]
pub struct ProviderQuery<'a> {
    pub schema: &'a Schema,
    /// None for an object that is only to be deleted, or for the type as such.
    pub wanted: Option<&'a Record>,
    pub live: Option<&'a Record>,
}
