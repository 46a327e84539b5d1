//! How a comparison asks which provider handles a resource type.

use crate::model::schema::Schema;
use crate::model::state::{Record, WAIT_CONDITION, WAIT_HANDLE};

/// Returns the name of a type's provider, or else an error message and a hint.
pub type Providers<'a> = &'a dyn Fn(ProviderQuery<'_>) -> Result<String, (String, String)>;

/// What a provider is asked to serve.
#[derive(Clone, Copy)]
pub struct ProviderQuery<'a> {
    pub schema: &'a Schema,
    /// None when the object is only to be deleted.
    pub wanted: Option<&'a Record>,
    pub live: Option<&'a Record>,
    /// What the template asks for that only the CloudFormation service can do.
    pub companion_need: Option<&'static str>,
}

impl<'a> ProviderQuery<'a> {
    pub fn of_type(schema: &'a Schema) -> Self {
        Self { schema, wanted: None, live: None, companion_need: None }
    }

    /// For a resource that uses its type as that is meant, and so waits for signals if it is a wait condition.
    pub fn of_new_object(schema: &'a Schema) -> Self {
        let waits = [WAIT_CONDITION, WAIT_HANDLE].contains(&schema.type_name());
        Self { companion_need: waits.then_some("signals"), ..Self::of_type(schema) }
    }

    /// For a provider whose objects cannot be in a companion stack. `what` names such an object.
    pub fn refuse_companion_need(&self, what: &str) -> Result<(), (String, String)> {
        let Some((need, wanted)) = self.companion_need.zip(self.wanted) else { return Ok(()) };
        let why = format!(
            "{}: only the CloudFormation service carries out {need}, and not for {what}",
            wanted.address
        );
        Err((why, "remove it, or rehearse with --target sandbox".into()))
    }
}
