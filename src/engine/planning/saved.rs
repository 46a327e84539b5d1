//! A plan in a file: all that is needed to make it again, and the digest that it must then have.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::input::PlanInput;
use super::listing::Listing;
use crate::engine::artifacts::templates;
use crate::engine::context::Context;
use crate::engine::error::{EngineError, Result};
use crate::engine::session::Revision;
use crate::model::desired::Question;
use crate::model::lookup::Lookup;
use crate::model::plan::{ActionPlan, Goal};
use crate::model::seal::{Key, Keyring, SealError, sha256};
use crate::model::state::{Inputs, Operation, PlanOptions, Provenance, StackRef, State};
use crate::model::template::SourceFile;
use crate::model::value::{exact, from_stored};

const FORMAT: &str = "stackledger-plan";
const VERSION: u64 = 2;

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
    pub ledger: Option<String>,

    pub stack_ref: StackRef,
    base: Revision,
    digest: Option<String>,
    /// The id of the key that the digest is keyed with, if it needs one.
    key: Option<String>,
    /// The commit that held the template when the plan was made, and whether its tree was dirty.
    pub git: (Option<String>, Option<bool>),
    pub options: PlanOptions,
    /// The project that it was made for, which need not be at hand when it is carried out.
    pub listing: Option<Listing>,
    pub protects: bool,
    inputs: Inputs,
    blobs: BTreeMap<String, String>,
}

impl SavedPlan {
    /// Secrets are sealed as they would be in the ledger.
    pub fn new(
        plan: &ActionPlan,
        base: Revision,
        ledger: Option<String>,
        from: Provenance,
        keys: &Keyring,
    ) -> Result<Self> {
        let (Some(desired_stack), Some(inputs)) = (plan.desired_stack(), &plan.inputs) else {
            return Err(EngineError::refused("only the plan for a template can be saved"));
        };
        inputs.values().try_for_each(|value| keys.seal(value))?;
        let (template, blobs) = templates::store(desired_stack, keys)?;
        let key = plan.digest(None).is_none().then(|| keys.sealing_key()).transpose()?;
        Ok(Self {
            ledger,
            stack_ref: plan.stack_ref.clone(),
            base,
            digest: plan.digest(key.as_ref()),
            key: key.map(|key| key.id().to_owned()),
            git: (from.git_commit, from.git_dirty),
            options: plan.options.clone(),
            listing: None,
            protects: false,
            inputs: Inputs { template, ..inputs.clone() },
            blobs,
        })
    }

    /// The text of its file.
    pub fn to_text(&self) -> Result<String> {
        let failed = |error: serde_json::Error| EngineError::Failed(format!("cannot save the plan: {error}"));
        let plan = serde_json::to_string(self).and_then(|text| exact::parse(&text)).map_err(failed)?;
        let file = PlanFile { format: FORMAT, version: VERSION, checksum: sha256(exact::text(&plan)), plan };
        serde_json::to_string_pretty(&file).map(|text| exact::unmark(text) + "\n").map_err(failed)
    }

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
            Some(_) => {
                return Err(EngineError::refused(format!(
                    "the plan file {name} was written by an older stackledger; plan again"
                )));
            }
            None => return Err(damaged("it has no version")),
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
        match &state.head.deployment {
            _ if Revision::of(&state) == self.base => Ok(state),
            Some(newest) => {
                Err(self.stale(&format!("deployment {} has run since it was made", newest.number)))
            }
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
            answers: kept
                .map(|(lookup, answer)| (Question::Lookup(lookup.clone()), Ok(answer.clone())))
                .collect(),
            from_project: inputs.from_project.clone(),
            ..PlanInput::new(Operation::Deploy, Goal::Template(goal), self.options.clone())
        })
    }

    /// Refuses a plan that is not the one that was saved. Returns the key of their digest.
    pub fn vouch_for(&self, plan: &ActionPlan, keys: &Keyring) -> Result<Option<Key>> {
        let find = |id: &String| keys.key_at_hand(Some(id)).ok_or_else(|| SealError::MissingKey(id.clone()));
        let key = self.key.as_ref().map(find).transpose()?;
        if plan.digest(key.as_ref()) == self.digest {
            return Ok(key);
        }
        Err(self.stale("it would now do something else, because something that it reads has changed"))
    }
}
