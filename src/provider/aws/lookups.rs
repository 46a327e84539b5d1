//! What a template reads from AWS.

use super::account::Account;
use crate::lookup::Lookup;
use crate::provider::controller::Result;
use crate::provider::{ErrorCode, ProviderError};
use crate::state::Site;
use crate::value::Value;

/// None if there is no such thing.
pub async fn look_up(_account: &Account, _site: &Site, _lookup: &Lookup) -> Result<Option<Value>> {
    Err(ProviderError::new(ErrorCode::Unavailable, "lookups in AWS are not supported"))
}
