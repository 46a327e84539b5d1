//! The live AWS target: chooses how each resource is served, and hands its calls on.

mod account;
mod alarms;
mod cloud_control;
mod cloudformation;
mod custom;
mod errors;
mod lookups;
mod models;
mod pace;
mod patch;
mod query;
mod services;
mod snapshots;
mod staging;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::access::HandlerCredentials;
use super::controller::{Controller, Result};
use super::{AwsAccess, Caller, ErrorCode, HandlerError, ResourceProvider, Subject, WriteCall, WriteOutcome};
use crate::model::diff::ProviderQuery;
use crate::model::lookup::Lookup;
use crate::model::schema::Schema;
use crate::model::state::{Record, StackRef};
use crate::model::value::{Map, Value};
use account::Account;
use services::ServiceApi;

const SERVICE_API: &str = "aws service api";
const CLOUD_CONTROL: &str = "aws cloud control";
const CUSTOM_RESOURCE: &str = "aws custom resource";

/// The name of the provider for a resource, or why there is none and the way round that.
pub fn route(
    stack_ref: &StackRef,
    ProviderQuery { schema, wanted, live }: ProviderQuery<'_>,
) -> Result<&'static str, (String, String)> {
    let kind = schema.type_name();
    if schema.is_custom_resource() {
        return custom::check(stack_ref, wanted).map(|()| CUSTOM_RESOURCE);
    }
    wanted.map_or(Ok(()), snapshots::check)?;
    let way_round = "rehearse with --target sandbox, or give a plugin for it with --providers";
    let Some(api) = services::serving(kind) else {
        return cloud_control::serves(schema).then_some(CLOUD_CONTROL).ok_or_else(|| {
            (
                format!("no provider serves {kind} on the live target: Cloud Control lacks it"),
                way_round.into(),
            )
        });
    };
    // Only Cloud Control could take back what it has set.
    if live.is_some_and(|live| live.provider == CLOUD_CONTROL) {
        return Ok(CLOUD_CONTROL);
    }
    match wanted.and_then(|wanted| api.unhandled(&wanted.properties)) {
        None => Ok(SERVICE_API),
        Some(_) if cloud_control::serves(schema) => Ok(CLOUD_CONTROL),
        Some(name) => Err((
            format!("{name} of {kind} is not supported on the live target"),
            format!("remove it, or {way_round}"),
        )),
    }
}

/// For a type that has a service API provider, what serves a resource that sets a property, if anything.
pub fn route_of_property(schema: &Schema, name: &str) -> Option<&'static str> {
    let is_handled = services::serving(schema.type_name())?.handled().contains(&name);
    Some(match is_handled {
        true => SERVICE_API,
        false if cloud_control::serves(schema) => CLOUD_CONTROL,
        false => "refused",
    })
}

pub fn can_read(schema: &Schema) -> bool {
    services::serving(schema.type_name()).is_some() || schema.is_readable()
}

enum Route {
    Api(&'static dyn ServiceApi),
    CloudControl,
    Custom,
}

impl Route {
    fn of(schema: &Schema, record: &Record, previous: Option<&Record>) -> Self {
        let is_sent_round = previous.into_iter().chain([record]).any(|it| it.provider == CLOUD_CONTROL);
        match services::serving(schema.type_name()) {
            _ if schema.is_custom_resource() => Self::Custom,
            Some(api) if !is_sent_round => Self::Api(api),
            _ => Self::CloudControl,
        }
    }
}

/// Nothing of AWS's configuration is loaded until the first call.
pub struct Aws {
    access: AwsAccess,
    account: OnceCell<Account>,
}

impl Aws {
    pub fn new(access: AwsAccess) -> Self {
        Self { access, account: OnceCell::new() }
    }

    /// With no region, the SDK's chain chooses one.
    pub async fn caller(&self, region: Option<&str>) -> Result<Caller> {
        Ok(self.sign_in(region).await?.caller.clone())
    }

    async fn sign_in(&self, region: Option<&str>) -> Result<&Account> {
        self.account.get_or_try_init(|| Box::pin(Account::sign_in(&self.access, region))).await
    }

    /// Every call passes here, so none goes to another account than the stack's.
    async fn account(&self, stack_ref: &StackRef) -> Result<&Account> {
        if !stack_ref.is_on_aws() {
            return Err(HandlerError::new(ErrorCode::Unavailable, "it is in AWS, which was not reached"));
        }
        let account = self.sign_in(Some(&stack_ref.region)).await?;
        account.caller.check(stack_ref).map(|()| account)
    }

    pub async fn look_up(&self, stack_ref: &StackRef, lookup: &Lookup) -> Result<Option<Value>> {
        Box::pin(lookups::look_up(self.account(stack_ref).await?, lookup)).await
    }

    /// The caller's own credentials, for a plugin that calls AWS.
    pub async fn keys(&self, stack_ref: &StackRef, type_name: &str) -> Result<HandlerCredentials> {
        let credentials = self.account(stack_ref).await?.credentials("the handler's call", type_name).await?;
        Ok(HandlerCredentials {
            access_key_id: credentials.access_key_id().to_owned(),
            secret_access_key: credentials.secret_access_key().to_owned(),
            session_token: credentials.session_token().map(str::to_owned),
        })
    }

    /// What one of these alarms says, if any is firing.
    pub async fn firing(&self, stack_ref: &StackRef, alarms: &[String]) -> Result<Option<String>> {
        Box::pin(alarms::firing(self.account(stack_ref).await?, alarms)).await
    }

    async fn apply(&self, call: WriteCall<'_>, may_have_acted: bool) -> WriteOutcome {
        let service = match self.account(call.stack_ref).await {
            Ok(account) => account,
            Err(error) => return WriteOutcome::Failed(error),
        };
        match Route::of(call.schema, &call.intent.record, call.previous) {
            Route::Api(kind) => Controller { kind, service }.apply(call, may_have_acted).await,
            Route::CloudControl => Box::pin(cloud_control::write(service, call, may_have_acted)).await,
            Route::Custom => Box::pin(custom::write(service, call, may_have_acted)).await,
        }
    }
}

#[async_trait]
impl ResourceProvider for Aws {
    fn reads_loosely(&self, record: &Record) -> bool {
        record.provider == CLOUD_CONTROL
    }

    async fn prepare(&self, subject: Subject<'_>) -> Result<Map> {
        let service = self.account(subject.stack_ref).await?;
        match Route::of(subject.schema, subject.record, None) {
            Route::Api(kind) => {
                let generated = kind.generate(service, subject).await?;
                let record = Record { attributes: generated.clone(), ..subject.record.clone() };
                Controller { kind, service }.check_free(Subject { record: &record, ..subject }).await?;
                Ok(generated)
            }
            Route::CloudControl => models::prepare(service, subject).await,
            Route::Custom => Ok(Map::new()),
        }
    }

    async fn overwritten(&self, subject: Subject<'_>, previous: &Record) -> Result<Map> {
        let service = self.account(subject.stack_ref).await?;
        match Route::of(subject.schema, subject.record, Some(previous)) {
            Route::Api(kind) => Controller { kind, service }.overwritten(subject, previous).await,
            Route::CloudControl => models::overwritten(service, subject, previous).await,
            Route::Custom => Ok(Map::new()),
        }
    }

    async fn write(&self, call: WriteCall<'_>) -> WriteOutcome {
        self.apply(call, false).await
    }

    async fn settle(&self, call: WriteCall<'_>) -> WriteOutcome {
        self.apply(call, true).await
    }

    async fn read(&self, subject: Subject<'_>) -> Result<Option<Map>> {
        let service = self.account(subject.stack_ref).await?;
        match Route::of(subject.schema, subject.record, None) {
            Route::Api(kind) => Controller { kind, service }.read(subject).await,
            Route::CloudControl => models::read(service, subject).await,
            Route::Custom => Ok(Some(subject.record.attributes.clone())),
        }
    }

    async fn find(&self, subject: Subject<'_>) -> Result<Option<Map>> {
        let service = self.account(subject.stack_ref).await?;
        match Route::of(subject.schema, subject.record, None) {
            Route::Api(kind) => Controller { kind, service }.find(subject).await,
            Route::CloudControl => models::find(service, subject.schema, &subject.record.properties).await,
            Route::Custom => Ok(None),
        }
    }
}
