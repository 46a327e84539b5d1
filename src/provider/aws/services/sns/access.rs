//! One policy on several queues or topics.
//!
//! AWS keeps it as an attribute of each, so it has no id of its own. Ours is the list of its targets:
//! a renamed resource then has the id of its predecessor and takes it over, and no delete is sent.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use serde_json::{Value as Json, json};

use super::topic;
use crate::provider::aws::errors::IfFound;
use crate::provider::aws::pace::despite_new_role;
use crate::provider::aws::services::policy::{as_written, same_policy};
use crate::provider::aws::services::values::{document, invalid, texts};
use crate::provider::aws::services::{Account, ServiceApi, sqs};
use crate::provider::controller::{Job, Kind, Result, model};
use crate::schema::Rules;
use crate::state::Record;
use crate::value::{Map, Value};

const DOCUMENT: &str = "PolicyDocument";

#[derive(Debug)]
pub enum Access {
    Queues,
    Topics,
}

impl Rules for Access {}

impl ServiceApi for Access {
    fn handled(&self) -> &'static [&'static str] {
        match self {
            Self::Queues => &["Queues", DOCUMENT],
            Self::Topics => &["Topics", DOCUMENT],
        }
    }
}

/// A topic cannot be without a policy, and is made with this one.
fn owner_only(arn: &str) -> Json {
    let actions = [
        "GetTopicAttributes",
        "SetTopicAttributes",
        "AddPermission",
        "RemovePermission",
        "DeleteTopic",
        "Subscribe",
        "ListSubscriptionsByTopic",
        "Publish",
    ];
    json!({"Version": "2008-10-17", "Id": "__default_policy_ID", "Statement": [{
        "Sid": "__default_statement_ID",
        "Effect": "Allow",
        "Principal": {"AWS": "*"},
        "Action": actions.map(|action| format!("SNS:{action}")),
        "Resource": arn,
        "Condition": {"StringEquals": {"AWS:SourceOwner": arn.split(':').nth(4)}},
    }]})
}

/// The actions in it have varied over the years.
fn is_owner_only(policy: &str, arn: &str) -> bool {
    let (found, default) = (serde_json::from_str::<Json>(policy).unwrap_or_default(), owner_only(arn));
    let marks = ["/Id", "/Statement/0/Sid", "/Statement/0/Effect", "/Statement/0/Condition", "/Statement/1"];
    marks.iter().all(|mark| found.pointer(mark) == default.pointer(mark))
}

impl Access {
    fn list(&self) -> &'static str {
        self.handled()[0]
    }

    fn targets(&self, properties: &Map) -> Vec<String> {
        texts(properties, self.list()).unwrap_or_default()
    }

    fn id(&self, properties: &Map) -> Value {
        let mut targets = self.targets(properties);
        targets.sort();
        targets.dedup();
        Value::text(targets.join(","))
    }

    /// The policy that somebody has given a target. One like a topic's default counts only if it is `ours`.
    async fn get(&self, account: &Account, target: &str, ours: Option<&Value>) -> Result<Option<String>> {
        let attributes = match self {
            Self::Queues => sqs::attributes_of(account, target).await?,
            Self::Topics => topic::attributes_of(account, target).await?,
        };
        let is_given = |policy: &String| {
            !policy.is_empty()
                && (!is_owner_only(policy, target)
                    || ours.is_some_and(|it| same_policy(it, &Value::text(policy))))
        };
        Ok(attributes.and_then(|mut all| all.remove("Policy")).filter(is_given))
    }

    async fn put(&self, account: &Account, target: &str, policy: &Map) -> Result<()> {
        let policy =
            document(policy, DOCUMENT)?.ok_or_else(|| invalid(format!("{DOCUMENT} has no value")))?;
        let put = || async {
            match self {
                Self::Queues => {
                    sqs::set_attributes(account, target, [("Policy".into(), policy.clone())].into()).await
                }
                Self::Topics => topic::set_attribute(account, target, "Policy", &policy).await,
            }
        };
        Ok(despite_new_role(put).await?)
    }

    async fn clear(&self, account: &Account, target: &str) -> Result<()> {
        let cleared = match self {
            Self::Queues => {
                sqs::set_attributes(account, target, [("Policy".into(), String::new())].into()).await
            }
            Self::Topics => {
                topic::set_attribute(account, target, "Policy", &owner_only(target).to_string()).await
            }
        };
        Ok(cleared.if_found().map(drop)?)
    }
}

#[async_trait]
impl Kind for Access {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        format!("the policy of {}", self.targets(&record.properties).join(" or "))
    }

    fn overwrites(&self) -> bool {
        true
    }

    fn lag(&self) -> Duration {
        sqs::SETTLING
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let (targets, id) = (self.targets(&record.properties), self.id(&record.properties));
        let (written, held_as) = (record.properties.get(DOCUMENT), record.attributes.get("Id"));
        let ours = written.filter(|_| held_as.is_some() || record.imported);
        let policies = try_join_all(targets.iter().map(|target| self.get(account, target, ours))).await?;
        let (covered, policies): (Vec<_>, Vec<_>) = (targets.into_iter().zip(policies))
            .filter_map(|(target, policy)| Some((Value::Text(target), as_written(&policy?, written))))
            .unzip();
        // An update that moves the policy finds none yet on its new targets.
        let is_moving = held_as.is_some_and(|held| held.scalar() != id.scalar());
        if covered.is_empty() && !is_moving {
            return Ok(Vec::new());
        }
        let mut found = model([("Id", id), (self.list(), Value::List(covered))]);
        let telling = policies.iter().find(|policy| Some(*policy) != written).or(policies.first());
        found.extend(telling.map(|policy| (DOCUMENT.to_owned(), policy.clone())));
        Ok(vec![found])
    }

    /// Only the first target: `modify` sees to the others, so that a failure there leaves a record.
    async fn create(&self, account: &Account, job: &Job<'_>) -> Result<Map> {
        let targets = self.targets(&job.wanted);
        let first = targets.first().ok_or_else(|| invalid(format!("{} is empty", self.list())))?;
        self.put(account, first, &job.wanted).await?;
        Ok(model([("Id", self.id(&job.wanted))]))
    }

    async fn modify(&self, account: &Account, job: &Job<'_>, _found: &Map) -> Result<()> {
        let targets = self.targets(&job.wanted);
        let Some(previous) = job.call.previous else {
            for target in targets.iter().skip(1) {
                self.put(account, target, &job.wanted).await?;
            }
            return Ok(());
        };
        if targets.is_empty() {
            return Err(invalid(format!("{} is empty", self.list())));
        }
        let earlier = self.targets(&previous.properties);
        for target in targets.iter().filter(|target| !earlier.contains(target)) {
            let held = self.get(account, target, None).await?.map(Value::Text);
            if held.zip(job.wanted.get(DOCUMENT)).is_some_and(|(held, wanted)| !same_policy(&held, wanted)) {
                return Err(invalid(format!(
                    "{target} already has another policy, which would be overwritten"
                )));
            }
        }
        for target in &targets {
            self.put(account, target, &job.wanted).await?;
        }
        for target in
            earlier.iter().filter(|it| !targets.contains(it) && job.removable(self.list()).is_some())
        {
            self.clear(account, target).await?;
        }
        Ok(())
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        for target in self.targets(&record.properties) {
            self.clear(account, &target).await?;
        }
        Ok(())
    }
}
