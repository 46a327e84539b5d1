//! Binds a stack to the AWS account and region of its first call, and holds it to them.

use crate::engine::session::Session;
use crate::engine::{ChangeRequest, Context, Engine, EngineError, Proposal, RequestKind, Result};
use crate::model::state::{StackRef, State, Target};
use crate::provider::{Caller, HandlerError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Show,
    Apply,
}

fn refusal(error: HandlerError) -> EngineError {
    EngineError::refused(error.message)
}

impl Engine {
    pub async fn propose(
        &self,
        purpose: Purpose,
        request: &ChangeRequest,
        mut state: State,
        context: &Context,
    ) -> Result<Proposal> {
        let stack_ref = &mut state.head.stack_ref;
        stack_ref.staging = match &request.kind {
            RequestKind::Saved(saved) => saved.stack_ref.staging.clone(),
            _ => self.config.staging.or(&stack_ref.staging),
        };
        if stack_ref.target == Target::Sandbox {
            return self.propose_in_place(request, state, context).await;
        }
        // Only planning tells whether a stack that has not needed AWS so far does now.
        let mut faults = None;
        if !stack_ref.is_on_aws() && request.options.alarms.is_empty() {
            match self.propose_in_place(request, state.clone(), context).await {
                planned if !context.registry.wants_aws() => return planned,
                Err(EngineError::Faults(report)) => faults = Some(report),
                _ => {}
            }
        }
        let caller = match (self.bind(purpose, &mut state.head.stack_ref, context).await, faults) {
            (Err(obstacle), Some(report)) => {
                tracing::warn!("{obstacle}");
                return Err(EngineError::Faults(report));
            }
            (bound, _) => bound?,
        };
        let proposal = self.propose_in_place(request, state, context).await?;
        let (stack_ref, alarms) = (&proposal.plan.stack_ref, &proposal.plan.options.alarms);
        if purpose == Purpose::Apply
            && !alarms.is_empty()
            && let Some(why) = context.registry.aws().firing(stack_ref, alarms).await.map_err(refusal)?
        {
            return Err(EngineError::refused(format!("{why}; the deployment would be undone at once")));
        }
        Ok(Proposal { caller, ..proposal })
    }

    /// Returns the caller's ARN. A plan for a stack that is bound already can be shown without one.
    pub async fn bind(
        &self,
        purpose: Purpose,
        stack_ref: &mut StackRef,
        context: &Context,
    ) -> Result<Option<String>> {
        if purpose == Purpose::Apply && self.ledger().await?.is_none() {
            return Err(EngineError::refused(format!(
                "there is no ledger at {}, and a deployment to AWS does not make one: a runner that had lost \
                 its ledger would create everything twice. Run `stackledger init` first, or name the ledger \
                 with --ledger. To rehearse instead, pass --target sandbox",
                self.config.ledger
            )));
        }
        let region =
            if stack_ref.is_on_aws() { Some(&stack_ref.region) } else { self.config.region.as_ref() };
        let caller = match context.registry.aws().caller(region.map(String::as_str)).await {
            Err(error) if purpose == Purpose::Show && stack_ref.is_on_aws() => {
                tracing::warn!("the account is not checked: {}", error.message);
                return Ok(None);
            }
            caller => caller.map_err(refusal)?,
        };
        let Caller { account, region, arn } = caller.clone();
        stack_ref.account =
            stack_ref.account.take().or_else(|| self.config.account.clone()).or(Some(account));
        stack_ref.region = region;
        caller.check(stack_ref).map_err(refusal)?;
        Ok(Some(arn))
    }
}

impl Session<'_> {
    /// Refuses to go on with no credentials for the stack's account.
    pub async fn check_account(&self) -> Result<()> {
        if self.stack_ref.is_on_aws() {
            self.engine.bind(Purpose::Apply, &mut self.stack_ref.clone(), &self.context).await?;
        }
        Ok(())
    }
}
