//! CloudFormation's change sets. One that is never executed has AWS expand a template's macros.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use aws_sdk_cloudformation::types::{Capability, ChangeSetStatus, ChangeSetType, Parameter, TemplateStage};
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_types::byte_stream::ByteStream;

use super::Aws;
use super::account::Account;
use super::errors::{About, AwsError, invalid};
use super::staging::TemplateSource;
use crate::model::seal::sha256;
use crate::model::state::{NESTED_STACK, StackRef};
use crate::model::template::calls_cloudformation;
use crate::model::value::{Value, exact};
use crate::provider::controller::Result;
use crate::warnings::warn;

const CHANGE_SET: &str = "expansion";
/// Stands for a signed URL, which expires and differs each time. The content's hash follows.
const PUBLISHED: &str = "serverlessrepo://";

/// What CloudFormation has expanded for this command, so that each of its plans sees the same template.
#[derive(Default)]
pub struct Expansions(Mutex<HashMap<String, Vec<u8>>>);

impl Expansions {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The template of a published application, by the location that an expansion gives it.
    pub fn published(&self, location: &str) -> Option<Vec<u8>> {
        self.lock().get(location).filter(|_| location.starts_with(PUBLISHED)).cloned()
    }
}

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

    /// The processed template of a change set for a new stack.
    async fn process(
        &self,
        stack: &str,
        TemplateSource { body, url }: TemplateSource,
        parameters: &BTreeMap<String, String>,
    ) -> Result<Value> {
        let parameters = parameters
            .iter()
            .map(|(name, value)| Parameter::builder().parameter_key(name).parameter_value(value).build());
        let capabilities =
            [Capability::CapabilityAutoExpand, Capability::CapabilityIam, Capability::CapabilityNamedIam];
        let request =
            (self.cloudformation().create_change_set().stack_name(stack).change_set_name(CHANGE_SET))
                .change_set_type(ChangeSetType::Create)
                .set_template_body(body)
                .set_template_url(url)
                .set_parameters(Some(parameters.collect::<Vec<_>>()).filter(|all| !all.is_empty()))
                .set_capabilities(Some(capabilities.into()))
                .set_role_arn(self.service_role_arn.clone());
        Box::pin(request.send()).await.about("cloudformation:CreateChangeSet", stack)?;
        let (status, reason) = self.await_change_set(stack, CHANGE_SET).await?;
        let request = self.cloudformation().get_template().stack_name(stack).change_set_name(CHANGE_SET);
        let answer = Box::pin(request.template_stage(TemplateStage::Processed).send()).await;
        // A change set may fail after its expansion, as on a name that this very stack holds.
        let is_expanded = |template: &Value| {
            template.get("Resources").is_some()
                && template.get("Transform").is_none()
                && !calls_cloudformation(&exact::masked(template))
        };
        match answer.about("cloudformation:GetTemplate", stack) {
            Err(failure) if status == ChangeSetStatus::CreateComplete => Err(failure.into()),
            answer => (answer.ok().and_then(|it| Value::parse_json(&it.template_body?).ok()))
                .filter(is_expanded)
                .ok_or_else(|| {
                    invalid(if reason.is_empty() { "it gave no expansion".into() } else { reason })
                }),
        }
    }

    async fn get_signed(&self, url: &str) -> Result<Vec<u8>> {
        let (action, place) = ("s3:GetObject", url.split('?').next().unwrap_or_default());
        let request =
            HttpRequest::get(url).map_err(|error| AwsError::unanswered(action, place, false, &error))?;
        let response = self.connector().call(request).await;
        let response = response.map_err(|error| AwsError::unanswered(action, place, true, &error))?;
        if !response.status().is_success() {
            return Err(AwsError::answered(action, place, response.status().as_u16(), "", "").into());
        }
        let body = ByteStream::new(response.into_body()).collect().await;
        Ok(body.map_err(|error| AwsError::unanswered(action, place, true, &error))?.to_vec())
    }

    /// Reads the nested templates that have signed URLs, and names each by its content instead.
    async fn fetch_published(&self, template: &mut Value) -> Result<()> {
        let Value::Map(sections) = template else { return Ok(()) };
        let Some(Value::Map(resources)) = sections.get_mut("Resources") else { return Ok(()) };
        for resource in resources.values_mut() {
            if resource.get("Type").and_then(Value::scalar) == Some(NESTED_STACK)
                && let Value::Map(resource) = resource
                && let Some(Value::Map(properties)) = resource.get_mut("Properties")
                && let Some(Value::Text(url)) = properties.get_mut("TemplateURL")
                && url.contains("Signature=")
            {
                let content = self.get_signed(url).await?;
                *url = format!("{PUBLISHED}{}", sha256(&content));
                self.expansions.lock().insert(url.clone(), content);
            }
        }
        Ok(())
    }
}

impl Aws {
    /// Returns the JSON that CloudFormation makes of a template. `AWS::StackName` there is `stack_name`.
    pub async fn expand_macros(
        &self,
        (stack_ref, stack_name): (&StackRef, &str),
        template: &str,
        parameters: &BTreeMap<String, String>,
    ) -> Result<Vec<u8>> {
        let account = self.account(stack_ref).await?;
        let key = sha256(format!("{stack_name} {parameters:?} {template}"));
        if let Some(known) = account.expansions.lock().get(&key) {
            return Ok(known.clone());
        }
        let source = account.stage_template(stack_ref, template.to_owned()).await?;
        // Nobody else has this name, so the stack is deleted even if the answer to its creation was lost.
        let stack = format!("stackledger-expansion-{}", uuid::Uuid::new_v4().simple());
        let processed = Box::pin(account.process(&stack, source, parameters)).await;
        let deleted = Box::pin(account.cloudformation().delete_stack().stack_name(&stack).send()).await;
        if let (Err(failure), Ok(_)) = (deleted.about("cloudformation:DeleteStack", &stack), &processed) {
            warn("stack_left_behind", format!("delete the empty stack by hand: {}", failure.error.message));
        }
        let mut processed = processed?;
        account.fetch_published(&mut processed).await?;
        let expanded = processed.json_text().replace(&stack, stack_name).into_bytes();
        account.expansions.lock().insert(key, expanded.clone());
        Ok(expanded)
    }
}
