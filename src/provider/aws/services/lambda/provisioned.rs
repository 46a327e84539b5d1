//! The provisioned concurrency of a version or an alias.

use aws_sdk_lambda::operation::get_provisioned_concurrency_config::GetProvisionedConcurrencyConfigOutput as Config;
use aws_sdk_lambda::types::ProvisionedConcurrencyStatusEnum as Status;
use serde_json::{Value as Json, json};

use crate::model::state::Record;
use crate::model::value::Map;
use crate::provider::aws::account::Account;
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::services::values::{parsed, part};
use crate::provider::controller::{Result, WriteContext};
use crate::provider::{ErrorCode, HandlerError};

pub const PROPERTY: &str = "ProvisionedConcurrencyConfig";
const COUNT: &str = "ProvisionedConcurrentExecutions";

async fn get(account: &Account, function: &str, qualifier: &str) -> Result<Option<Config>> {
    let request = account.lambda().get_provisioned_concurrency_config().function_name(function);
    let found = request.qualifier(qualifier).send().await;
    Ok(found.about("lambda:GetProvisionedConcurrencyConfig", function).if_found()?)
}

/// It is read only for a record that sets it.
pub async fn found(
    account: &Account,
    function: &str,
    qualifier: &str,
    record: &Record,
) -> Result<Option<Json>> {
    if !record.properties.contains_key(PROPERTY) {
        return Ok(None);
    }
    let found = get(account, function, qualifier).await?;
    Ok(found.map(|it| json!({COUNT: it.requested_provisioned_concurrent_executions()})))
}

/// Returns once the environments are ready. An alias that moves to another version needs new ones too.
pub async fn converge(
    account: &Account,
    function: &str,
    qualifier: &str,
    job: &WriteContext<'_>,
    found: &Map,
) -> Result<()> {
    let lambda = account.lambda();
    let Some(wanted) = part(&job.wanted, PROPERTY) else {
        if job.drops(PROPERTY) {
            let request = lambda.delete_provisioned_concurrency_config().function_name(function);
            let deleted = request.qualifier(qualifier).send().await;
            deleted.about("lambda:DeleteProvisionedConcurrencyConfig", function).if_found()?;
        }
        return Ok(());
    };
    if job.differs(PROPERTY, found) {
        let request =
            (lambda.put_provisioned_concurrency_config().function_name(function).qualifier(qualifier))
                .set_provisioned_concurrent_executions(parsed(wanted, COUNT)?);
        request.send().await.about("lambda:PutProvisionedConcurrencyConfig", function)?;
    }
    let what = format!("the provisioned concurrency of {function}:{qualifier}");
    let poll = || async {
        Ok(get(account, function, qualifier).await?.filter(|it| it.status != Some(Status::InProgress)))
    };
    let ended = account.pace.until(&what, poll).await?;
    if ended.status == Some(Status::Failed) {
        let why = format!("{what} failed: {}", ended.status_reason().unwrap_or("Lambda gives no reason"));
        return Err(HandlerError::new(ErrorCode::InvalidRequest, why));
    }
    Ok(())
}
