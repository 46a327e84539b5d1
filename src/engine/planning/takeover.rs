//! Turns a stack of the CloudFormation service, with those nested in it, into an import.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::account::Purpose;
use super::request::{ChangeRequest, RequestKind, Takeover};
use crate::engine::context::Context;
use crate::engine::core::Engine;
use crate::engine::error::{EngineError, Result};
use crate::engine::retry::read_retrying;
use crate::model::desired::{Child, Children};
use crate::model::state::{NESTED_STACK, PlanOptions, StackRef, Target};
use crate::model::template::{Document, SourceFile};
use crate::model::value::MASK;
use crate::model::warning::Warning;
use crate::provider::ForeignStack;

const AT_REST: [&str; 5] = [
    "CREATE_COMPLETE",
    "UPDATE_COMPLETE",
    "UPDATE_ROLLBACK_COMPLETE",
    "IMPORT_COMPLETE",
    "IMPORT_ROLLBACK_COMPLETE",
];

fn document_of(stack: &ForeignStack) -> Result<Arc<Document>> {
    let name = format!("cloudformation://{}", stack.name);
    Ok(Arc::new(Document::parse(SourceFile::decode(&name, stack.template.as_bytes())?)?))
}

impl Engine {
    /// The request that imports the CloudFormation stack `name` as `stack`. The `options` may name physical
    /// ids, which outrank those that CloudFormation reports.
    pub async fn takeover(
        &self,
        (stack, target): (&str, Option<Target>),
        name: &str,
        given: BTreeMap<String, Option<String>>,
        mut options: PlanOptions,
    ) -> Result<ChangeRequest> {
        let found = match self.ledger().await? {
            Some(ledger) => ledger.load(stack).await?,
            None => None,
        };
        let new_stack = || StackRef { stack: stack.to_owned(), ..StackRef::default() };
        let (mut stack_ref, context) =
            (found.map_or_else(new_stack, |(state, _)| state.head.stack_ref), self.context().await?);
        if target.unwrap_or(stack_ref.target) == Target::Sandbox {
            return Err(EngineError::refused(
                "a CloudFormation stack is on AWS, so it cannot be imported into the sandbox",
            ));
        }
        self.bind(Purpose::Apply, &mut stack_ref, &context).await?;
        let root = self.read_foreign(&stack_ref, name, &context).await?;
        if let Some(parent) = &root.parent {
            return Err(EngineError::refused(format!(
                "{name} is nested in {parent}; import that one, and it follows"
            )));
        }
        let mut warnings = Vec::new();
        if root.name != stack_ref.short_name() {
            warnings.push(Warning::new(
                "stack_name_changes",
                format!(
                    "AWS::StackName changes from {} to {}, and with it whatever is made of it; \
                 importing under the same name avoids that",
                    root.name,
                    stack_ref.short_name()
                ),
            ));
        }
        for setting in &root.left_behind {
            warnings.push(Warning::new(
                "not_carried_over",
                format!("the import does not carry over the stack's {setting}"),
            ));
        }
        let document = document_of(&root)?;
        let parameters = parameters(&root, &document, given)?;
        let (tags, protect) = (Some(root.tags.clone()), root.termination_protection);
        let stack_id =
            root.id.rsplit('/').next().and_then(|id| id.parse().ok()).filter(|_| root.name == stack);

        let mut children = Children::new();
        let mut waiting = vec![(String::new(), root)];
        while let Some((prefix, foreign)) = waiting.pop() {
            for resource in foreign.resources.into_iter().filter(|resource| !resource.is_gone) {
                let address = format!("{prefix}{}", resource.logical_id);
                if resource.resource_type == NESTED_STACK {
                    let child = self.read_foreign(&stack_ref, &resource.physical_id, &context).await?;
                    let (document, stack_id) =
                        (Ok(Some(document_of(&child)?)), Some(resource.physical_id.clone()));
                    children.insert(address.clone(), Child { location: None, document, stack_id });
                    waiting.push((format!("{address}/"), child));
                }
                options.imports.entry(address).or_insert(resource.physical_id);
            }
        }
        (options.from_cloudformation, options.skip_signals) = (true, true);
        let kind = RequestKind::Deploy { document, tags };
        Ok(ChangeRequest {
            parameters,
            options,
            takeover: Some(Arc::new(Takeover { stack_id, children, warnings })),
            target: Some(Target::Live),
            protect,
            ..ChangeRequest::new(stack, kind)
        })
    }

    async fn read_foreign(
        &self,
        stack_ref: &StackRef,
        name: &str,
        context: &Context,
    ) -> Result<ForeignStack> {
        let read =
            read_retrying(&self.ambient, || context.registry.aws().cloudformation_stack(stack_ref, name))
                .await;
        let stack = read.map_err(|error| EngineError::refused(error.message))?;
        if !AT_REST.contains(&stack.status.as_str()) {
            let ForeignStack { name, status, .. } = stack;
            return Err(EngineError::refused(format!(
                "the CloudFormation stack {name} is {status}, so its template may not describe its resources; \
                 bring it to a complete state first"
            )));
        }
        Ok(stack)
    }
}

/// A value that equals its default is left to follow the default, as it would in a deployment.
fn parameters(
    stack: &ForeignStack,
    document: &Document,
    mut given: BTreeMap<String, Option<String>>,
) -> Result<BTreeMap<String, Option<String>>> {
    let mut hidden = Vec::new();
    for (name, value) in &stack.parameters {
        let default = document.root.get("Parameters").and_then(|all| all.get(name)?.get("Default")?.scalar());
        match given.get(name) {
            Some(Some(_)) => {}
            _ if value == MASK => hidden.push(format!(
                "CloudFormation does not tell the NoEcho parameter {name}; pass `-p {name}=VALUE`"
            )),
            _ if default == Some(value) => _ = given.remove(name),
            _ => _ = given.insert(name.clone(), Some(value.clone())),
        }
    }
    if hidden.is_empty() { Ok(given) } else { Err(EngineError::Refused(hidden)) }
}
