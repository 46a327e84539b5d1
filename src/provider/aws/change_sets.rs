//! CloudFormation's change sets.

use aws_sdk_cloudformation::types::ChangeSetStatus;

use super::account::Account;
use super::errors::About;
use crate::provider::controller::Result;

impl Account {
    /// Waits until CloudFormation has worked a change set out. Returns its status, and the reason for that.
    pub async fn await_change_set(&self, stack: &str, name: &str) -> Result<(ChangeSetStatus, String)> {
        let ended = async || {
            let request = self.cloudformation().describe_change_set().stack_name(stack).change_set_name(name);
            let answer = Box::pin(request.send()).await.about("cloudformation:DescribeChangeSet", name)?;
            let is_over =
                |it: &_| !matches!(it, ChangeSetStatus::CreatePending | ChangeSetStatus::CreateInProgress);
            Ok(answer.status.filter(is_over).map(|status| (status, answer.status_reason.unwrap_or_default())))
        };
        self.pace.until(&format!("the change set {name}"), ended).await
    }
}
