//! AWS's errors, with the action and the resource named, as the codes that the engine acts on.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use crate::provider::{ErrorCode, HandlerError, WriteOutcome};

pub fn invalid(why: impl Into<String>) -> HandlerError {
    HandlerError::new(ErrorCode::InvalidRequest, why)
}

/// For an error that says nothing of what an earlier request did. The engine repeats a call whose error
/// may pass, and is in doubt if it does not.
pub fn in_doubt(error: HandlerError) -> WriteOutcome {
    if error.code.is_retryable() { WriteOutcome::Failed(error) } else { WriteOutcome::Unknown(error) }
}

#[derive(Debug)]
pub struct AwsError {
    /// As AWS spells it; empty if AWS did not answer.
    pub code: String,
    pub error: HandlerError,
}

impl From<AwsError> for HandlerError {
    fn from(failure: AwsError) -> Self {
        failure.error
    }
}

/// A builder lacks a field that the API requires.
impl From<aws_smithy_types::error::operation::BuildError> for HandlerError {
    fn from(error: aws_smithy_types::error::operation::BuildError) -> Self {
        Self::new(ErrorCode::InvalidRequest, error.to_string())
    }
}

/// The first of these whose part is in AWS's code decides.
const MEANINGS: &[(&[&str], ErrorCode)] = &[
    (&["ExpiredToken", "TokenRefreshRequired", "RequestExpired"], ErrorCode::ExpiredCredentials),
    (
        &["InvalidClientTokenId", "UnrecognizedClient", "InvalidAccessKeyId", "Signature", "AuthFailure"],
        ErrorCode::InvalidCredentials,
    ),
    (
        &[
            "Throttl",
            "TooManyRequests",
            "RequestLimitExceeded",
            "SlowDown",
            "PriorRequestNotComplete",
            "TooManyUpdates",
        ],
        ErrorCode::Throttling,
    ),
    (&["AlreadyExists", "AlreadyOwned", "ResourceExists", "NameExists"], ErrorCode::AlreadyExists),
    (&["NotFound", "NoSuch", "DoesNotExist", "NonExistent"], ErrorCode::NotFound),
    (
        &["Concurrent", "OperationAborted", "ResourceConflict", "ResourceInUse", "TemporarilyUnmodifiable"],
        ErrorCode::ResourceConflict,
    ),
];
const DENIALS: &[&str] = &["AccessDenied", "Unauthorized", "AuthorizationError", "NotAuthorized"];

impl AwsError {
    /// From an answer that AWS gave.
    pub fn answered(action: &str, resource: &str, status: u16, code: &str, message: &str) -> Self {
        let has = |parts: &[&str]| parts.iter().any(|part| code.contains(part));
        let said = if code.is_empty() { format!("HTTP {status}") } else { format!("{code}: {message}") };
        let meaning = match MEANINGS.iter().find(|(parts, _)| has(parts)) {
            Some((_, meaning)) => meaning.clone(),
            None if status == 403 || has(DENIALS) => ErrorCode::Other("AccessDenied".into()),
            None if status == 429 => ErrorCode::Throttling,
            None if status == 501 || (300..500).contains(&status) => ErrorCode::InvalidRequest,
            // A server's fault, or a success that cannot be read, may have come after the effect.
            None => ErrorCode::NetworkFailure,
        };
        let what = match &meaning {
            ErrorCode::ExpiredCredentials => "failed, as the AWS credentials have expired",
            ErrorCode::InvalidCredentials => "failed, as AWS does not accept the credentials",
            ErrorCode::Other(_) => "was denied",
            _ => "failed",
        };
        let message = format!("{action} on {resource} {what}: {}", said.trim_end_matches([':', ' ']));
        Self { code: code.to_owned(), error: HandlerError::new(meaning, message) }
    }

    /// From a request that AWS did not answer. `was_sent` says whether it may have arrived.
    pub fn unanswered(action: &str, resource: &str, was_sent: bool, error: &(dyn Error + 'static)) -> Self {
        let causes: Vec<_> = std::iter::successors(Some(error), |cause| (*cause).source()).collect();
        let texts =
            |from: usize| causes[from..].iter().map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let is_refused = |cause: &&(dyn Error + 'static)| {
            cause
                .downcast_ref::<std::io::Error>()
                .is_some_and(|it| it.kind() == std::io::ErrorKind::ConnectionRefused)
        };
        let credentials = causes.iter().position(|cause| cause.is::<CredentialsError>());
        let (code, why) = match credentials {
            // Credentials that worked at sign-in can only have run out.
            Some(at) => {
                let advice = "set AWS_PROFILE or the keys, or run `aws sso login`";
                (
                    ErrorCode::ExpiredCredentials,
                    format!("there are no usable AWS credentials ({}); {advice}", texts(at)),
                )
            }
            None if was_sent && !causes.iter().any(is_refused) => (ErrorCode::NetworkFailure, texts(0)),
            None => (ErrorCode::Unavailable, texts(0)),
        };
        Self {
            code: String::new(),
            error: HandlerError::new(code, format!("{action} on {resource} failed: {why}")),
        }
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.error.code, ErrorCode::Other(_))
    }

    /// Gives one of AWS's codes the meaning that it has for this call.
    pub fn meaning(mut self, aws_code: &str, meaning: ErrorCode) -> Self {
        if self.code == aws_code {
            self.error.code = meaning;
        }
        self
    }
}

pub trait About<T> {
    /// `action` is as IAM spells it, such as `s3:CreateBucket`.
    fn about(self, action: &str, resource: &str) -> Result<T, AwsError>;
}

impl<T, E: ProvideErrorMetadata + Error + 'static> About<T> for Result<T, SdkError<E, HttpResponse>> {
    fn about(self, action: &str, resource: &str) -> Result<T, AwsError> {
        self.map_err(|error| match &error {
            SdkError::ServiceError(answer) => {
                let (code, message) = (error.code().unwrap_or_default(), error.message().unwrap_or_default());
                AwsError::answered(action, resource, answer.raw().status().as_u16(), code, message)
            }
            other => AwsError::unanswered(
                action,
                resource,
                !matches!(other, SdkError::ConstructionFailure(_)),
                other,
            ),
        })
    }
}

pub trait IfFound<T> {
    /// None where AWS says that there is no such thing.
    fn if_found(self) -> Result<Option<T>, AwsError>;
}

impl<T> IfFound<T> for Result<T, AwsError> {
    fn if_found(self) -> Result<Option<T>, AwsError> {
        match self {
            Err(failure) if failure.error.code == ErrorCode::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}

/// None where CloudFormation has no such stack. It has no code for that, only the words.
pub fn if_stack_exists<T>(answer: Result<T, AwsError>) -> Result<Option<T>, AwsError> {
    match answer {
        Err(it) if it.code == "ValidationError" && it.error.message.contains("does not exist") => Ok(None),
        other => other.map(Some),
    }
}
