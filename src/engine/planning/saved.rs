//! A plan in a file: all that is needed to make it again, and the digest that it must then have.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::request::PlanInput;
use crate::engine::artifacts::templates;
use crate::engine::{ChangeRequest, Context, Engine, EngineError, Proposal, RequestKind, Result};
use crate::model::desired::Question;
use crate::model::lookup::Lookup;
use crate::model::plan::{ActionPlan, Goal};
use crate::model::seal::{SealError, sha256};
use crate::model::state::{Inputs, Operation, PlanOptions, Provenance, StackRef, State};
use crate::model::template::SourceFile;
use crate::model::value::{exact, from_stored};

const FORMAT: &str = "stackledger-plan";
const VERSION: u64 = 1;

#[derive(Serialize)]
struct PlanFile {
    format: &'static str,
    version: u64,
    /// Of `plan` as compact JSON with sorted keys, so that line ends and indentation do not count.
    checksum: String,
    plan: Json,
}

#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    /// None if there was no ledger yet.
    ledger: Option<String>,
    #[serde(rename = "site")]
    pub stack_ref: StackRef,
    /// The stack's newest deployment, and the event that finished it.
    base: Option<(i64, Option<i64>)>,
    digest: String,
    /// The commit that held the template when the plan was made, and whether its tree was dirty.
    pub git: (Option<String>, Option<bool>),
    options: PlanOptions,
    inputs: Inputs,
    blobs: BTreeMap<String, String>,
}

fn base_of(state: &State) -> Option<(i64, Option<i64>)> {
    state.head.deployment.as_ref().map(|deployment| (deployment.number, deployment.finished_seq))
}

impl SavedPlan {
    pub fn parse(file: &SourceFile) -> Result<Self> {
        let name = &file.name;
        let damaged =
            |why: &str| EngineError::refused(format!("the plan file {name} is damaged: {why}; plan again"));
        let envelope = match exact::parse(&file.text) {
            Ok(envelope) => envelope,
            Err(error) if Self::is_like(file) => return Err(damaged(&error.to_string())),
            Err(_) if file.text.trim().is_empty() => return Err(damaged("it is empty")),
            Err(_) => return Err(Self::foreign(name)),
        };
        if envelope["format"] != FORMAT {
            return Err(Self::foreign(name));
        }
        match envelope["version"].as_u64() {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => {
                return Err(EngineError::refused(format!(
                    "the plan file {name} was written by a newer stackledger (format {newer}; this one reads \
                     {VERSION}); upgrade, or plan again"
                )));
            }
            _ => return Err(damaged("it has no version")),
        }
        let plan = exact::text(&envelope["plan"]);
        if envelope["checksum"] != sha256(&plan) {
            return Err(damaged("its checksum does not match"));
        }
        from_stored(&plan).map_err(|error| damaged(&error.to_string()))
    }

    /// Whether a file opens as a plan file does, however it goes on.
    pub fn is_like(file: &SourceFile) -> bool {
        let opening: String = file.text.split_whitespace().take(3).collect();
        opening.starts_with(&format!("{{\"format\":\"{FORMAT}\""))
    }

    pub fn foreign(name: &str) -> EngineError {
        EngineError::refused(format!(
            "{name} is not a stackledger plan file; `stackledger plan --out FILE` writes one"
        ))
    }

    fn stale(&self, why: &str) -> EngineError {
        EngineError::Stale(format!("the saved plan for {} is stale: {why}; plan again", self.stack_ref.stack))
    }

    /// The state to plan from, unless the stack has moved on.
    pub fn starting_state(&self, found: Option<State>) -> Result<State> {
        let state = found.unwrap_or_else(|| State::new_stack(self.stack_ref.clone()));
        match base_of(&state) {
            now if now == self.base && state.head.stack_ref.stack_id == self.stack_ref.stack_id => Ok(state),
            Some((number, _)) => Err(self.stale(&format!("deployment {number} has run since it was made"))),
            None => Err(self.stale("the ledger no longer has the stack")),
        }
    }

    pub fn input(&self, context: &Context) -> Result<PlanInput> {
        let inputs = &self.inputs;
        for value in inputs.values() {
            context.keys.open(value);
            value.missing_key().map_or(Ok(()), |key| Err(SealError::MissingKey(key)))?;
        }
        let goal = templates::open(inputs, &self.blobs, &context.keys)?;
        // Another stack's output is read again: an old one may name an object that has been deleted since.
        // So is a Source's hash, since the plan does not hold the file.
        let kept = (inputs.lookups.iter()).filter(|(lookup, _)| {
            !matches!(lookup, Lookup::Export { .. } | Lookup::StackOutput { .. } | Lookup::FileHash { .. })
        });
        Ok(PlanInput {
            operation: Operation::Deploy,
            goal: Goal::Template(goal),
            answers: kept
                .map(|(lookup, answer)| (Question::Lookup(lookup.clone()), Ok(answer.clone())))
                .collect(),
            options: self.options.clone(),
            restores: None,
        })
    }

    pub fn refuse_if_different(&self, plan: &ActionPlan) -> Result<()> {
        if plan.digest() == self.digest {
            return Ok(());
        }
        Err(self.stale("it would now do something else, because something that it reads has changed"))
    }
}

impl Engine {
    async fn ledger_id(&self) -> Result<Option<String>> {
        match self.ledger().await? {
            Some(ledger) => Ok(Some(ledger.id().await?)),
            None => Ok(None),
        }
    }

    /// The text of a plan file. Secrets are sealed as they would be in the ledger.
    pub async fn save_plan(&self, proposal: &Proposal, from: Provenance) -> Result<String> {
        let plan = &proposal.plan;
        let (Some(desired_stack), Some(inputs)) = (plan.desired_stack(), &plan.inputs) else {
            return Err(EngineError::refused("only the plan for a template can be saved"));
        };
        let keys = self.context().await?.keys;
        inputs.values().try_for_each(|value| keys.seal(value))?;
        let (template, blobs) = templates::store(desired_stack, &keys)?;
        let saved = SavedPlan {
            ledger: self.ledger_id().await?,
            stack_ref: plan.stack_ref.clone(),
            base: base_of(&proposal.state),
            digest: plan.digest(),
            git: (from.git_commit, from.git_dirty),
            options: plan.options.clone(),
            inputs: Inputs { template, ..inputs.clone() },
            blobs,
        };
        let failed = |error: serde_json::Error| EngineError::Failed(format!("cannot save the plan: {error}"));
        let plan = serde_json::to_string(&saved).and_then(|text| exact::parse(&text)).map_err(failed)?;
        let envelope =
            PlanFile { format: FORMAT, version: VERSION, checksum: sha256(exact::text(&plan)), plan };
        serde_json::to_string_pretty(&envelope).map(|text| exact::unmark(text) + "\n").map_err(failed)
    }

    /// The request that carries out a saved plan, unless that was made for another ledger.
    pub async fn saved_request(&self, saved: SavedPlan) -> Result<ChangeRequest> {
        let (ours, location) = (self.ledger_id().await?, &self.config.ledger);
        if let Some(theirs) = saved.ledger.as_ref().filter(|theirs| Some(*theirs) != ours.as_ref()) {
            let here = ours.map_or_else(|| "does not exist".to_owned(), |id| format!("is {id}"));
            return Err(EngineError::refused(format!(
                "the plan was made for another ledger ({theirs}), and {location} {here}; name that one with --ledger"
            )));
        }
        Ok(ChangeRequest {
            stack: saved.stack_ref.stack.clone(),
            target: Some(saved.stack_ref.target),
            parameters: BTreeMap::new(),
            takeover: None,
            options: saved.options.clone(),
            kind: RequestKind::Saved(Arc::new(saved)),
        })
    }
}
