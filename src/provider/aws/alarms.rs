//! The state of CloudWatch alarms.

use aws_sdk_cloudwatch::types::{AlarmType, StateValue};

use super::account::Account;
use super::errors::About;
use crate::provider::controller::Result;
use crate::provider::{ErrorCode, ProviderError};

/// What the first of these alarms that is firing says. One that does not exist is an error.
pub async fn firing(account: &Account, arns: &[String]) -> Result<Option<String>> {
    for arn in arns {
        let name = arn.split_once(":alarm:").map_or(arn.as_str(), |(_, name)| name);
        let request = account.cloudwatch().describe_alarms().alarm_names(name);
        let request = request.alarm_types(AlarmType::MetricAlarm).alarm_types(AlarmType::CompositeAlarm);
        let found = request.send().await.about("cloudwatch:DescribeAlarms", arn)?;
        let simple =
            found.metric_alarms().iter().map(|it| (it.alarm_arn(), it.state_value(), it.state_reason()));
        let composite =
            found.composite_alarms().iter().map(|it| (it.alarm_arn(), it.state_value(), it.state_reason()));
        match simple.chain(composite).find(|(own, ..)| *own == Some(arn)) {
            Some((_, Some(StateValue::Alarm), reason)) => {
                return Ok(Some(format!(
                    "the alarm {name} is firing: {}",
                    reason.unwrap_or("no reason given")
                )));
            }
            Some(_) => {}
            None => {
                let why = format!("there is no alarm {arn} in the stack's account and region");
                return Err(ProviderError::new(ErrorCode::NotFound, why));
            }
        }
    }
    Ok(None)
}
