//! Custom resources, backed by a Lambda function or an SNS topic, which answer to a presigned S3 PUT.
//!
//! An empty object is put in the answer's place before the request is sent. After a crash, no object
//! means that nothing was sent, and an empty one that an answer may still come.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_config::Region;
use aws_sdk_lambda::types::InvocationType;
use aws_sdk_s3::presigning::PresigningConfig;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::account::Account;
use super::errors::{About, AwsError, IfFound, in_doubt, invalid};
use super::{models, pace};
use crate::model::state::{Progress, Record, StackRef, Verb};
use crate::model::value::{Map, ParsedJson, Value};
use crate::provider::controller::{Result, model, required};
use crate::provider::{ErrorCode, HandlerError, WriteCall, WriteOutcome};

const URL_LIFE: Duration = Duration::from_hours(2);
/// In seconds. It is the default too.
const LONGEST_TIMEOUT: u64 = 3600;
/// CloudFormation takes 4 KiB.
const LARGEST_ANSWER: i64 = 1 << 20;
const NO_BUCKET: &str = "a custom resource needs an S3 bucket for its answers";
const PHYSICAL_ID: &str = "PhysicalResourceId";
/// The context once the answer is in the ledger. Before that it is the intent's age at the sending.
const ANSWERED: &str = "answered";

fn service_of(token: &str) -> Option<&str> {
    token.strip_prefix("arn:")?.split(':').nth(1)
}

fn timeout(record: &Record) -> Option<Duration> {
    let given = record.properties.get("ServiceTimeout").and_then(Value::scalar);
    let seconds = given.map_or(Some(LONGEST_TIMEOUT), |text| text.parse().ok())?;
    (1..=LONGEST_TIMEOUT).contains(&seconds).then(|| Duration::from_secs(seconds))
}

/// Why the stack cannot have one, and the way round that.
pub fn check(stack_ref: &StackRef, wanted: Option<&Record>) -> Result<(), (String, String)> {
    let token = wanted.and_then(|wanted| wanted.properties.get("ServiceToken")?.scalar());
    let (why, help) = if stack_ref.staging.bucket.is_none() && (wanted.is_some() || stack_ref.is_on_aws()) {
        (NO_BUCKET, "name one with --s3-bucket")
    } else if token.is_some_and(|token| !matches!(service_of(token), Some("lambda" | "sns"))) {
        ("this ServiceToken cannot be called", "give the ARN of a Lambda function or an SNS topic")
    } else if wanted.is_some_and(|wanted| timeout(wanted).is_none()) {
        ("ServiceTimeout is out of range", "give from 1 to 3600 seconds")
    } else {
        return Ok(());
    };
    Err((why.into(), help.into()))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CustomResponse {
    status: String,
    reason: Option<String>,
    physical_resource_id: Option<ParsedJson>,
    #[serde(default)]
    no_echo: Json,
    data: Option<BTreeMap<String, ParsedJson>>,
}

struct CustomRequest<'a> {
    account: &'a Account,
    call: WriteCall<'a>,
    s3: &'a aws_sdk_s3::Client,
    bucket: &'a str,
    key: String,
}

pub async fn write(account: &Account, call: WriteCall<'_>, may_have_acted: bool) -> WriteOutcome {
    let Some(bucket) = &call.stack_ref.staging.bucket else {
        return WriteOutcome::Failed(invalid(format!("{NO_BUCKET}; name one with --s3-bucket")));
    };
    let s3 = match account.answers.get_or_try_init(|| client_for(account, bucket)).await {
        Ok(s3) => s3,
        Err(error) if may_have_acted => return in_doubt(error),
        Err(error) => return WriteOutcome::Failed(error),
    };
    let key = call.stack_ref.staging.key(&format!("custom-resources/{}.json", call.intent.token));
    let exchange = CustomRequest { account, call, s3, bucket, key };
    match call.progress {
        Some(progress) if progress.context.scalar() == Some(ANSWERED) => {
            exchange.clear().await;
            WriteOutcome::Done(Map::new())
        }
        None if !may_have_acted => exchange.ask().await,
        _ => exchange.listen().await.unwrap_or_else(in_doubt),
    }
}

/// A URL must be signed for the bucket's region, which S3 tells even those whom it refuses.
async fn client_for(account: &Account, bucket: &str) -> Result<aws_sdk_s3::Client> {
    let answer = Box::pin(account.s3().head_bucket().bucket(bucket).send()).await;
    let told =
        answer.as_ref().err().and_then(|error| error.raw_response()?.headers().get("x-amz-bucket-region"));
    let region = match told.map(str::to_owned) {
        Some(region) => Some(region),
        None => answer.about("s3:ListBucket", bucket).map_err(not_the_object)?.bucket_region,
    };
    let region = Region::new(region.unwrap_or_else(|| account.caller.region.clone()));
    Ok(aws_sdk_s3::Client::from_conf(account.s3().config().to_builder().region(region).build()))
}

/// A missing bucket or function must not pass for an object that is gone.
fn not_the_object(AwsError { error, .. }: AwsError) -> HandlerError {
    if error.code == ErrorCode::NotFound { invalid(error.message) } else { error }
}

/// Handlers get every scalar as a string.
fn as_strings(properties: &Map) -> Result<Json> {
    let spelt = |leaf: Value| leaf.scalar().map(Value::text).unwrap_or(leaf);
    Ok(Value::Map(properties.clone()).map_leaves(&mut { spelt }).revealed()?.to_masked_json())
}

impl CustomRequest<'_> {
    fn place(&self) -> String {
        format!("s3://{}/{}", self.bucket, self.key)
    }

    async fn request(&self) -> Result<String> {
        let (WriteCall { stack_ref, intent, previous, .. }, record) = (self.call, &self.call.intent.record);
        let life = PresigningConfig::expires_in(URL_LIFE).map_err(|error| invalid(error.to_string()))?;
        let url = Box::pin(self.s3.put_object().bucket(self.bucket).key(&self.key).presigned(life)).await;
        let mut request = json!({
            "RequestType": match intent.verb {
                Verb::Create => "Create",
                Verb::Update => "Update",
                Verb::Delete => "Delete",
            },
            "ServiceToken": required(&record.properties, "ServiceToken")?,
            "ResponseURL": url.about("s3:PutObject", &self.place())?.uri(),
            "StackId": record.nested_in.clone().unwrap_or_else(|| stack_ref.stack_arn()),
            "RequestId": intent.token,
            "LogicalResourceId": record.address.rsplit('/').next(),
            "ResourceType": record.resource_type,
            "ResourceProperties": as_strings(&record.properties)?,
        });
        if intent.verb != Verb::Create {
            request[PHYSICAL_ID] = models::identifier(&record.physical_id)?.into();
        }
        if let Some(previous) = previous {
            request["OldResourceProperties"] = as_strings(&previous.properties)?;
        }
        Ok(request.to_string())
    }

    async fn send(&self) -> Result<()> {
        let (request, account) = (self.request().await?, self.account);
        let token = required(&self.call.intent.record.properties, "ServiceToken")?;
        let mark = self.s3.put_object().bucket(self.bucket).key(&self.key);
        let marked = Box::pin(mark.expected_bucket_owner(&account.caller.account).send()).await;
        marked.about("s3:PutObject", &self.place()).map_err(|failure| match not_the_object(failure) {
            // Nothing has been asked of the handler, so this can simply be tried again.
            error if error.code == ErrorCode::NetworkFailure => {
                HandlerError { code: ErrorCode::ServiceInternalError, ..error }
            }
            error => error,
        })?;
        let sent = if service_of(token) == Some("sns") {
            let publish = account.sns().publish().topic_arn(token).message(request);
            let publish = publish.subject("AWS CloudFormation custom resource request");
            Box::pin(publish.send()).await.map(drop).about("sns:Publish", token)
        } else {
            let invoke =
                account.lambda().invoke().function_name(token).invocation_type(InvocationType::Event);
            let invoke = invoke.payload(request.into_bytes().into());
            Box::pin(invoke.send()).await.map(drop).about("lambda:InvokeFunction", token)
        };
        sent.map_err(not_the_object)
    }

    async fn ask(&self) -> WriteOutcome {
        match self.send().await {
            Ok(()) => {
                let context = Value::Number(pace::age(self.call.intent).as_millis().to_string());
                WriteOutcome::Pending(Progress { context, model: Map::new() }, pace::delay(self.call.elapsed))
            }
            Err(error) if error.code == ErrorCode::NetworkFailure => WriteOutcome::Unknown(error),
            Err(error) => {
                self.clear().await;
                WriteOutcome::Failed(error)
            }
        }
    }

    /// An answer may hold secrets, so it does not stay in S3.
    async fn clear(&self) {
        let cleared = Box::pin(self.s3.delete_object().bucket(self.bucket).key(&self.key).send()).await;
        if let Err(failure) = cleared.about("s3:DeleteObject", &self.place()).if_found() {
            tracing::warn!("{}", failure.error.message);
        }
    }

    /// None if there is not even an empty object.
    async fn fetch(&self) -> Result<Option<Vec<u8>>> {
        self.account.pace.turn().await;
        let found = Box::pin(self.s3.get_object().bucket(self.bucket).key(&self.key).send()).await;
        let object = match found.about("s3:GetObject", &self.place()) {
            Err(failure) if failure.code == "NoSuchKey" => return Ok(None),
            found => found.map_err(not_the_object)?,
        };
        if object.content_length().is_some_and(|length| length > LARGEST_ANSWER) {
            return Err(invalid(format!("the answer in {} is larger than 1 MiB", self.place())));
        }
        let body = object.body.collect().await;
        Ok(Some(
            body.map_err(|error| AwsError::unanswered("s3:GetObject", &self.place(), true, &error))?.to_vec(),
        ))
    }

    /// An error says nothing of what the handler did.
    async fn listen(&self) -> Result<WriteOutcome> {
        let WriteCall { intent, progress, elapsed, .. } = self.call;
        let sent = progress.and_then(|it| it.context.scalar()?.parse().ok()).map(Duration::from_millis);
        match self.fetch().await? {
            Some(body) if !body.is_empty() => return Ok(self.conclude(&body)),
            None if progress.is_none() => return Ok(self.ask().await),
            _ if progress.is_none() && intent.verb == Verb::Delete => return Ok(self.ask().await),
            _ => {}
        }
        let limit = timeout(&intent.record).unwrap_or(Duration::from_secs(LONGEST_TIMEOUT));
        let left = (sent.unwrap_or_default() + limit).saturating_sub(pace::age(intent));
        if !left.is_zero() {
            if progress.is_none() {
                let (address, seconds) = (&intent.record.address, left.as_secs());
                tracing::warn!("{address} may have had its request; waiting up to {seconds} s for an answer");
            }
            return Ok(WriteOutcome::Pending(
                progress.cloned().unwrap_or_default(),
                pace::delay(elapsed).min(left),
            ));
        }
        let why = format!("its handler did not answer within the ServiceTimeout of {} s", limit.as_secs());
        let error = HandlerError::new(ErrorCode::Other("Timeout".into()), why);
        // The time may have passed while nobody was there to send the request.
        Ok(if sent.is_some() { WriteOutcome::Failed(error) } else { WriteOutcome::Unknown(error) })
    }

    fn conclude(&self, body: &[u8]) -> WriteOutcome {
        let failed = |message: String, left_behind| {
            WriteOutcome::Failed(HandlerError {
                stderr: None,
                code: ErrorCode::Other("HandlerFailed".into()),
                message,
                left_behind,
            })
        };
        // The parser's own words could quote a secret.
        let Ok(answer) = serde_json::from_slice::<CustomResponse>(body) else {
            return failed(format!("what its handler put in {} is not a response", self.place()), None);
        };
        let id = answer.physical_resource_id.map(|id| id.0);
        let id = id.as_ref().and_then(Value::scalar).filter(|id| !id.is_empty());
        let id = id.map(|id| model([(PHYSICAL_ID, Value::text(id))]));
        if answer.status != "SUCCESS" {
            let reason = answer.reason.unwrap_or_else(|| "no reason given".into());
            // As in CloudFormation, a create that failed is followed by a delete.
            return failed(format!("its handler answered {}: {reason}", answer.status), id);
        }
        if id.is_none() && self.call.intent.verb != Verb::Delete {
            return failed(format!("its handler answered with no {PHYSICAL_ID}"), None);
        }
        let is_secret = answer.no_echo == true || answer.no_echo == "true";
        let data = answer.data.into_iter().flatten().map(|(name, value)| (name, value.0));
        let data = data.map(|(name, value)| (name, if is_secret { value.concealed() } else { value }));
        let model = data.chain(id.into_iter().flatten()).collect();
        WriteOutcome::Pending(Progress { context: Value::text(ANSWERED), model }, Duration::from_millis(1))
    }
}
