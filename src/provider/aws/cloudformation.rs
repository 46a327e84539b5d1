//! Reads a stack of the CloudFormation service, and changes nothing in it.

use aws_sdk_cloudformation::types::{RegistryType, TemplateStage};

use super::account::Account;
use super::companion::is_companion;
use super::errors::About;
use super::{Aws, models};
use crate::model::state::StackRef;
use crate::provider::controller::Result;
use crate::provider::{ErrorCode, ForeignResource, ForeignStack, HandlerError};

const ADDRESS: &str = "AWS::EC2::EIP";

/// CloudFormation knows an Elastic IP by its address alone, and Cloud Control as `ADDRESS|ALLOCATION`.
async fn with_allocation_ids(
    account: &Account,
    mut resources: Vec<ForeignResource>,
) -> Result<Vec<ForeignResource>> {
    let is_address = |resource: &ForeignResource| resource.resource_type == ADDRESS;
    if resources.iter().any(is_address) {
        let listed = models::list(account, ADDRESS).await?;
        for resource in resources.iter_mut().filter(|it| is_address(it)) {
            let mut ids = listed.iter().filter_map(|it| it.identifier());
            if let Some(id) = ids.find(|id| id.split('|').any(|part| part == resource.physical_id)) {
                id.clone_into(&mut resource.physical_id);
            }
        }
    }
    Ok(resources)
}

impl Aws {
    /// The schema of a type that the account has registered or activated.
    pub async fn describe_type(&self, stack_ref: &StackRef, kind: &str) -> Result<Option<String>> {
        let request = self.account(stack_ref).await?.cloudformation().describe_type();
        let answer = Box::pin(request.r#type(RegistryType::Resource).type_name(kind).send()).await;
        match answer.about("cloudformation:DescribeType", kind) {
            Ok(found) => Ok(found.schema.filter(|_| found.is_activated != Some(false))),
            // An emulator may have no registry.
            Err(failure) if matches!(failure.error.code, ErrorCode::InvalidRequest | ErrorCode::NotFound) => {
                Ok(None)
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// The status of the CloudFormation stack that has this stack's name, unless that is a companion.
    pub async fn cloudformation_status(&self, stack_ref: &StackRef) -> Result<Option<String>> {
        let (client, name) = (self.account(stack_ref).await?.cloudformation(), stack_ref.short_name());
        let described = Box::pin(client.describe_stacks().stack_name(name).send()).await;
        match described.about("cloudformation:DescribeStacks", name) {
            Ok(found) => Ok(found
                .stacks()
                .first()
                .filter(|it| !is_companion(it))
                .and_then(|it| Some(it.stack_status()?.as_str().to_owned()))),
            // There is no such stack, none can have that name, or an emulator has no CloudFormation.
            Err(failure) if matches!(failure.error.code, ErrorCode::InvalidRequest | ErrorCode::NotFound) => {
                Ok(None)
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// `name` may be the stack's ARN.
    pub async fn cloudformation_stack(&self, stack_ref: &StackRef, name: &str) -> Result<ForeignStack> {
        let account = self.account(stack_ref).await?;
        let client = account.cloudformation();
        let described = Box::pin(client.describe_stacks().stack_name(name).send()).await;
        let stack =
            described.about("cloudformation:DescribeStacks", name)?.stacks.into_iter().flatten().next();
        let stack = stack.ok_or_else(|| {
            HandlerError::new(ErrorCode::NotFound, format!("CloudFormation has no stack {name}"))
        })?;
        if is_companion(&stack) {
            let why = format!(
                "the CloudFormation stack {name} is the companion of a stack that stackledger manages, so its \
                 objects have an owner already"
            );
            return Err(HandlerError::new(ErrorCode::InvalidRequest, why));
        }
        let id = stack.stack_id().unwrap_or(name);
        let template =
            Box::pin(client.get_template().stack_name(id).template_stage(TemplateStage::Processed).send())
                .await;
        let template = template.about("cloudformation:GetTemplate", name)?.template_body.unwrap_or_default();
        let listed =
            client.list_stack_resources().stack_name(id).into_paginator().items().send().try_collect().await;
        let resources =
            listed.about("cloudformation:ListStackResources", name)?.into_iter().filter_map(|resource| {
                Some(ForeignResource {
                    is_gone: resource
                        .resource_status()
                        .is_some_and(|status| status.as_str() == "DELETE_COMPLETE"),
                    logical_id: resource.logical_resource_id?,
                    resource_type: resource.resource_type?,
                    physical_id: resource.physical_resource_id?,
                })
            });
        let resources = with_allocation_ids(account, resources.collect()).await?;
        let triggers = stack.rollback_configuration().map(|it| it.rollback_triggers()).unwrap_or_default();
        let settings = [
            (!triggers.is_empty(), "rollback triggers; pass --rollback-alarm to each deployment"),
            (!stack.notification_arns().is_empty(), "notification topics; nothing is sent to SNS"),
        ];
        let parameters = stack
            .parameters()
            .iter()
            .filter_map(|it| it.parameter_key.clone().zip(it.parameter_value.clone()));
        Ok(ForeignStack {
            id: id.to_owned(),
            name: stack.stack_name().unwrap_or(name).to_owned(),
            status: stack.stack_status().map(|status| status.as_str().to_owned()).unwrap_or_default(),
            parent: stack.parent_id.clone(),
            template,
            parameters: parameters.collect(),
            tags: stack.tags().iter().filter_map(|tag| tag.key.clone().zip(tag.value.clone())).collect(),
            resources,
            termination_protection: stack.enable_termination_protection == Some(true),
            left_behind: settings.into_iter().filter_map(|(is_set, what)| is_set.then_some(what)).collect(),
        })
    }
}
