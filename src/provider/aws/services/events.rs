//! EventBridge's rules, with their targets.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_eventbridge::operation::put_rule::builders::PutRuleFluentBuilder;
use aws_sdk_eventbridge::types::{
    DeadLetterConfig, HttpParameters, InputTransformer, KinesisParameters, RetryPolicy, SqsParameters, Tag,
    Target,
};
use serde_json::json;

use super::values::{
    document, from_document, known, label, model_of, other_key, other_key_in, parsed, part, text, texts,
};
use super::{Account, LAG, ServiceApi, ServiceTypes, tags};
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::aws::errors::{About, AwsError, IfFound};
use crate::provider::aws::pace::despite_new_role;
use crate::provider::controller::{
    Item, ResourceHandler, Result, SubItems, WriteContext, already_exists, optional, required,
};
use crate::provider::{ErrorCode, HandlerError};

pub const TYPES: ServiceTypes = &[("AWS::Events::Rule", &EventRule)];

const BUS: &str = "EventBusName";
const SETTINGS: [&str; 5] = ["Description", "EventPattern", "ScheduleExpression", "State", "RoleArn"];
const TARGET: &[&str] = &[
    "Id",
    "Arn",
    "RoleArn",
    "Input",
    "InputPath",
    "InputTransformer",
    "DeadLetterConfig",
    "RetryPolicy",
    "SqsParameters",
    "KinesisParameters",
    "HttpParameters",
];

#[derive(Debug)]
struct EventRule;

impl Rules for EventRule {
    fn defaults(&self) -> Map {
        model_of(json!({"State": "ENABLED"}))
    }
}

impl ServiceApi for EventRule {
    fn handled(&self) -> &'static [&'static str] {
        &[
            "Name",
            BUS,
            "Description",
            "EventPattern",
            "ScheduleExpression",
            "State",
            "RoleArn",
            "Targets",
            "Tags",
        ]
    }

    fn unhandled(&self, properties: &Map) -> Option<String> {
        other_key(properties, self.handled()).or_else(|| other_key_in(properties, "Targets", TARGET))
    }
}

/// A bus's name, from its name or its ARN.
fn bus_name(bus: Option<&str>) -> &str {
    bus.map_or("default", |bus| bus.split_once(":event-bus/").map_or(bus, |(_, name)| name))
}

struct RuleName<'r> {
    name: &'r str,
    /// As the record spells it. None for the default bus, unless the record names that.
    bus: Option<&'r str>,
}

impl<'r> RuleName<'r> {
    fn of(record: &'r Record) -> Result<Option<Self>> {
        let written = optional(&record.properties, BUS)?;
        let Some(id) = known(record, "Arn")? else {
            return Ok(known(record, "Name")?.map(|name| Self { name, bus: written }));
        };
        // CloudFormation's id for a rule is `bus|name`, or only the name.
        let path = id.split_once(":rule/").map_or(id, |(_, path)| path);
        let (bus, name) = path.rsplit_once(['/', '|']).map_or((None, path), |(bus, name)| (Some(bus), name));
        Ok(Some(Self { name, bus: if bus_name(bus) == bus_name(written) { written } else { bus } }))
    }

    fn known(record: &'r Record) -> Result<Self> {
        Self::of(record)?.ok_or_else(|| HandlerError::new(ErrorCode::InvalidRequest, "Name has no value"))
    }

    /// Only another account's bus needs its ARN.
    fn bus(&self, account: &Account) -> Option<String> {
        let own = account.arn("events", "event-bus/");
        self.bus.map(|bus| bus.strip_prefix(&own).unwrap_or(bus).to_owned())
    }
}

fn tag_list(tags: tags::Tags) -> Result<Option<Vec<Tag>>> {
    Ok(tags::built(tags, |key, value| Tag::builder().key(key).value(value).build())?)
}

fn put_request(account: &Account, place: &RuleName<'_>, settings: &Map) -> Result<PutRuleFluentBuilder> {
    let given = |name| text(settings, name).map(|value| value.filter(|value| !value.is_empty()));
    Ok((account.events().put_rule().name(place.name).set_event_bus_name(place.bus(account)))
        .set_description(given("Description")?)
        .set_event_pattern(document(settings, "EventPattern")?)
        .set_schedule_expression(given("ScheduleExpression")?)
        .set_state(given("State")?.as_deref().map(Into::into))
        .set_role_arn(given("RoleArn")?))
}

async fn put(request: PutRuleFluentBuilder, name: &str) -> Result<()> {
    despite_new_role(|| async { request.clone().send().await.about("events:PutRule", name) }).await?;
    Ok(())
}

#[async_trait]
impl ResourceHandler for EventRule {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("rule", record, "Name")
    }

    fn lag(&self) -> Duration {
        LAG
    }

    fn sub_items(&self) -> &[&dyn SubItems<Account>] {
        &[&RuleTargets]
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let Some(place @ RuleName { name, bus }) = RuleName::of(record)? else { return Ok(Vec::new()) };
        let found =
            account.events().describe_rule().name(name).set_event_bus_name(place.bus(account)).send().await;
        let Some(found) = found.about("events:DescribeRule", name).if_found()? else { return Ok(Vec::new()) };
        let listed = account.events().list_tags_for_resource().set_resource_arn(found.arn.clone());
        let listed = listed.send().await.about("events:ListTagsForResource", name)?;
        let mut model = model_of(json!({
            "Arn": found.arn(),
            "Name": name,
            "RuleName": name,
            BUS: bus.unwrap_or("default"),
            "Description": found.description().unwrap_or_default(),
            "ScheduleExpression": found.schedule_expression().unwrap_or_default(),
            "State": found.state().map(|state| state.as_str()),
            "RoleArn": found.role_arn().unwrap_or_default(),
            "Tags": tags::as_list(listed.tags().iter().map(|tag| (tag.key(), tag.value()))),
        }));
        // A null in a pattern has a meaning, and `model_of` would drop it.
        let pattern = found.event_pattern().filter(|pattern| !pattern.is_empty());
        model.extend(pattern.map(|pattern| ("EventPattern".to_owned(), from_document(pattern))));
        Ok(vec![model])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        // PutRule overwrites a rule that exists, and one may have come since the name was checked.
        if !self.candidates(account, job.record()).await?.is_empty() {
            return Err(already_exists(&self.label(job.record())));
        }
        let place = RuleName::known(job.record())?;
        let request = put_request(account, &place, &job.wanted)?.set_tags(tag_list(tags::of(&job.wanted))?);
        put(request, place.name).await.map(|()| Map::new())
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let (events, place, arn) =
            (account.events(), RuleName::known(job.record())?, required(found, "Arn")?);
        let is_governed = job.wanted.contains_key(BUS) || job.drops(BUS);
        if is_governed && bus_name(place.bus) != bus_name(optional(&job.wanted, BUS)?) {
            let why = format!("the rule {} cannot move to another bus", place.name);
            return Err(HandlerError::new(ErrorCode::NotUpdatable, why));
        }
        if SETTINGS.iter().any(|name| job.drops(name) || job.differs(name, found)) {
            // PutRule clears whatever it is not given.
            let kept = found.clone().into_iter().filter(|(name, _)| !job.drops(name));
            put(put_request(account, &place, &kept.chain(job.wanted.clone()).collect())?, place.name).await?;
        }
        let (added, dropped) = tags::changes(job, found);
        if !dropped.is_empty() {
            let request = events.untag_resource().resource_arn(arn).set_tag_keys(Some(dropped));
            request.send().await.about("events:UntagResource", arn)?;
        }
        if let added @ Some(_) = tag_list(added)? {
            events
                .tag_resource()
                .resource_arn(arn)
                .set_tags(added)
                .send()
                .await
                .about("events:TagResource", arn)?;
        }
        Ok(())
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let place = RuleName::known(record)?;
        let request = account.events().delete_rule().name(place.name).set_event_bus_name(place.bus(account));
        request.send().await.about("events:DeleteRule", place.name)?;
        Ok(())
    }
}

/// An item's detail is the whole target, as JSON.
struct RuleTargets;

fn text_map(map: &Map, name: &str) -> Option<HashMap<String, String>> {
    let entries = part(map, name)?.iter();
    Some(entries.filter_map(|(key, value)| Some((key.clone(), value.scalar()?.to_owned()))).collect())
}

fn target(item: &Item) -> Result<Target> {
    let given = &from_document(&item.detail).as_map().cloned().unwrap_or_default();
    let mut target = (Target::builder().id(&item.key).set_arn(text(given, "Arn")?))
        .set_role_arn(text(given, "RoleArn")?)
        .set_input(document(given, "Input")?)
        .set_input_path(text(given, "InputPath")?);
    if let Some(given) = part(given, "InputTransformer") {
        let transformer = InputTransformer::builder().set_input_paths_map(text_map(given, "InputPathsMap"));
        target =
            target.input_transformer(transformer.set_input_template(text(given, "InputTemplate")?).build()?);
    }
    if let Some(given) = part(given, "DeadLetterConfig") {
        target = target.dead_letter_config(DeadLetterConfig::builder().set_arn(text(given, "Arn")?).build());
    }
    if let Some(given) = part(given, "RetryPolicy") {
        let policy = RetryPolicy::builder()
            .set_maximum_retry_attempts(parsed(given, "MaximumRetryAttempts")?)
            .set_maximum_event_age_in_seconds(parsed(given, "MaximumEventAgeInSeconds")?);
        target = target.retry_policy(policy.build());
    }
    if let Some(given) = part(given, "SqsParameters") {
        let queue = SqsParameters::builder().set_message_group_id(text(given, "MessageGroupId")?);
        target = target.sqs_parameters(queue.build());
    }
    if let Some(given) = part(given, "KinesisParameters") {
        let stream = KinesisParameters::builder().set_partition_key_path(text(given, "PartitionKeyPath")?);
        target = target.kinesis_parameters(stream.build()?);
    }
    if let Some(given) = part(given, "HttpParameters") {
        let http = HttpParameters::builder()
            .set_path_parameter_values(texts(given, "PathParameterValues"))
            .set_header_parameters(text_map(given, "HeaderParameters"))
            .set_query_string_parameters(text_map(given, "QueryStringParameters"));
        target = target.http_parameters(http.build());
    }
    Ok(target.build()?)
}

fn item(target: &Target) -> Item {
    let filled = |map: Option<&HashMap<String, String>>| map.filter(|map| !map.is_empty()).cloned();
    let mut found = model_of(json!({
        "Id": target.id(),
        "Arn": target.arn(),
        "RoleArn": target.role_arn(),
        "Input": target.input(),
        "InputPath": target.input_path(),
        "InputTransformer": target.input_transformer().map(|it| json!({
            "InputPathsMap": filled(it.input_paths_map()),
            "InputTemplate": it.input_template(),
        })),
        "DeadLetterConfig": target.dead_letter_config().map(|it| json!({"Arn": it.arn()})),
        "RetryPolicy": target.retry_policy().map(|it| json!({
            "MaximumRetryAttempts": it.maximum_retry_attempts(),
            "MaximumEventAgeInSeconds": it.maximum_event_age_in_seconds(),
        })),
        "SqsParameters": target.sqs_parameters().map(|it| json!({"MessageGroupId": it.message_group_id()})),
        "KinesisParameters": target.kinesis_parameters().map(|it| json!({"PartitionKeyPath": it.partition_key_path()})),
        "HttpParameters": target.http_parameters().map(|it| json!({
            "PathParameterValues": Some(it.path_parameter_values()).filter(|values| !values.is_empty()),
            "HeaderParameters": filled(it.header_parameters()),
            "QueryStringParameters": filled(it.query_string_parameters()),
        })),
    }));
    found.retain(|_, value| value.as_map().is_none_or(|members| !members.is_empty()));
    Item::new(target.id(), Value::Map(found).to_string())
}

/// A call on targets succeeds even where they fail, and lists those.
fn refused(action: &str, rule: &str, failed: Option<(Option<&str>, Option<&str>)>) -> Result<(), AwsError> {
    let Some((code, message)) = failed else { return Ok(()) };
    let status = if code == Some("InternalException") { 500 } else { 400 };
    Err(AwsError::answered(action, rule, status, code.unwrap_or("FailedEntry"), message.unwrap_or_default()))
}

#[async_trait]
impl SubItems<Account> for RuleTargets {
    fn property(&self) -> &'static str {
        "Targets"
    }

    fn items(&self, value: &Value) -> Vec<Item> {
        let item = |it: &Value| Some(Item::new(it.get("Id")?.scalar()?, it.revealed().ok()?.json_text()));
        value.as_list().into_iter().flatten().filter_map(item).collect()
    }

    fn value(&self, items: Vec<Item>) -> Value {
        Value::List(items.iter().map(|item| from_document(&item.detail)).collect())
    }

    fn satisfies(&self, found: &Item, wanted: &Item) -> bool {
        target(wanted).is_ok_and(|wanted| item(&wanted) == *found)
    }

    fn go_before_parent(&self) -> bool {
        true
    }

    async fn read(&self, account: &Account, rule: &Record, _: &[Item]) -> Result<Vec<Item>> {
        let (place, mut found, mut token) = (RuleName::known(rule)?, Vec::new(), None);
        loop {
            let request = account
                .events()
                .list_targets_by_rule()
                .rule(place.name)
                .set_event_bus_name(place.bus(account));
            let page =
                request.set_next_token(token).send().await.about("events:ListTargetsByRule", place.name)?;
            found.extend(page.targets().iter().map(item));
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(found);
            }
        }
    }

    async fn add(&self, account: &Account, rule: &Record, item: &Item) -> Result<()> {
        let place = RuleName::known(rule)?;
        let request = account.events().put_targets().rule(place.name).set_event_bus_name(place.bus(account));
        let request = request.targets(target(item)?);
        let send = || async {
            let answer = request.clone().send().await.about("events:PutTargets", place.name)?;
            let failed = answer.failed_entries().first().map(|it| (it.error_code(), it.error_message()));
            refused("events:PutTargets", place.name, failed)
        };
        Ok(despite_new_role(send).await?)
    }

    async fn remove(&self, account: &Account, rule: &Record, item: &Item) -> Result<()> {
        let place = RuleName::known(rule)?;
        let request =
            account.events().remove_targets().rule(place.name).set_event_bus_name(place.bus(account));
        let answer = request.ids(&item.key).send().await.about("events:RemoveTargets", place.name)?;
        let failed = answer.failed_entries().first().map(|it| (it.error_code(), it.error_message()));
        Ok(refused("events:RemoveTargets", place.name, failed)?)
    }
}
