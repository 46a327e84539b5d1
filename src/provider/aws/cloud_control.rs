//! Changes objects through the Cloud Control API: sends a request, and follows it to its end.
//!
//! A client token follows from the intent and the number of the attempt, and whether there is another
//! attempt follows from how the last ended. So a recovery that has lost some progress asks the same
//! things again, and is given the same requests.

use std::time::Duration;

use aws_sdk_cloudcontrol::types::{OperationStatus, ProgressEvent};

use super::account::Account;
use super::errors::{About, IfFound, in_doubt, invalid};
use super::{models, pace, patch, snapshots};
use crate::model::schema::{Schema, overlay};
use crate::model::state::{Progress, Verb};
use crate::model::value::{Map, Scrubber, Value, revealed_map};
use crate::provider::controller::Result;
use crate::provider::{ErrorCode, HandlerError, WriteCall, WriteOutcome};

/// AWS honours a client token for 36 hours. The rest allows for clocks that differ.
const TOKEN_LIFE: Duration = Duration::from_hours(35);
/// The seconds to wait after each attempt that failed for a passing reason.
const RETRY_WAITS: [u64; 8] = [1, 2, 4, 8, 10, 10, 10, 10];

pub fn serves(schema: &Schema) -> bool {
    schema.is_readable()
}

/// What is recorded as progress.
#[derive(Clone, Default)]
struct RequestProgress {
    attempt: usize,
    request: Option<String>,
    identifier: Option<String>,
    snapshot: Option<String>,
}

impl RequestProgress {
    fn of(progress: Option<&Progress>) -> Result<Self> {
        let context = progress.map_or(Ok(Value::Null), |progress| progress.context.revealed())?;
        let text = |name: &str| context.get(name).and_then(Value::scalar).map(str::to_owned);
        Ok(Self {
            attempt: text("attempt").and_then(|it| it.parse().ok()).unwrap_or_default(),
            request: text("request"),
            identifier: text("identifier"),
            snapshot: text("snapshot"),
        })
    }
}

struct CloudControlCall<'a> {
    account: &'a Account,
    call: WriteCall<'a>,
    may_have_acted: bool,
    stage: RequestProgress,
}

pub async fn write(account: &Account, call: WriteCall<'_>, may_have_acted: bool) -> WriteOutcome {
    let stage = match RequestProgress::of(call.progress) {
        Ok(stage) => stage,
        Err(error) => return WriteOutcome::Unknown(error),
    };
    let work = CloudControlCall { account, call, may_have_acted, stage };
    match &work.stage.request {
        Some(request) => work.follow(request).await.unwrap_or_else(|error| match error.code {
            ErrorCode::Throttling => work.pending(work.stage.clone(), pace::delay(call.elapsed)),
            _ => in_doubt(error),
        }),
        None => work.begin().await.unwrap_or_else(WriteOutcome::from),
    }
}

impl CloudControlCall<'_> {
    fn pending(
        &self,
        RequestProgress { attempt, request, identifier, snapshot }: RequestProgress,
        delay: Duration,
    ) -> WriteOutcome {
        // A name may have been made from a secret.
        let scrubber = Scrubber::of(self.call.intent.record.values());
        let named = |name: Option<String>| scrubber.value(name.map_or(Value::Null, Value::Text));
        let context = [
            ("attempt", Value::Number(attempt.to_string())),
            ("request", request.map_or(Value::Null, Value::Text)),
            ("identifier", named(identifier)),
            ("snapshot", named(snapshot)),
        ];
        let context = context.into_iter().filter(|(_, value)| *value != Value::Null);
        let context = Value::Map(context.map(|(name, value)| (name.to_owned(), value)).collect());
        WriteOutcome::Pending(Progress { context, model: Map::new() }, delay)
    }

    fn is_past_token_life(&self) -> bool {
        self.may_have_acted && pace::age(self.call.intent) > TOKEN_LIFE
    }

    fn desired(&self) -> Map {
        let mut desired = self.call.intent.generated.clone();
        if let Some(previous) = self.call.previous.filter(|_| self.call.intent.undoing) {
            desired.extend(previous.overwritten.clone());
        }
        let properties = &self.call.intent.record.properties;
        match self.call.intent.verb {
            Verb::Create => overlay(&mut desired, properties),
            _ => desired.extend(properties.clone()),
        }
        desired
    }

    async fn begin(&self) -> Result<WriteOutcome> {
        let WriteCall { intent, elapsed, .. } = self.call;
        let mut stage = RequestProgress { request: None, ..self.stage.clone() };
        if intent.snapshot {
            let source = models::identifier(&intent.record.physical_id)?;
            let was_asked_for = stage.snapshot.replace(snapshots::name(intent, source)).is_some();
            self.account.pace.turn().await;
            if !snapshots::take(self.account, intent, source, was_asked_for).await? {
                return Ok(self.pending(stage, pace::delay(elapsed)));
            }
        }
        // An update or a delete does no harm if it is made twice.
        if intent.verb == Verb::Create && self.is_past_token_life() {
            match self.made_long_ago().await {
                Ok(Some(model)) => return Ok(WriteOutcome::Done(model)),
                Ok(None) => {}
                Err(error) => return Ok(in_doubt(error)),
            }
        }
        self.send(stage).await
    }

    async fn send(&self, stage: RequestProgress) -> Result<WriteOutcome> {
        let WriteCall { schema, intent, previous, elapsed, .. } = self.call;
        let (client, kind, record) = (self.account.cloud_control(), schema.type_name(), &intent.record);
        let token = match stage.attempt {
            0 => intent.token.to_string(),
            attempt => format!("{}-{attempt}", intent.token),
        };
        let role = self.account.service_role_arn.clone();
        let sent = match intent.verb {
            Verb::Create => {
                let request = client.create_resource().type_name(kind).client_token(token).set_role_arn(role);
                let request = request.desired_state(revealed_map(&self.desired())?.json_text());
                let sent = Box::pin(request.send()).await.map(|answer| answer.progress_event);
                sent.about("cloudformation:CreateResource", &format!("{kind} {}", record.address))
            }
            Verb::Update => {
                let (id, before) = (models::identifier(&record.physical_id)?, previous.unwrap_or(record));
                let patch = patch::between(schema, &before.properties, &self.desired(), before.needs_update)?;
                if patch.is_empty() {
                    return Ok(WriteOutcome::Done(Map::new()));
                }
                let request = client.update_resource().type_name(kind).client_token(token).identifier(id);
                let request = request.patch_document(Value::List(patch).json_text()).set_role_arn(role);
                let sent = Box::pin(request.send()).await.map(|answer| answer.progress_event);
                sent.about("cloudformation:UpdateResource", &format!("{kind} {id}"))
            }
            Verb::Delete => {
                let id = models::identifier(&record.physical_id)?;
                let request = client.delete_resource().type_name(kind).client_token(token).identifier(id);
                let sent =
                    Box::pin(request.set_role_arn(role).send()).await.map(|answer| answer.progress_event);
                sent.about("cloudformation:DeleteResource", &format!("{kind} {id}"))
            }
        };
        let event = match sent {
            Ok(event) => event,
            // The refusal of a repeat says nothing of what the first request made.
            Err(failure) if self.may_have_acted && intent.verb == Verb::Create && failure.is_denial() => {
                return Ok(in_doubt(failure.error));
            }
            Err(failure) => {
                let failure = failure.meaning("TypeNotFoundException", ErrorCode::InvalidRequest);
                let failure = failure.meaning("ClientTokenConflictException", ErrorCode::NetworkFailure);
                return Err(failure.meaning("NotUpdatableException", ErrorCode::NotUpdatable).into());
            }
        };
        let event = event.filter(|event| event.request_token.is_some()).ok_or_else(|| {
            HandlerError::new(ErrorCode::NetworkFailure, "Cloud Control answered with no request token")
        })?;
        let stage = RequestProgress { request: event.request_token, identifier: event.identifier, ..stage };
        Ok(self.pending(stage, pace::delay(elapsed)))
    }

    /// What a create made whose token AWS has forgotten. An error says why that cannot be told.
    async fn made_long_ago(&self) -> Result<Option<Map>> {
        let (WriteCall { schema, intent, .. }, desired) = (self.call, self.desired());
        let unknown = |why: String| invalid(format!("Cloud Control no longer knows the request, and {why}"));
        let (found, is_ours) = match &self.stage.identifier {
            Some(id) => (models::get(self.account, schema, id).await?, true),
            None if schema.fixed_name(&desired).is_none() => {
                return Err(unknown("the object has no name to be found by".into()));
            }
            // Only a generated name, or an identifier that was checked, was surely free before.
            None => (
                models::find(self.account, schema, &desired).await?,
                schema.fixed_name(&intent.record.properties).is_none()
                    || models::own_identifier(schema, &desired).is_some(),
            ),
        };
        let Some(found) = found else { return Ok(None) };
        if is_ours && desired.iter().all(|(name, set)| schema.departure(name, set, found.get(name)).is_none())
        {
            return Ok(Some(found));
        }
        let id = schema.identify(&found).map_err(invalid)?.physical_id;
        Err(unknown(format!("{id} may be unfinished or somebody else's")))
    }

    /// An error says nothing of what became of the request.
    async fn follow(&self, request: &str) -> Result<WriteOutcome> {
        self.account.pace.turn().await;
        let asked = self.account.cloud_control().get_resource_request_status().request_token(request);
        let about = format!("the request {request} for {}", self.call.intent.record.address);
        let answer = Box::pin(asked.send()).await.about("cloudformation:GetResourceRequestStatus", &about);
        let Some(event) = answer.if_found()?.and_then(|answer| answer.progress_event) else {
            // A request is kept for seven days.
            return match self.is_past_token_life() {
                true => Ok(self.begin().await.unwrap_or_else(WriteOutcome::from)),
                false => Err(invalid(format!("Cloud Control does not know {about}"))),
            };
        };
        let identifier = event.identifier.clone().or_else(|| self.stage.identifier.clone());
        let stage = RequestProgress { identifier, ..self.stage.clone() };
        match event.operation_status() {
            Some(OperationStatus::Success) => self.succeeded(&event, stage).await.map(WriteOutcome::Done),
            Some(OperationStatus::Failed | OperationStatus::CancelComplete) => {
                self.failed(&event, stage).await
            }
            _ => Ok(self.pending(stage, pace::delay(self.call.elapsed))),
        }
    }

    /// The event's model is sparse, so the object is read.
    async fn succeeded(&self, event: &ProgressEvent, stage: RequestProgress) -> Result<Map> {
        let WriteCall { schema, intent, .. } = self.call;
        let id = match (&stage.identifier, intent.verb) {
            (_, Verb::Delete) => return Ok(Map::new()),
            (Some(id), _) => id,
            (None, _) => models::identifier(&intent.record.physical_id)?,
        };
        match models::get(self.account, schema, id).await {
            Ok(Some(model)) => return Ok(model),
            Err(error) if error.code.is_inconclusive() => return Err(error),
            Err(error) => crate::warnings::warn(
                "not_read_back",
                format!("{} cannot be read back: {}", intent.record.address, error.code),
            ),
            Ok(None) => {}
        }
        // It exists even so, and an attribute that is missing is read when it is needed.
        Ok(models::identified(schema, id, models::parse(event.resource_model()).unwrap_or_default()))
    }

    async fn failed(&self, event: &ProgressEvent, stage: RequestProgress) -> Result<WriteOutcome> {
        let WriteCall { schema, intent, .. } = self.call;
        let (code, what) = match event.operation_status() {
            Some(OperationStatus::CancelComplete) => (ErrorCode::Other("Cancelled".into()), "was cancelled"),
            _ => (
                event.error_code().map_or(ErrorCode::InternalFailure, |it| ErrorCode::parse(it.as_str())),
                "failed",
            ),
        };
        let reason = event.status_message().unwrap_or("no reason given");
        let made = stage
            .identifier
            .as_ref()
            .filter(|_| intent.verb == Verb::Create && code != ErrorCode::AlreadyExists);
        let left_behind = match made {
            None => None,
            Some(id) => match models::get(self.account, schema, id).await {
                Ok(found) => found,
                Err(error) if error.code.is_inconclusive() => return Err(error),
                // Where the create and the read both call the request invalid, nothing can have the name.
                Err(error) if error.code == ErrorCode::InvalidRequest && code == error.code => None,
                Err(_) => Some(models::identified(schema, id, Map::new())),
            },
        };
        let may_pass = code.is_retryable() || pace::awaits_role(reason, Duration::ZERO);
        if let Some(wait) = RETRY_WAITS.get(stage.attempt).filter(|_| may_pass && left_behind.is_none()) {
            tracing::info!(%code, attempt = stage.attempt, "retrying with a new token");
            let next = RequestProgress {
                attempt: stage.attempt + 1,
                snapshot: stage.snapshot,
                ..RequestProgress::default()
            };
            return Ok(self.pending(next, Duration::from_secs(*wait)));
        }
        // The request is over, so the engine must neither ask again nor be in doubt.
        let code = if code.is_inconclusive() { ErrorCode::Other(code.to_string()) } else { code };
        let message =
            format!("Cloud Control's {} of {} {what}: {reason}", intent.verb.name(), schema.type_name());
        Ok(WriteOutcome::Failed(HandlerError { left_behind, ..HandlerError::new(code, message) }))
    }
}
