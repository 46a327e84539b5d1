//! A rollback: finds the deployment to return to, and plans from what it recorded.

use std::collections::HashMap;

use super::input::PlanInput;
use crate::engine::context::Context;
use crate::engine::core::Engine;
use crate::engine::error::{EngineError, Result};
use crate::ledger::{DeploymentRow, Ledger, LedgerError};
use crate::model::desired::Question;
use crate::model::diff::{MoveKind, PastMove};
use crate::model::point::Point;
use crate::model::state::{Operation, PlanOptions, StackEvent, State};
use crate::warnings::warn;

struct RollbackHistory<'a> {
    ledger: &'a Ledger,
    stack_id: String,
}

impl RollbackHistory<'_> {
    /// A good rollback stands for the deployment that it went back to, and that one may do so in turn.
    async fn release_of(&self, mut deployment: DeploymentRow) -> Result<i64> {
        while let Some(earlier) =
            deployment.restores.filter(|earlier| is_good(&deployment) && *earlier < deployment.number)
        {
            let Some(earlier) = self.ledger.deployment(&self.stack_id, earlier).await? else { break };
            deployment = earlier;
        }
        Ok(deployment.number)
    }

    /// Whether the deployment that set these inputs allowed properties that the schemas lack.
    async fn allowed_unknown_properties(&self, inputs_seq: i64) -> Result<bool> {
        let start = self.ledger.start_around(&self.stack_id, inputs_seq).await?;
        Ok(start.is_some_and(|started| started.options.allow_unknown_properties))
    }

    async fn target(&self, stack: &str, to: Option<&Point>) -> Result<DeploymentRow> {
        let found = match to {
            Some(Point::Deployment(number)) => {
                let asked = self.ledger.deployment(&self.stack_id, *number).await?;
                let asked = asked.ok_or_else(|| {
                    EngineError::refused(format!("stack {stack} has no deployment {number}"))
                })?;
                if is_good(&asked) {
                    return Ok(asked);
                }
                let instead = self
                    .ledger
                    .last_good_deployment_before(&self.stack_id, *number)
                    .await?
                    .map(|good| format!("; the last good one before it is {}", good.number));
                let (status, instead) = (&asked.status, instead.unwrap_or_default());
                return Err(EngineError::refused(format!(
                    "deployment {number} of {stack} left no template applied in full ({status}){instead}"
                )));
            }
            Some(Point::Time(time)) => {
                return self.ledger.last_good_deployment_by(&self.stack_id, time).await?.ok_or_else(|| {
                    EngineError::refused(format!("stack {stack} had no good deployment by {time}"))
                });
            }
            // A rollback that was itself undone went nowhere, so asking again means the same target.
            None => match self.ledger.last_attempted_change(&self.stack_id).await? {
                Some(unfinished) if unfinished.restores.is_some() && !is_good(&unfinished) => {
                    self.ledger.deployment(&self.stack_id, unfinished.restores.unwrap_or_default()).await?
                }
                Some(newest) => {
                    self.ledger
                        .last_good_deployment_before(&self.stack_id, self.release_of(newest).await?)
                        .await?
                }
                None => None,
            },
        };
        found.ok_or_else(|| {
            EngineError::refused(format!("stack {stack} has no earlier good deployment to go back to"))
        })
    }
}

fn is_good(deployment: &DeploymentRow) -> bool {
    ["succeeded", "cleanup_failed"].contains(&deployment.status.as_str())
        && (deployment.inputs_seq.is_some() || is_destroy(deployment))
}

fn is_destroy(deployment: &DeploymentRow) -> bool {
    deployment.operation == Operation::Destroy.name()
}

impl Engine {
    pub async fn rollback_input(
        &self,
        to: Option<&Point>,
        options: &PlanOptions,
        state: &State,
        context: &Context,
    ) -> Result<PlanInput> {
        let stack = &state.head.stack_ref.stack;
        let (ledger, stack_id) = self.find_stack(stack).await?;
        let history = RollbackHistory { ledger, stack_id };
        let target = history.target(stack, to).await?;
        // A destroy that could not delete everything still has the inputs from before it.
        let inputs_seq = target.inputs_seq.filter(|_| !is_destroy(&target));
        let inputs = match inputs_seq {
            None => None,
            Some(seq) => match ledger.event_at(&history.stack_id, seq).await? {
                StackEvent::InputsSet(inputs) => inputs,
                _ => {
                    return Err(
                        LedgerError::Damaged(format!("deployment {} has no inputs", target.number)).into()
                    );
                }
            },
        };

        let mut options = PlanOptions { going_back: true, ..options.clone() };
        if let Some(seq) = inputs_seq {
            options.allow_unknown_properties |= history.allowed_unknown_properties(seq).await?;
        }
        // A move or a discard keeps the template from before it, so what counts is when that was set.
        let since = inputs_seq.or(target.finished_seq).unwrap_or_default();
        let moves =
            if state.has_moves() { ledger.moves_after(&history.stack_id, since).await? } else { Vec::new() };
        if let Some(moved) = moves.iter().rfind(|moved| matches!(moved.kind, MoveKind::In | MoveKind::Out)) {
            let PastMove { from, to, deployment, .. } = moved;
            let route = if moved.kind == MoveKind::In {
                format!("{from} to {stack}/{to}")
            } else {
                format!("{stack}/{from} to {to}")
            };
            return Err(EngineError::refused(format!(
                "cannot roll {stack} back to deployment {}: its template is from before deployment {deployment}, \
                 which moved {route}; deploy a template instead",
                target.number
            )));
        }
        let earlier: HashMap<_, _> = moves.iter().rev().map(|moved| (moved.lineage, &moved.from)).collect();
        for record in state.objects.live() {
            if let Some(address) = earlier.get(&record.lineage) {
                options.moves.entry(record.address.clone()).or_insert_with(|| address.to_string());
            }
        }
        let mut input =
            PlanInput::from_inputs(Operation::Rollback, inputs.as_deref(), options, ledger, context).await?;
        // What another stack gave then may name an object that it has deleted since.
        for (lookup, then) in inputs.iter().flat_map(|it| &it.lookups).filter(|(it, _)| it.reads_a_stack()) {
            input.answers.remove(&Question::Lookup(lookup.clone()));
            if let Ok(Some(now)) = self.other_stacks_output(lookup, &state.head.stack_ref).await {
                context.keys.open(&now);
                if now != *then {
                    let number = target.number;
                    warn(
                        "import_changed",
                        format!(
                            "{lookup} was {then} in deployment {number}; the rollback uses what it is now, {now}"
                        ),
                    );
                }
            }
        }
        Ok(PlanInput { restores: Some(target.number), ..input })
    }
}
