//! One intent for a companion stack: what it does to the template, and how it turned out. It does no I/O.

use std::sync::Arc;

use super::client::{CompanionStack, ResourceEvent};
use super::outputs::IntentOutputs;
use super::template::{CompanionTemplate, StackIds};
use crate::model::state::{CompanionLocation, Intent, OLD_IS_GONE, Policy, Record, Verb};
use crate::model::value::{Map, Value};
use crate::provider::aws::errors::invalid;
use crate::provider::controller::Result;
use crate::provider::{ErrorCode, HandlerError, WriteCall, WriteOutcome};

/// CloudFormation's longest, less a suffix.
const LONGEST_STEM: usize = 255 - 12;

pub struct CompanionChange {
    pub intent: Intent,
    pub previous: Option<Arc<Record>>,
    /// The primary identifier's names, if CloudFormation can import the object.
    pub identifier: Option<Vec<String>>,
    /// The stack's newest event before anything was sent for the intent.
    pub since: String,
    /// CloudFormation has refused an update that it shared, so it gets one of its own.
    pub goes_alone: bool,
    /// CloudFormation has made a replacement of the update, so only the new object's id is still to be sent.
    pub has_replaced: bool,
    outputs: IntentOutputs,
    recorded_stack_id: String,
}

/// The request is over, so the code is none that the engine would repeat or doubt.
pub fn failure(why: impl Into<String>) -> HandlerError {
    HandlerError::new(ErrorCode::Other("CloudFormation".into()), why)
}

/// The first failure among events that are newest first. The later ones follow from it.
pub fn first_failure<'e>(
    events: impl DoubleEndedIterator<Item = &'e ResourceEvent>,
) -> Option<&'e ResourceEvent> {
    events.rev().find(|event| event.status.ends_with("_FAILED"))
}

impl CompanionChange {
    pub fn new(call: WriteCall<'_>, since: String) -> Self {
        let WriteCall { stack_ref, schema, intent, previous, .. } = call;
        let is_importable = previous.is_some_and(|previous| previous.can_be_imported(schema.is_readable()));
        Self {
            intent: Intent::clone(intent),
            previous: previous.cloned().map(Arc::new),
            identifier: is_importable.then(|| schema.identifier_names().to_vec()),
            since,
            goes_alone: false,
            has_replaced: false,
            outputs: IntentOutputs::of(intent, schema),
            recorded_stack_id: intent.record.recorded_stack_id(stack_ref),
        }
    }

    fn ids<'a>(&'a self, stack: &'a CompanionStack) -> StackIds<'a> {
        StackIds { recorded: &self.recorded_stack_id, real: stack.id() }
    }

    fn held_as<'t>(&self, template: &'t CompanionTemplate) -> Option<&'t str> {
        template
            .logical_id_of(self.intent.record.object)
            .or(template.logical_id_of(self.intent.replacement_id()))
    }

    /// A replacement gets a second logical id beside the old object's, unless it must keep its own.
    pub fn logical_id(&self, template: &CompanionTemplate) -> String {
        let (record, own) = (&self.intent.record, self.intent.record.logical_id());
        match (self.held_as(template), record.companion_location()) {
            (Some(held), _) => held.to_owned(),
            (None, Some(location)) if self.intent.verb == Verb::Delete => location.logical_id.to_owned(),
            (None, _) if record.keeps_logical_id() || !template.has(own) => own.to_owned(),
            (None, _) => {
                let unique = record.object.0.simple().to_string().split_off(20).to_uppercase();
                format!("{}{unique}", &own[..own.floor_char_boundary(LONGEST_STEM)])
            }
        }
    }

    /// Refuses to take a logical id from any object but the one that is replaced.
    fn free_logical_id(&self, template: &CompanionTemplate) -> Result<String> {
        let id = self.logical_id(template);
        let holder = template.objects().find(|(own, _)| *own == id).map(|(_, object)| object);
        let may_hold = [Some(self.intent.record.object), self.intent.displaces.map(|old| old.object)];
        match template.has(&id) && !(holder.is_some() && may_hold.contains(&holder)) {
            true => Err(invalid(format!(
                "it must have the logical id {id} in the companion stack, and an older object still has that; \
                 give the resource another logical id"
            ))),
            false => Ok(id),
        }
    }

    pub fn needs_import(&self, template: &CompanionTemplate) -> bool {
        self.intent.verb == Verb::Update && self.held_as(template).is_none()
    }

    /// Adds the object as it is now, for an import. Returns its logical id.
    pub fn add_existing(&self, template: &mut CompanionTemplate, stack: &CompanionStack) -> Result<String> {
        let previous = self.previous.as_deref().filter(|_| self.identifier.is_some()).ok_or_else(|| {
            let why = "the companion stack no longer holds it, and CloudFormation cannot import its type; \
                       `stackledger discard` forgets it, and the next deployment makes another";
            HandlerError::new(ErrorCode::NotFound, why)
        })?;
        let id = self.free_logical_id(template)?;
        template.put(&id, &previous.without_companion_settings(), self.ids(stack))?;
        template.set_deletion_policy(&id, Policy::Retain);
        Ok(id)
    }

    /// What has to be in the template one update earlier.
    pub fn prepare(&self, template: &mut CompanionTemplate, stack: &CompanionStack) -> Result<()> {
        let Some(id) = self.held_as(template).map(str::to_owned) else { return Ok(()) };
        if self.has_replaced {
            let new = Record { object: self.intent.replacement_id(), ..Record::clone(&self.intent.record) };
            return template.put(&id, &new, self.ids(stack));
        }
        if self.intent.verb == Verb::Delete {
            template.set_deletion_policy(
                &id,
                if self.intent.snapshot { Policy::Snapshot } else { Policy::Delete },
            );
        }
        // CloudFormation compares templates. To repair drift, it first has to be told what the object is like.
        let Some(previous) = &self.previous else { return Ok(()) };
        let (old, new) = (&previous.properties, &self.intent.record.properties);
        let is_unseen = |name: &String| {
            let is_set = |value| template.sets(&id, name, value, self.ids(stack));
            old.get(name) != new.get(name) && is_set(new.get(name)) && !is_set(old.get(name))
        };
        match old.keys().chain(new.keys()).any(is_unseen) {
            true => template.put(&id, &previous.without_companion_settings(), self.ids(stack)),
            false => Ok(()),
        }
    }

    pub fn apply(&self, template: &mut CompanionTemplate, stack: &CompanionStack) -> Result<()> {
        if self.intent.verb == Verb::Delete {
            // One that is not held is still listed after a failed delete, which any update tries again.
            if let Some(id) = self.held_as(template).map(str::to_owned) {
                template.remove(&id);
            }
            return Ok(());
        }
        let id = self.free_logical_id(template)?;
        let replaced = self.intent.displaces.filter(|old| template.logical_id_of(old.object) == Some(&id));
        template.put(&id, &self.intent.record, self.ids(stack))?;
        replaced.inspect(|old| template.allow_replacement(&id, old.policy));
        self.outputs.add_to(template, &id);
        Ok(())
    }

    /// Those of a stack's events, newest first, that came after the intent began.
    pub fn events<'e>(&self, all: &'e [ResourceEvent]) -> &'e [ResourceEvent] {
        &all[..all.iter().position(|event| event.id == self.since).unwrap_or(all.len())]
    }

    /// How it has ended, as far as a stack at rest shows that. None if it is still to be sent.
    pub fn outcome(
        &mut self,
        stack: &CompanionStack,
        template: &CompanionTemplate,
        events: &[ResourceEvent],
    ) -> Option<WriteOutcome> {
        let (id, events) = (self.logical_id(template), self.events(events));
        let own = || events.iter().filter(|event| event.logical_id == id);
        // CloudFormation tries a delete several times, and ends the update as complete even if none succeeds.
        let undeleted = own()
            .find(|event| event.status.starts_with("DELETE_"))
            .filter(|last| last.status == "DELETE_FAILED");
        if let Some((reference, mut model)) = self.outputs.read(&stack.outputs) {
            let is_new =
                self.previous.as_ref().is_none_or(|old| old.reference().scalar() != Some(&reference));
            if is_new && self.intent.displaces.is_some() {
                model.insert(OLD_IS_GONE.to_owned(), Value::Bool(undeleted.is_none()));
                self.has_replaced = self.intent.verb == Verb::Update;
            }
            model.extend(self.location(stack, &id, &reference));
            let is_whole =
                !self.has_replaced || template.logical_id_of(self.intent.replacement_id()).is_some();
            return is_whole.then_some(WriteOutcome::Done(model));
        }
        if self.intent.verb == Verb::Delete && self.held_as(template).is_none() {
            let was_updated = events.iter().any(|event| event.status == "UPDATE_COMPLETE");
            return match undeleted {
                Some(event) => {
                    Some(failure(format!("CloudFormation could not delete it: {}", event.reason)).into())
                }
                None => was_updated.then(|| WriteOutcome::Done(Map::new())),
            };
        }
        let (failed, cause) = (first_failure(own())?, first_failure(events.iter())?);
        let is_cancelled = failed.status == "DELETE_FAILED" || failed.reason.contains("cancelled");
        let mut error = match &failed.reason {
            _ if is_cancelled && cause.logical_id != id => failure(rolled_back(cause)),
            // CloudFormation has no code for this, only the words.
            reason if reason.contains("stack policy") => HandlerError::new(
                ErrorCode::NotUpdatable,
                format!(
                    "CloudFormation would replace it, which the plan did not list ({reason}); to replace it, \
                     give it a new logical id"
                ),
            ),
            reason => failure(format!("CloudFormation's {} failed: {reason}", self.intent.verb.name())),
        };
        let made =
            undeleted.filter(|event| self.intent.verb == Verb::Create && !event.physical_id.is_empty());
        error.left_behind =
            made.map(|event| self.location(stack, &id, &event.physical_id).into_iter().collect());
        let may_go_again = is_cancelled && self.goes_on_regardless() && !self.goes_alone;
        (!may_go_again).then_some(WriteOutcome::Failed(error))
    }

    /// An undo and a clean-up do as much as they can, so another resource's failure is not theirs.
    pub fn goes_on_regardless(&self) -> bool {
        self.intent.undoing || self.intent.verb == Verb::Delete
    }

    fn location(&self, stack: &CompanionStack, logical_id: &str, reference: &str) -> [(String, Value); 1] {
        [CompanionLocation { stack_id: stack.id(), logical_id, reference: &Value::text(reference) }
            .attribute()]
    }
}

pub fn rolled_back(cause: &ResourceEvent) -> String {
    format!("CloudFormation rolled its update back, as {} failed: {}", cause.logical_id, cause.reason)
}
