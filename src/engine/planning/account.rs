//! Binds a stack to the AWS account and region of its first call, and holds it to them.

use crate::engine::session::Session;
use crate::engine::{Context, Engine, Error, Proposal, Request, Result, Wish};
use crate::model::state::{Site, State, Target};
use crate::provider::{Caller, ProviderError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Show,
    Apply,
}

fn refusal(error: ProviderError) -> Error {
    Error::refused(error.message)
}

impl Engine {
    pub async fn propose(
        &self,
        purpose: Purpose,
        request: &Request,
        mut state: State,
        context: &Context,
    ) -> Result<Proposal> {
        let site = &mut state.head.site;
        site.staging = match &request.wish {
            Wish::Saved(saved) => saved.site.staging.clone(),
            _ => self.config.staging.or(&site.staging),
        };
        if site.target == Target::Sandbox {
            return self.propose_in_place(request, state, context).await;
        }
        // Only planning tells whether a stack that has not needed AWS so far does now.
        let mut faults = None;
        if !site.is_on_aws() && request.options.alarms.is_empty() {
            match self.propose_in_place(request, state.clone(), context).await {
                planned if !context.registry.wants_aws() => return planned,
                Err(Error::Faults(report)) => faults = Some(report),
                _ => {}
            }
        }
        let caller = match (self.bind(purpose, &mut state.head.site, context).await, faults) {
            (Err(obstacle), Some(report)) => {
                tracing::warn!("{obstacle}");
                return Err(Error::Faults(report));
            }
            (bound, _) => bound?,
        };
        let proposal = self.propose_in_place(request, state, context).await?;
        let (site, alarms) = (&proposal.plan.site, &proposal.plan.options.alarms);
        if purpose == Purpose::Apply
            && !alarms.is_empty()
            && let Some(why) = context.registry.aws().firing(site, alarms).await.map_err(refusal)?
        {
            return Err(Error::refused(format!("{why}; the deployment would be undone at once")));
        }
        Ok(Proposal { caller, ..proposal })
    }

    /// Returns the caller's ARN. A plan for a stack that is bound already can be shown without one.
    pub async fn bind(&self, purpose: Purpose, site: &mut Site, context: &Context) -> Result<Option<String>> {
        if purpose == Purpose::Apply && self.ledger().await?.is_none() {
            return Err(Error::refused(format!(
                "there is no ledger at {}, and a deployment to AWS does not make one: a runner that had lost \
                 its ledger would create everything twice. Run `stackledger init` first, or name the ledger \
                 with --ledger. To rehearse instead, pass --target sandbox",
                self.config.ledger
            )));
        }
        let region = if site.is_on_aws() { Some(&site.region) } else { self.config.region.as_ref() };
        let caller = match context.registry.aws().caller(region.map(String::as_str)).await {
            Err(error) if purpose == Purpose::Show && site.is_on_aws() => {
                tracing::warn!("the account is not checked: {}", error.message);
                return Ok(None);
            }
            caller => caller.map_err(refusal)?,
        };
        let Caller { account, region, arn } = caller.clone();
        site.account = site.account.take().or_else(|| self.config.account.clone()).or(Some(account));
        site.region = region;
        caller.check(site).map_err(refusal)?;
        Ok(Some(arn))
    }
}

impl Session<'_> {
    /// Refuses to go on with no credentials for the stack's account.
    pub async fn refuse_if_astray(&self) -> Result<()> {
        if self.site.is_on_aws() {
            self.engine.bind(Purpose::Apply, &mut self.site.clone(), &self.context).await?;
        }
        Ok(())
    }
}
