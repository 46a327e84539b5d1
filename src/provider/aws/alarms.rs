//! The state of CloudWatch alarms.

use super::account::Account;
use super::query::CLOUDWATCH;
use crate::provider::controller::Result;
use crate::provider::{ErrorCode, HandlerError};

/// What the first of these alarms that is firing says. One that does not exist is an error.
pub async fn firing(account: &Account, arns: &[String]) -> Result<Option<String>> {
    for arn in arns {
        let name = arn.split_once(":alarm:").map_or(arn.as_str(), |(_, name)| name);
        let query = account.query(&CLOUDWATCH, "cloudwatch:DescribeAlarms").with("AlarmNames.member.1", name);
        let query =
            query.with("AlarmTypes.member.1", "MetricAlarm").with("AlarmTypes.member.2", "CompositeAlarm");
        let answer = query.send(arn).await?;
        let result = answer.child("DescribeAlarmsResult").into_iter();
        let mut alarms =
            result.flat_map(|it| it.items("MetricAlarms").iter().chain(it.items("CompositeAlarms")));
        let alarm = alarms.find(|alarm| alarm.text("AlarmArn") == Some(arn)).ok_or_else(|| {
            let why = format!("there is no alarm {arn} in the stack's account and region");
            HandlerError::new(ErrorCode::NotFound, why)
        })?;
        if alarm.text("StateValue") == Some("ALARM") {
            let reason = alarm.text("StateReason").unwrap_or("no reason given");
            return Ok(Some(format!("the alarm {name} is firing: {reason}")));
        }
    }
    Ok(None)
}
