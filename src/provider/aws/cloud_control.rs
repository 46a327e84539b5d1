//! Every type that the Cloud Control API serves.

use super::account::Account;
use crate::provider::controller::Result;
use crate::provider::{Call, Outcome, Subject};
use crate::schema::Schema;
use crate::value::Map;

pub fn serves(schema: &Schema) -> bool {
    schema.is_readable()
}

pub async fn prepare(_account: &Account, _subject: Subject<'_>) -> Result<Map> {
    Err(unwritten())
}

pub async fn write(_account: &Account, _call: Call<'_>, _may_have_acted: bool) -> Outcome {
    Outcome::Failed(unwritten())
}

pub async fn read(_account: &Account, _subject: Subject<'_>) -> Result<Option<Map>> {
    Err(unwritten())
}

pub async fn find(_account: &Account, _subject: Subject<'_>) -> Result<Option<Map>> {
    Err(unwritten())
}

fn unwritten() -> crate::provider::ProviderError {
    crate::provider::ProviderError::new(
        crate::provider::ErrorCode::Unavailable,
        "Cloud Control is not supported",
    )
}
