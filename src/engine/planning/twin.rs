//! Keeps a first deployment from making an empty twin of a stack that CloudFormation holds.

use super::account::Purpose;
use crate::engine::context::Context;
use crate::engine::core::Engine;
use crate::engine::error::{EngineError, Result};
use crate::engine::retry::read_retrying;
use crate::model::state::StackRef;
use crate::warnings::warn;

/// A stack with one of these has no resources.
const EMPTY: [&str; 3] = ["REVIEW_IN_PROGRESS", "ROLLBACK_COMPLETE", "DELETE_COMPLETE"];

impl Engine {
    /// A plan that is only shown goes on, as that is how a stack is tried before it is taken over.
    pub async fn refuse_twin(&self, purpose: Purpose, stack_ref: &StackRef, context: &Context) -> Result<()> {
        let (name, stack, region) = (stack_ref.short_name(), &stack_ref.stack, &stack_ref.region);
        let status = read_retrying(&self.ambient, || context.registry.aws().cloudformation_status(stack_ref));
        let why = match status.await {
            Ok(Some(status)) if !EMPTY.contains(&status.as_str()) => format!(
                "CloudFormation has a stack {name}, so a deployment would make a second, empty set of its resources; \
                 take it over with `stackledger import {stack} --from-cloudformation {name} --region {region}`, or \
                 give this stack another name"
            ),
            Ok(_) => return Ok(()),
            Err(error) => format!("cannot tell whether CloudFormation has a stack {name}: {}", error.message),
        };
        if purpose == Purpose::Apply {
            return Err(EngineError::refused(why));
        }
        warn("cloudformation_stack", why);
        Ok(())
    }
}
