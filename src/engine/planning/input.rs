//! What the planner is given.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::artifacts::templates;
use crate::engine::context::Context;
use crate::engine::error::Result;
use crate::ledger::Ledger;
use crate::model::desired::{Answers, Question};
use crate::model::diff::RecordSet;
use crate::model::plan::Goal;
use crate::model::state::{Inputs, Objects, Operation, PlanOptions};

/// All that planning starts from, besides the state.
#[derive(Clone)]
pub struct PlanInput {
    pub operation: Operation,
    pub goal: Goal,
    /// Values looked up earlier that still hold.
    pub answers: Answers,
    pub options: PlanOptions,
    pub restores: Option<i64>,
    /// The parameters whose values a project gave.
    pub from_project: BTreeSet<String>,
}

impl PlanInput {
    pub fn new(operation: Operation, goal: Goal, options: PlanOptions) -> Self {
        Self {
            operation,
            goal,
            answers: Answers::new(),
            options,
            restores: None,
            from_project: BTreeSet::new(),
        }
    }

    /// To go back to the records that a deployment began with.
    pub fn to_undo_to(start: Objects) -> Self {
        let goal = Goal::Records(Arc::new(RecordSet::to_undo_to(start)));
        Self::new(Operation::Rollback, goal, PlanOptions::default())
    }

    /// To plan again from recorded inputs, which are None after a destroy. Secure lookups were not
    /// recorded, so they are made afresh.
    pub async fn from_inputs(
        operation: Operation,
        inputs: Option<&Inputs>,
        options: PlanOptions,
        ledger: &Ledger,
        context: &Context,
    ) -> Result<Self> {
        let mut input = Self::new(operation, Goal::Records(Arc::default()), options);
        if let Some(inputs) = inputs {
            inputs.values().for_each(|value| context.keys.open(value));
            input.goal = Goal::Template(templates::load(inputs, ledger, &context.keys).await?);
            input.from_project.clone_from(&inputs.from_project);
            input.answers = inputs
                .lookups
                .iter()
                .map(|(lookup, answer)| (Question::Lookup(lookup.clone()), Ok(answer.clone())))
                .collect();
        }
        Ok(input)
    }
}
