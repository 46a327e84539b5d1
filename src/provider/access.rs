//! How AWS is reached, and as whom.

use super::{ErrorCode, ProviderError};
use crate::state::Site;

/// What the user named. The SDK's chain supplies the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub profile: Option<String>,
    pub endpoint_url: Option<String>,
    pub role_arn: Option<String>,
}

/// Whose the credentials are.
#[derive(Clone, Debug)]
pub struct Caller {
    pub account: String,
    pub region: String,
    pub arn: String,
}

impl Caller {
    pub fn check(&self, site: &Site) -> Result<(), ProviderError> {
        let Self { account, arn, .. } = self;
        if site.account_id() == account {
            return Ok(());
        }
        let why = format!(
            "stack {} belongs in the AWS account {}, but the credentials are those of {arn} in {account}; \
             choose others with --profile or --role-arn",
            site.stack,
            site.account_id()
        );
        Err(ProviderError::new(ErrorCode::InvalidCredentials, why))
    }
}
