//! Turns a stack of the CloudFormation service, with those nested in it, into an import.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::binding::Purpose;
use super::calls::read_retrying;
use super::{Context, Engine, Error, Request, Result, Wish};
use crate::diff::{Child, Children};
use crate::provider::ForeignStack;
use crate::state::{NESTED_STACK, Site, Target};
use crate::template::{Document, SourceFile};
use crate::value::MASK;

const AT_REST: [&str; 5] = [
    "CREATE_COMPLETE",
    "UPDATE_COMPLETE",
    "UPDATE_ROLLBACK_COMPLETE",
    "IMPORT_COMPLETE",
    "IMPORT_ROLLBACK_COMPLETE",
];

/// What a template does not say of the stack that is taken over.
#[derive(Default)]
pub struct Takeover {
    /// The id in its ARN, which a new stack keeps, so that `AWS::StackId` does not change.
    pub stack_id: Option<uuid::Uuid>,
    pub children: Children,
}

fn document_of(stack: &ForeignStack) -> Result<Arc<Document>> {
    let name = format!("cloudformation://{}", stack.name);
    Ok(Arc::new(Document::parse(SourceFile::decode(&name, stack.template.as_bytes())?)?))
}

impl Engine {
    /// Fills in a request that holds only a stack's name, options and the parameters that the user gave.
    pub async fn takeover(&self, request: Request, name: &str) -> Result<Request> {
        if request.target == Some(Target::Sandbox) {
            return Err(Error::refused(
                "a CloudFormation stack is on AWS, so it cannot be imported into the sandbox",
            ));
        }
        let found = match self.ledger().await? {
            Some(ledger) => ledger.load(&request.stack).await?,
            None => None,
        };
        let unborn = || Site { stack: request.stack.clone(), ..Site::default() };
        let (mut site, context) =
            (found.map_or_else(unborn, |(state, _)| state.head.site), self.context().await?);
        self.bind(Purpose::Apply, &mut site, &context).await?;
        let root = self.read_foreign(&site, name, &context).await?;
        if let Some(parent) = &root.parent {
            return Err(Error::refused(format!(
                "{name} is nested in {parent}; import that one, and it follows"
            )));
        }
        if root.name != site.short_name() {
            tracing::warn!(
                "AWS::StackName changes from {} to {}, and with it whatever is made of it; \
                 importing under the same name avoids that",
                root.name,
                site.short_name()
            );
        }
        let document = document_of(&root)?;
        let parameters = parameters(&root, &document, request.parameters)?;
        let tags = Some(root.tags.clone());
        let stack_id =
            root.id.rsplit('/').next().and_then(|id| id.parse().ok()).filter(|_| root.name == request.stack);

        let (mut options, mut children) = (request.options, Children::new());
        let mut waiting = vec![(String::new(), root)];
        while let Some((prefix, stack)) = waiting.pop() {
            for resource in stack.resources.into_iter().filter(|resource| !resource.is_gone) {
                let address = format!("{prefix}{}", resource.logical_id);
                if resource.resource_type == NESTED_STACK {
                    let child = self.read_foreign(&site, &resource.physical_id, &context).await?;
                    let (document, stack_id) =
                        (Ok(Some(document_of(&child)?)), Some(resource.physical_id.clone()));
                    children.insert(address.clone(), Child { location: None, document, stack_id });
                    waiting.push((format!("{address}/"), child));
                }
                options.imports.insert(address, resource.physical_id);
            }
        }
        (options.from_cloudformation, options.skip_signals) = (true, true);
        let wish = Wish::Deploy { document, tags };
        Ok(Request {
            wish,
            parameters,
            options,
            takeover: Some(Arc::new(Takeover { stack_id, children })),
            ..request
        })
    }

    async fn read_foreign(&self, site: &Site, name: &str, context: &Context) -> Result<ForeignStack> {
        let read =
            read_retrying(&self.ambient, || context.registry.aws().cloudformation_stack(site, name)).await;
        let stack = read.map_err(|error| Error::refused(error.message))?;
        if !AT_REST.contains(&stack.status.as_str()) {
            let ForeignStack { name, status, .. } = stack;
            return Err(Error::refused(format!(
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
    if hidden.is_empty() { Ok(given) } else { Err(Error::Refused(hidden)) }
}
