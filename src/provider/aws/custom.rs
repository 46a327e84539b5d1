//! Custom resources, backed by a Lambda function or an SNS topic.

use super::account::Account;
use crate::provider::{Call, ErrorCode, Outcome, ProviderError};
use crate::state::{Record, Site};

/// Why the stack cannot have one, and the way round that.
pub fn check(_site: &Site, _wanted: Option<&Record>) -> Result<(), (String, String)> {
    Ok(())
}

pub async fn write(_account: &Account, _call: Call<'_>, _may_have_acted: bool) -> Outcome {
    Outcome::Failed(ProviderError::new(ErrorCode::Unavailable, "custom resources are not supported"))
}
