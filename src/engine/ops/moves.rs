//! `move`: new addresses for objects, in one transaction and with no call.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::planning::proposal::plan_with_answers;
use crate::engine::planning::request::PlanInput;
use crate::engine::session::Session;
use crate::engine::{
    ApplyOptions, ApprovalRequest, DeploymentOutcome, Engine, EngineError, Result, Reviewer,
};
use crate::ledger::{Conflict, ExportPreconditions};
use crate::model::desired::{ApplyScope, ExternalValues};
use crate::model::eval::Source;
use crate::model::plan::{MovePlan, StackDependency, relocate};
use crate::model::state::{
    Finished, Head, Import, Operation, Outputs, PlanOptions, StackEvent, StackRef, Started, State, Status,
    exports,
};
use crate::source::project::check_name;

pub struct MoveRequest {
    pub source: String,
    pub destination: String,
    /// Old address to new.
    pub addresses: BTreeMap<String, String>,
    /// The destination is created if there is none.
    pub may_create: bool,
}

/// Whether one stack is recorded to depend on another: by an import, or by its project's `depends_on`.
fn uses(user: &Head, used: &Head) -> bool {
    let is_from_it = |import: &Import| match import {
        Import::Export(name) => {
            user.stack_ref.place() == used.stack_ref.place() && exports(&used.outputs).contains_key(name)
        }
        Import::Output { stack, .. } => *stack == used.stack_ref.stack,
    };
    user.links.imports.used.iter().any(is_from_it)
        || user.membership.as_ref().is_some_and(|member| member.depends_on.contains(&used.stack_ref.stack))
}

impl Engine {
    /// Returns how it ended in each stack.
    pub async fn relocate(
        &self,
        request: &MoveRequest,
        apply_options: &ApplyOptions,
        reviewer: &dyn Reviewer,
    ) -> Result<Vec<DeploymentOutcome>> {
        let MoveRequest { source, destination, .. } = request;
        if source == destination {
            let session = self.lease_existing(source, apply_options.wait).await?;
            let outcome = session.relocate(None, request, apply_options, reviewer).await;
            return session.close(outcome).await;
        }
        let (ledger, _) = self.find_stack(source).await?;
        let mut new_stack = None;
        if let Err(unknown) = self.find_stack(destination).await {
            let (EngineError::Refused(_), true) = (&unknown, request.may_create) else {
                return Err(match unknown {
                    EngineError::Refused(why) => {
                        EngineError::refused(format!("{}\n--create-stack creates it", why.join("\n")))
                    }
                    other => other,
                });
            };
            check_name(destination).map_err(EngineError::refused)?;
            let beside = self.state_at(source, None).await?.head.stack_ref;
            new_stack = Some(State::new_stack(StackRef {
                stack_id: self.ambient.uuid(),
                stack: destination.clone(),
                ..beside
            }));
        }
        let lease = async |stack: &String| {
            let start = |found: Option<State>| async {
                found
                    .or_else(|| new_stack.clone())
                    .ok_or_else(|| EngineError::refused(format!("there is no stack {stack}")))
            };
            self.lease(ledger, stack, apply_options.wait, start).await
        };
        // In name order, so that two moves in opposite directions do not wait for each other.
        let first = lease(source.min(destination)).await?;
        let mut second = match lease(source.max(destination)).await {
            Ok(second) => second,
            Err(error) => return first.close(Err(error)).await,
        };
        let mut first = first;
        tracing::debug!("both stacks are held");
        let (from, to) = if source < destination { (&first, &mut second) } else { (&second, &mut first) };
        let outcome = from.relocate(Some(to), request, apply_options, reviewer).await;
        first.close(second.close(outcome).await).await
    }
}

impl Session<'_> {
    async fn relocate(
        &self,
        mut other: Option<&mut Session<'_>>,
        request: &MoveRequest,
        apply_options: &ApplyOptions,
        reviewer: &dyn Reviewer,
    ) -> Result<Vec<DeploymentOutcome>> {
        let destination = other.as_deref().unwrap_or(self);
        self.refuse_if_frozen().and(destination.refuse_if_frozen())?;
        self.recover(apply_options, reviewer).await?;
        if let Some(other) = &other {
            other.recover(apply_options, reviewer).await?;
        }
        let (source, destination) = (self.state(), destination.state());
        let dependency = StackDependency {
            source_uses_destination: uses(&source.head, &destination.head),
            destination_uses_source: uses(&destination.head, &source.head),
        };
        let plan =
            relocate(&request.addresses, &source, &destination, dependency).map_err(EngineError::Refused)?;
        if other.is_some() && !dependency.source_uses_destination {
            self.refuse_if_imported(&plan, &source).await?;
        }
        let mut imports = destination.head.links.imports.clone();
        if other.is_some() {
            let own = exports(&destination.head.outputs);
            let mut read = self.imports_of_moved(&plan, &source).await?;
            read.retain(|import| {
                matches!(import, Import::Export(name) if !own.contains_key(name)) && !imports.holds(import)
            });
            imports.leaving.append(&mut read);
        }
        reviewer.review(ApprovalRequest::Move(&plan)).await?;

        let (old, new) = plan.moves.iter().map(|(record, to)| (record.address.clone(), to.clone())).unzip();
        let Some(other) = &mut other else {
            self.record_move(new, plan.source_events, apply_options)?;
            return Ok(vec![self.conclusion(true)]);
        };
        other.stack_ref.account = plan.destination.account;

        let held = (imports != destination.head.links.imports).then_some(StackEvent::ImportsSet(imports));
        let record = || {
            self.record_move(old, plan.source_events, apply_options)
                .and_then(|()| {
                    other.record_move(
                        new,
                        plan.destination_events.into_iter().chain(held).collect(),
                        apply_options,
                    )
                })
                .map_err(|e| crate::ledger::LedgerError::Database(e.to_string()))
        };
        self.journal.commit_group_with(&other.journal, record).await?;
        Ok(vec![self.conclusion(true), other.conclusion(true)])
    }

    /// Nothing is awaited, so the whole deployment shares one commit.
    fn record_move(
        &self,
        addresses: Vec<String>,
        events: Vec<StackEvent>,
        apply_options: &ApplyOptions,
    ) -> Result<()> {
        let number = self.begin(Started {
            operation: Operation::Move,
            provenance: apply_options.provenance.clone(),
            restores: None,
            inputs: None,
            options: PlanOptions::default(),
            on_failure: apply_options.on_failure,
            approved: None,
            steps: [("move".to_owned(), addresses)].into(),
        })?;
        let end = StackEvent::DeploymentFinished(Finished {
            status: Status::Succeeded,
            error: None,
            warnings: Vec::new(),
        });
        Ok(events.into_iter().chain([end]).try_for_each(|event| self.journal.record(Some(number), event))?)
    }

    /// The addresses of what moves, as the stored template has them: it may be older than other moves.
    async fn as_written(&self, plan: &MovePlan, state: &State) -> Result<BTreeSet<String>> {
        let since = state.head.inputs_seq.unwrap_or_default();
        let earlier = self.ledger.moves_after(&self.stack_ref.stack_id.to_string(), since).await?;
        let addresses = plan.moves.iter().map(|(record, _)| {
            let first = earlier.iter().find(|moved| moved.lineage == record.lineage);
            first.map_or(&record.address, |moved| &moved.from).clone()
        });
        Ok(addresses.collect())
    }

    async fn stored_input(&self, state: &State) -> Result<PlanInput> {
        let options =
            PlanOptions { allow_unknown_properties: true, going_back: true, ..PlanOptions::default() };
        let inputs = state.head.inputs.as_deref();
        PlanInput::from_inputs(Operation::Move, inputs, options, self.ledger, &self.context).await
    }

    /// The imports that the moving objects may use: all, but for those that the stored template shows
    /// only others to read. Their new stack holds them until it is deployed.
    async fn imports_of_moved(&self, plan: &MovePlan, state: &State) -> Result<BTreeSet<Import>> {
        let held: BTreeSet<Import> = state.head.links.imports.all().cloned().collect();
        if held.is_empty() {
            return Ok(held);
        }
        let (stack_ref, moving) = (&self.stack_ref, self.as_written(plan, state).await?);
        let left_behind = |input: PlanInput| {
            let stored = plan_with_answers(&input, state, &self.context).ok()?;
            let (desired_stack, external) =
                (stored.desired_stack()?, ExternalValues::new(Some(stack_ref), &stored.answers));
            let scope = ApplyScope { external: &external, objects: &state.objects };
            let mut others: BTreeSet<Import> =
                stored.imported.iter().filter_map(|(lookup, _)| Import::of(lookup, stack_ref)).collect();
            for address in &moving {
                let resolved =
                    desired_stack.resolve((address, desired_stack.resource(address)?), None, None, &scope);
                for read in resolved.reads.values().flatten() {
                    if let Source::Lookup(lookup) = &read.source
                        && let Some(import) = Import::of(lookup, stack_ref)
                    {
                        others.remove(&import);
                    }
                }
            }
            Some(others)
        };
        Ok(&held - &self.stored_input(state).await.ok().and_then(left_behind).unwrap_or_default())
    }

    /// A third stack that imports an export depends on the objects that the export is made of.
    async fn refuse_if_imported(&self, plan: &MovePlan, state: &State) -> Result<()> {
        let (stack_ref, there) = (&self.stack_ref, &plan.destination.stack);
        let unused = exports(&state.head.outputs).into_keys().cloned().collect();
        let conflicts = self
            .ledger
            .conflicts(&ExportPreconditions {
                stack_ref: stack_ref.clone(),
                unused,
                ..ExportPreconditions::default()
            })
            .await?;
        let imported = conflicts.into_iter().filter_map(|conflict| match conflict {
            Conflict::InUse { export, mut importers } => {
                importers.retain(|importer| importer != there);
                (!importers.is_empty()).then_some((export, importers.join(", ")))
            }
            _ => None,
        });
        let imported: Vec<_> = imported.collect();
        if imported.is_empty() {
            return Ok(());
        }
        let moving = self.as_written(plan, state).await?;
        let stored = self.engine.plan_input(self.stored_input(state).await?, state, &self.context).await?;
        let external = ExternalValues::new(Some(stack_ref), &stored.answers);
        let unaffected = stored
            .desired_stack()
            .map(|it| it.outputs(&external, &|address| moving.contains(address), &Outputs::new()).0);
        let unaffected = unaffected.unwrap_or_default();
        let parted = imported.into_iter().filter(|(export, _)| !exports(&unaffected).contains_key(export));
        let refusals: Vec<String> = parted
            .map(|(export, importers)| {
                format!(
                    "the export {export}, which {importers} imports, reads what would move: remove that import, \
                     or first deploy {} with an import from {there}",
                    stack_ref.stack
                )
            })
            .collect();
        if refusals.is_empty() { Ok(()) } else { Err(EngineError::Refused(refusals)) }
    }
}
