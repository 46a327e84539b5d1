//! `move`: new addresses for objects, in one transaction and with no call.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::planning::proposal::plan_as_briefed;
use crate::engine::planning::request::Brief;
use crate::engine::session::Session;
use crate::engine::{Approval, Conclusion, Conduct, Engine, Error, Result, Reviewer};
use crate::ledger::{Conflict, Terms};
use crate::model::desired::{Settled, World};
use crate::model::eval::Source;
use crate::model::plan::{Reliance, Relocation, relocate};
use crate::model::state::{
    Event, Finished, Head, Import, Operation, Outputs, PlanOptions, Site, Started, State, Status, exports,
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
            user.site.place() == used.site.place() && exports(&used.outputs).contains_key(name)
        }
        Import::Output { stack, .. } => *stack == used.site.stack,
    };
    user.ties.imports.used.iter().any(is_from_it)
        || user.membership.as_ref().is_some_and(|member| member.depends_on.contains(&used.site.stack))
}

impl Engine {
    /// Returns how it ended in each stack.
    pub async fn relocate(
        &self,
        request: &MoveRequest,
        conduct: &Conduct,
        reviewer: &dyn Reviewer,
    ) -> Result<Vec<Conclusion>> {
        let MoveRequest { source, destination, .. } = request;
        if source == destination {
            let session = self.lease_existing(source, conduct.wait).await?;
            let outcome = session.relocate(None, request, conduct, reviewer).await;
            return session.close(outcome).await;
        }
        let (ledger, _) = self.find_stack(source).await?;
        let mut unborn = None;
        if let Err(unknown) = self.find_stack(destination).await {
            let (Error::Refused(_), true) = (&unknown, request.may_create) else {
                return Err(match unknown {
                    Error::Refused(why) => {
                        Error::refused(format!("{}\n--create-stack creates it", why.join("\n")))
                    }
                    other => other,
                });
            };
            check_name(destination).map_err(Error::refused)?;
            let beside = self.state_at(source, None).await?.head.site;
            unborn = Some(State::unborn(Site {
                stack_id: self.ambient.uuid(),
                stack: destination.clone(),
                ..beside
            }));
        }
        let lease = async |stack: &String| {
            let start = |found: Option<State>| async {
                found
                    .or_else(|| unborn.clone())
                    .ok_or_else(|| Error::refused(format!("there is no stack {stack}")))
            };
            self.lease(ledger, stack, conduct.wait, start).await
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
        let outcome = from.relocate(Some(to), request, conduct, reviewer).await;
        first.close(second.close(outcome).await).await
    }
}

impl Session<'_> {
    async fn relocate(
        &self,
        mut other: Option<&mut Session<'_>>,
        request: &MoveRequest,
        conduct: &Conduct,
        reviewer: &dyn Reviewer,
    ) -> Result<Vec<Conclusion>> {
        let destination = other.as_deref().unwrap_or(self);
        self.refuse_if_frozen().and(destination.refuse_if_frozen())?;
        self.recover(conduct, reviewer).await?;
        if let Some(other) = &other {
            other.recover(conduct, reviewer).await?;
        }
        let (source, destination) = (self.state(), destination.state());
        let reliance = Reliance {
            source_uses_destination: uses(&source.head, &destination.head),
            destination_uses_source: uses(&destination.head, &source.head),
        };
        let plan = relocate(&request.addresses, &source, &destination, reliance).map_err(Error::Refused)?;
        if other.is_some() && !reliance.source_uses_destination {
            self.refuse_if_imported(&plan, &source).await?;
        }
        let mut imports = destination.head.ties.imports.clone();
        if other.is_some() {
            let own = exports(&destination.head.outputs);
            let mut read = self.imports_of_moved(&plan, &source).await?;
            read.retain(|import| {
                matches!(import, Import::Export(name) if !own.contains_key(name)) && !imports.holds(import)
            });
            imports.leaving.append(&mut read);
        }
        reviewer.review(Approval::Move(&plan)).await?;

        let (old, new) = plan.moves.iter().map(|(record, to)| (record.address.clone(), to.clone())).unzip();
        let Some(other) = &mut other else {
            self.record_move(new, plan.source_events, conduct)?;
            return Ok(vec![self.conclusion(true)]);
        };
        other.site.account = plan.destination.account;
        self.record_move(old, plan.source_events, conduct)?;
        let held = (imports != destination.head.ties.imports).then_some(Event::ImportsSet(imports));
        other.record_move(new, plan.destination_events.into_iter().chain(held).collect(), conduct)?;
        self.journal.commit_with(&other.journal).await?;
        Ok(vec![self.conclusion(true), other.conclusion(true)])
    }

    /// Nothing is awaited, so the whole deployment shares one commit.
    fn record_move(&self, addresses: Vec<String>, events: Vec<Event>, conduct: &Conduct) -> Result<()> {
        let number = self.begin(Started {
            operation: Operation::Move,
            provenance: conduct.provenance.clone(),
            restores: None,
            inputs: None,
            options: PlanOptions::default(),
            on_failure: conduct.on_failure,
            steps: [("move".to_owned(), addresses)].into(),
        })?;
        let end = Event::DeploymentFinished(Finished { status: Status::Succeeded, error: None });
        Ok(events.into_iter().chain([end]).try_for_each(|event| self.journal.record(Some(number), event))?)
    }

    /// The addresses of what moves, as the stored template has them: it may be older than other moves.
    async fn as_written(&self, plan: &Relocation, state: &State) -> Result<BTreeSet<String>> {
        let since = state.head.inputs_seq.unwrap_or_default();
        let earlier = self.ledger.moves_after(&self.site.stack_id.to_string(), since).await?;
        let addresses = plan.moves.iter().map(|(record, _)| {
            let first = earlier.iter().find(|moved| moved.lineage == record.lineage);
            first.map_or(&record.address, |moved| &moved.from).clone()
        });
        Ok(addresses.collect())
    }

    async fn stored_brief(&self, state: &State) -> Result<Brief> {
        let options =
            PlanOptions { allow_unknown_properties: true, going_back: true, ..PlanOptions::default() };
        let inputs = state.head.inputs.as_deref();
        Brief::from_inputs(Operation::Move, inputs, options, self.ledger, &self.context).await
    }

    /// The imports that the moving objects may use: all, but for those that the stored template shows
    /// only others to read. Their new stack holds them until it is deployed.
    async fn imports_of_moved(&self, plan: &Relocation, state: &State) -> Result<BTreeSet<Import>> {
        let held: BTreeSet<Import> = state.head.ties.imports.all().cloned().collect();
        if held.is_empty() {
            return Ok(held);
        }
        let (site, moving) = (&self.site, self.as_written(plan, state).await?);
        let left_behind = |brief: Brief| {
            let stored = plan_as_briefed(&brief, state, &self.context).ok()?;
            let (blueprint, world) = (stored.blueprint()?, World::new(Some(site), &stored.answers));
            let scope = Settled { world: &world, objects: &state.objects };
            let mut others: BTreeSet<Import> =
                stored.imported.iter().filter_map(|(lookup, _)| Import::of(lookup, site)).collect();
            for address in &moving {
                let resolved = blueprint.resolve((address, blueprint.resource(address)?), None, None, &scope);
                for read in resolved.reads.values().flatten() {
                    if let Source::Lookup(lookup) = &read.source
                        && let Some(import) = Import::of(lookup, site)
                    {
                        others.remove(&import);
                    }
                }
            }
            Some(others)
        };
        Ok(&held - &self.stored_brief(state).await.ok().and_then(left_behind).unwrap_or_default())
    }

    /// A third stack that imports an export depends on the objects that the export is made of.
    async fn refuse_if_imported(&self, plan: &Relocation, state: &State) -> Result<()> {
        let (site, there) = (&self.site, &plan.destination.stack);
        let unused = exports(&state.head.outputs).into_keys().cloned().collect();
        let conflicts =
            self.ledger.conflicts(&Terms { site: site.clone(), unused, ..Terms::default() }).await?;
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
        let stored = self.engine.plan_brief(self.stored_brief(state).await?, state, &self.context).await?;
        let world = World::new(Some(site), &stored.answers);
        let unaffected = stored
            .blueprint()
            .map(|it| it.outputs(&world, &|address| moving.contains(address), &Outputs::new()).0);
        let unaffected = unaffected.unwrap_or_default();
        let parted = imported.into_iter().filter(|(export, _)| !exports(&unaffected).contains_key(export));
        let refusals: Vec<String> = parted
            .map(|(export, importers)| {
                format!(
                    "the export {export}, which {importers} imports, reads what would move: remove that import, \
                     or first deploy {} with an import from {there}",
                    site.stack
                )
            })
            .collect();
        if refusals.is_empty() { Ok(()) } else { Err(Error::Refused(refusals)) }
    }
}
