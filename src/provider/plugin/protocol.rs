//! Handler requests and ProgressEvents.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use uuid::Uuid;

use crate::model::schema::{insert_dotted, overlay};
use crate::model::state::{Progress, Record, StackRef, Verb};
use crate::model::value::{Map, ParsedJson, Unrevealable, Value, exact, revealed_map};
use crate::provider::{ErrorCode, HandlerError, Subject, WriteCall, WriteOutcome};

fn with_identifier(mut properties: Map, object: &Record) -> Map {
    for (name, value) in &object.identifier {
        if crate::model::value::at_dotted(&properties, name).is_none() {
            insert_dotted(&mut properties, name, value.clone());
        }
    }
    properties
}

/// What was recorded, less any secret whose key is lost: that must not keep an object from being changed.
fn recorded(record: &Record) -> Map {
    let open = record.properties.iter().filter(|(_, value)| value.missing_key().is_none());
    with_identifier(open.map(|(name, value)| (name.clone(), value.clone())).collect(), record)
}

/// What a handler is asked. Its values are revealed.
pub struct HandlerRequest<'a> {
    pub action: &'static str,
    pub token: Uuid,
    pub stack_ref: &'a StackRef,
    pub record: &'a Record,
    pub properties: Value,
    /// In an update, the properties before it.
    pub previous: Option<Value>,
    /// Whether the handler is given a secret, or answers with one.
    pub knows_secret: bool,
    context: Value,
}

impl HandlerRequest<'_> {
    /// The JSON for a handler's standard input.
    pub fn text(&self, credentials: Option<Json>) -> String {
        let mut data = json!({"logicalResourceId": self.record.address, "resourceProperties": exact::masked(&self.properties)});
        if let Some(previous) = &self.previous {
            data["previousResourceProperties"] = exact::masked(previous);
        }
        if let Some(credentials) = credentials {
            data["callerCredentials"] = credentials;
        }
        exact::text(&json!({
            "action": self.action,
            "bearerToken": self.token,
            "resourceType": self.record.resource_type,
            "awsAccountId": self.stack_ref.account_id(),
            "region": self.stack_ref.region,
            "stackId": self.stack_ref.stack_arn(),
            "callbackContext": exact::masked(&self.context),
            "requestData": data,
        }))
    }
}

fn request<'a>(
    action: &'static str,
    (stack_ref, record): (&'a StackRef, &'a Record),
    token: Uuid,
    mut properties: Map,
    progress: Option<&Progress>,
) -> Result<HandlerRequest<'a>, Unrevealable> {
    let mut context = Value::Null;
    if let Some(progress) = progress {
        overlay(&mut properties, &progress.model);
        if let Value::Text(text) = progress.context.revealed()? {
            context = Value::parse_json(&text).unwrap_or_default();
        }
    }
    let knows_secret = record.handles_secret() || properties.values().any(Value::has_secret);
    let properties = revealed_map(&properties)?;
    Ok(HandlerRequest { action, token, stack_ref, record, properties, previous: None, knows_secret, context })
}

pub fn write_request(call: WriteCall<'_>) -> Result<HandlerRequest<'_>, Unrevealable> {
    let record = call.intent.record.as_ref();
    let (action, properties) = match call.intent.verb {
        Verb::Create => ("CREATE", record.properties.clone()),
        Verb::Update => (
            "UPDATE",
            with_identifier(
                call.intent.generated.clone().into_iter().chain(record.properties.clone()).collect(),
                record,
            ),
        ),
        Verb::Delete => ("DELETE", recorded(record)),
    };
    let request = request(action, (call.stack_ref, record), call.intent.token, properties, call.progress)?;
    let previous = call.previous.map(|previous| revealed_map(&recorded(previous))).transpose()?;
    let knows_secret = request.knows_secret || call.previous.is_some_and(Record::handles_secret);
    Ok(HandlerRequest { previous, knows_secret, ..request })
}

pub fn read_request<'a>(
    subject: Subject<'a>,
    token: Uuid,
    progress: Option<&Progress>,
) -> Result<HandlerRequest<'a>, Unrevealable> {
    request(
        "READ",
        (subject.stack_ref, subject.record),
        token,
        with_identifier(Map::new(), subject.record),
        progress,
    )
}

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum OperationStatus {
    Success,
    InProgress,
    Pending,
    Failed,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProgressEvent {
    status: OperationStatus,
    resource_model: Option<BTreeMap<String, ParsedJson>>,
    error_code: Option<String>,
    message: Option<String>,
    callback_context: Option<ParsedJson>,
    callback_delay_seconds: Option<serde_json::Number>,
}

pub fn model(mut members: Map) -> Map {
    members.retain(|_, value| *value != Value::Null);
    members
}

/// An error says why the output is no ProgressEvent. It quotes none of it, as that may be a secret.
pub fn outcome(stdout: &[u8]) -> Result<WriteOutcome, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(stdout);
    let event: ProgressEvent = serde_json::from_str(&text).map_err(|error| match error.classify() {
        _ if text.trim().is_empty() => "the handler printed nothing".to_owned(),
        serde_json::error::Category::Data => {
            "the handler printed JSON that is not a ProgressEvent".to_owned()
        }
        _ => format!("the handler printed something that is not a ProgressEvent ({error})"),
    })?;
    let model =
        model(event.resource_model.into_iter().flatten().map(|(name, value)| (name, value.0)).collect());
    Ok(match event.status {
        OperationStatus::Success => WriteOutcome::Done(model),
        OperationStatus::InProgress | OperationStatus::Pending => {
            let context = event
                .callback_context
                .map_or(Value::Null, |context| Value::Text(context.0.json_text()).concealed());
            let seconds = event.callback_delay_seconds.and_then(|seconds| seconds.as_f64()).unwrap_or(0.0);
            WriteOutcome::Pending(
                Progress { context, model },
                Duration::try_from_secs_f64(seconds.min(86_400.0)).unwrap_or_default(),
            )
        }
        OperationStatus::Failed => WriteOutcome::Failed(HandlerError {
            stderr: None,
            code: event.error_code.map_or(ErrorCode::InternalFailure, |code| ErrorCode::parse(&code)),
            message: event
                .message
                .filter(|text| !text.is_empty())
                .unwrap_or_else(|| "the handler gave no reason".into()),
            left_behind: Some(model).filter(|model| !model.is_empty()),
        }),
    })
}
