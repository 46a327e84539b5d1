//! Fails a deployment when one of its CloudWatch alarms fires.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::run::{FailureKind, Run};
use super::schedule::{AfterFailure, DagOutcome};
use crate::engine::error::Result;
use crate::engine::retry::read_retrying;
use crate::engine::session::Session;
use crate::model::plan::ActionPlan;
use crate::model::state::{Record, Target};
use crate::provider::{ErrorCode, HandlerError};

const POLL: Duration = Duration::from_secs(5);
const HEED: Duration = Duration::from_millis(200);

impl Run<'_> {
    /// The forward steps, and then the time for which the alarms are watched.
    pub async fn run_under_alarms(&self, plan: &ActionPlan, stop: impl Fn() -> bool) -> Result<DagOutcome> {
        let alarms = &plan.options.alarms;
        if alarms.is_empty() || self.session.stack_ref.target == Target::Sandbox {
            return self.run_plan(plan, AfterFailure::Stop, stop).await;
        }
        let fired = AtomicBool::new(false);
        let halt = || stop() || fired.load(Ordering::Relaxed);
        let work = async {
            let mut progress = self.run_plan(plan, AfterFailure::Stop, halt).await?;
            let end = Instant::now() + Duration::from_mins(plan.options.monitor_minutes.into());
            while !progress.failed && !progress.stopped && Instant::now() < end {
                sleep(HEED).await;
                progress.stopped = halt();
            }
            Result::<DagOutcome>::Ok(progress)
        };
        let watch = async {
            loop {
                sleep(POLL).await;
                if let Err(error) = self.check_alarms(alarms).await {
                    return error;
                }
            }
        };
        tokio::pin!(work);
        let (progress, error) = tokio::select! {
            biased;
            progress = &mut work => match progress? {
                progress if progress.failed || progress.stopped => return Ok(progress),
                progress => (progress, self.check_alarms(alarms).await.err()),
            },
            error = watch => {
                fired.store(true, Ordering::Relaxed);
                (work.await?, Some(error))
            }
        };
        let Some(error) = error else { return Ok(progress) };
        let about = Record {
            address: "Alarms".into(),
            resource_type: "Stackledger::Alarms".into(),
            ..Record::default()
        };
        self.fail(&about, None, &error, FailureKind::Final)?;
        Ok(DagOutcome { failed: true, stopped: false })
    }

    /// An alarm that cannot be read counts as firing: the user asked not to go on unwatched.
    async fn check_alarms(&self, alarms: &[String]) -> Result<(), HandlerError> {
        let Session { engine, stack_ref, context, .. } = self.session;
        let firing =
            read_retrying(&engine.ambient, || context.registry.aws().firing(stack_ref, alarms)).await?;
        firing.map_or(Ok(()), |why| Err(HandlerError::new(ErrorCode::Other("Alarm".into()), why)))
    }
}
