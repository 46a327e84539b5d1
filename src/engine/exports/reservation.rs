//! Holds a deployment's imports and claims its exports, from its first commit to its end.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::apply::run::Run;
use crate::engine::session::Session;
use crate::engine::{Engine, Result};
use crate::ledger;
use crate::ledger::{Conflict, ExportPreconditions};
use crate::model::desired::{Answers, ExternalValues, Question};
use crate::model::diff::{ResourceChange, Section, SectionChange};
use crate::model::lookup::Lookup;
use crate::model::plan::ActionPlan;
use crate::model::state::{
    Claims, Head, Import, Imports, Output, Outputs, StackEvent, StackLinks, StackRef, exports,
};
use crate::model::value::Value;

/// What a plan does to a stack's ties, and what must be true of other stacks for that.
#[derive(Clone, Default)]
pub struct ExportReservation {
    /// While the deployment runs.
    pub links: StackLinks,
    pub preconditions: ExportPreconditions,
    /// What stood in the way at plan time. Only a plan for several stacks is kept with any.
    pub conflicts: Vec<Conflict>,
}

/// The terms for going from some outputs to others. `is_lost` says of an export whose new value is
/// unknown whether it is sure to differ.
fn export_preconditions(
    stack_ref: &StackRef,
    before: &Outputs,
    after: &Outputs,
    is_lost: impl Fn(&String) -> bool,
) -> ExportPreconditions {
    let (before, after) = (exports(before), exports(after));
    let mut preconditions =
        ExportPreconditions { stack_ref: stack_ref.clone(), ..ExportPreconditions::default() };
    for name in before.keys().chain(after.keys()).copied() {
        match (before.get(name), after.get(name)) {
            (old, new) if old == new => continue,
            (None, _) => _ = preconditions.free.insert(name.clone()),
            (_, Some(new)) if new.has_unknown() && !is_lost(name) => {}
            _ => _ = preconditions.unused.insert(name.clone()),
        }
        preconditions.claimed.insert(name.clone());
    }
    preconditions
}

/// The outputs that read no object which is replaced, or which may be and would then be past restoring.
fn lasting_outputs(plan: &ActionPlan) -> Outputs {
    let is_lost = |change: &&ResourceChange| {
        change.subject.is_none()
            || change.displaced().is_some()
            || (change.may_replace && change.deletes_first)
    };
    let lost: BTreeSet<&str> =
        plan.changes.resources.iter().filter(is_lost).map(|it| it.address.as_str()).collect();
    let external = ExternalValues::new(Some(&plan.stack_ref), &plan.answers);
    let lasting = plan
        .desired_stack()
        .map(|it| it.outputs(&external, &|address| lost.contains(address), &Outputs::new()));
    lasting.unwrap_or_default().0
}

/// The imports that a plan reads, with those held before. Also lists the difference in the plan.
fn imports_of(plan: &mut ActionPlan, head: &Head) -> Imports {
    let (held, stack_ref) = (&head.links.imports, &plan.stack_ref);
    let by_import = |lookups: &[(Lookup, Value)]| -> BTreeMap<Import, Value> {
        lookups
            .iter()
            .filter_map(|(lookup, value)| Some((Import::of(lookup, stack_ref)?, value.clone())))
            .collect()
    };
    let (now, earlier) =
        (by_import(&plan.imported), by_import(head.inputs.as_ref().map_or(&[], |it| &it.lookups)));
    let mut imports = Imports {
        used: now.keys().cloned().collect(),
        leaving: held.all().filter(|import| !now.contains_key(import)).cloned().collect(),
    };
    // What is left as it is may still use what it imported.
    let options = &plan.options;
    if !plan.held_back.is_empty()
        || options.additive
        || !options.imports.is_empty()
        || plan.changes.resources.iter().any(|change| change.hold.is_some())
    {
        imports.used.append(&mut imports.leaving);
    }
    let change = |import: &Import, before, after| SectionChange {
        section: Section::Import,
        name: import.to_string(),
        before,
        after,
    };
    let added = now.iter().filter(|(import, _)| !held.holds(import));
    let added = added.map(|(import, value)| change(import, None, Some(value.clone())));
    let dropped =
        imports.leaving.iter().map(|it| change(it, Some(earlier.get(it).cloned().unwrap_or_default()), None));
    plan.changes.sections.extend(added.chain(dropped));
    imports
}

impl Engine {
    pub async fn reservation(&self, plan: &mut ActionPlan, head: &Head) -> Result<ExportReservation> {
        let (imports, ledger) = (imports_of(plan, head), self.ledger().await?);
        let may_differ =
            plan.changes.outputs.values().any(|it| it.export_name.is_some() && it.value.has_unknown());
        let lasting = if may_differ { lasting_outputs(plan) } else { Outputs::new() };
        let lasting = exports(&lasting);
        let mut preconditions =
            export_preconditions(&plan.stack_ref, &head.outputs, &plan.changes.outputs, |name| {
                !lasting.contains_key(name)
            });
        let kept = exports(&plan.changes.outputs);
        preconditions
            .unused
            .retain(|name| kept.contains_key(name) || !plan.options.exports_last.contains(name));

        let mut conflicts = Vec::new();
        if let Some(ledger) = ledger {
            // A stack's first AWS call binds it to an account, and its exports go there with it.
            if !exports(&head.outputs).is_empty()
                && let Some(stored) = ledger.head(&plan.stack_ref.stack, plan.stack_ref.target).await?
                && stored.stack_ref.place() != plan.stack_ref.place()
            {
                let left = export_preconditions(&stored.stack_ref, &head.outputs, &Outputs::new(), |_| true);
                conflicts = ledger.conflicts(&left).await?;
                preconditions =
                    export_preconditions(&plan.stack_ref, &Outputs::new(), &plan.changes.outputs, |_| true);
            }
            for (lookup, value) in &plan.imported {
                if let Lookup::Export { name } = lookup
                    && !head.links.imports.holds(&Import::Export(name.clone()))
                {
                    preconditions
                        .unchanged
                        .insert(name.clone(), self.in_ledger(name, value, &plan.stack_ref));
                }
            }
            conflicts.extend(ledger.conflicts(&preconditions).await?);
        }
        let claims = head.links.claims.union(&preconditions.claimed).cloned().collect();
        Ok(ExportReservation { links: StackLinks { imports, claims }, preconditions, conflicts })
    }

    /// The value that the ledger must still have for an export, unless CloudFormation gave it.
    fn in_ledger(&self, name: &str, value: &Value, stack_ref: &StackRef) -> Option<Value> {
        let foreign = self.foreign_exports.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        (!foreign.contains(&(stack_ref.place(), name.to_owned()))).then(|| value.clone())
    }
}

impl Session<'_> {
    fn links(&self) -> StackLinks {
        self.journal.with_state(|state| state.head.links.clone())
    }

    /// Records whichever part differs from the stack's.
    pub fn set_links(&self, number: i64, StackLinks { imports, claims }: StackLinks) -> ledger::Result<()> {
        let held = self.links();
        if imports != held.imports {
            self.journal.record(Some(number), StackEvent::ImportsSet(imports))?;
        }
        if claims != held.claims {
            self.journal.record(Some(number), StackEvent::ExportsClaimed(claims))?;
        }
        Ok(())
    }
}

fn in_words(conflicts: &[Conflict]) -> Option<String> {
    (!conflicts.is_empty()).then(|| conflicts.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
}

impl Run<'_> {
    /// Adds the ties to a deployment's first commit, which is refused if another stack got there first.
    /// Every call waits for a later event's commit, so none is made before that is settled.
    pub fn reserve_exports(
        &self,
        ExportReservation { links, preconditions, .. }: ExportReservation,
    ) -> ledger::Result<()> {
        self.session.set_links(self.number, links)?;
        if !preconditions.is_empty() {
            self.run_state().secured = preconditions.free.union(&preconditions.unused).cloned().collect();
            self.session.journal.require(preconditions);
        }
        Ok(())
    }

    /// For what only a running deployment learns: it commits its own ties, and then looks for rivals.
    async fn confirm(
        &self,
        links: StackLinks,
        preconditions: &ExportPreconditions,
    ) -> ledger::Result<Option<String>> {
        self.session.set_links(self.number, links)?;
        if preconditions.is_empty() {
            return Ok(None);
        }
        self.session.journal.flush().await?;
        Ok(in_words(&self.session.ledger.final_conflicts(preconditions).await?))
    }

    /// Holds the imports whose names the plan could not know. One that cannot be held is not answered.
    pub async fn hold_late_imports(&self, answers: &mut Answers) {
        let Session { engine, stack_ref, .. } = self.session;
        for (question, answer) in answers {
            let (Question::Lookup(lookup), Ok(value)) = (question, &answer) else { continue };
            let Some(import) = Import::of(lookup, stack_ref) else { continue };
            let (mut links, mut preconditions) = (
                self.session.links(),
                ExportPreconditions { stack_ref: stack_ref.clone(), ..ExportPreconditions::default() },
            );
            let was_held = self.session.journal.with_state(|state| {
                state.head.deployment.as_ref().is_some_and(|open| open.links_at_start.imports.holds(&import))
            });
            if let (Import::Export(name), false) = (&import, was_held) {
                preconditions.unchanged.insert(name.clone(), engine.in_ledger(name, value, stack_ref));
            }
            links.imports.leaving.remove(&import);
            links.imports.used.insert(import);
            if let Some(why) =
                self.confirm(links, &preconditions).await.unwrap_or_else(|error| Some(error.to_string()))
            {
                *answer = Err(why);
            }
        }
    }

    /// The plan for the rest of a deployment may know names that its first plan did not.
    pub async fn hold_new_imports(&self, plan: &mut ActionPlan) {
        let used = self.session.links().imports.used;
        let is_new = |lookup| {
            Import::of(lookup, &self.session.stack_ref).is_some_and(|import| !used.contains(&import))
        };
        let new = plan.imported.iter().filter(|(lookup, _)| is_new(lookup)).cloned();
        let mut answers = new.map(|(lookup, value)| (Question::Lookup(lookup), Ok(value))).collect();
        self.hold_late_imports(&mut answers).await;
        plan.answers.extend(answers);
    }

    /// The outputs to record, or why these cannot be. An export that is to go last is kept among them.
    pub async fn vet_outputs(
        &self,
        plan: &ActionPlan,
        mut outputs: Outputs,
    ) -> Result<Result<Outputs, String>> {
        let earlier = self.session.journal.with_state(|state| state.head.outputs.clone());
        let mut last = plan.options.exports_last.clone();
        exports(&outputs).into_keys().for_each(|name| _ = last.remove(name));
        for (name, output) in &earlier {
            if let Some(export) = output.export_name.as_ref().filter(|export| last.contains(*export)) {
                let name =
                    if outputs.contains_key(name) { format!("{name} ({export})") } else { name.clone() };
                outputs.insert(name, Output { leaving: true, ..output.clone() });
            }
        }
        if exports(&outputs).len() < outputs.values().filter(|output| output.export_name.is_some()).count() {
            return Ok(Err("two outputs turn out to export the same name".into()));
        }
        let mut preconditions = export_preconditions(&self.session.stack_ref, &earlier, &outputs, |_| true);
        for names in [&mut preconditions.free, &mut preconditions.unused, &mut preconditions.claimed] {
            names.retain(|name| !self.run_state().secured.contains(name));
        }
        let mut links = self.session.links();
        links.claims.extend(preconditions.claimed.iter().cloned());
        Ok(self.confirm(links, &preconditions).await?.map_or(Ok(outputs), Err))
    }

    /// Records the outputs, and ends the claims on all but the exports that are still to go.
    pub fn publish(&self, outputs: Outputs) -> ledger::Result<()> {
        let claims = leaving_exports(&outputs);
        if self.session.journal.with_state(|state| state.head.outputs != outputs) {
            self.record(StackEvent::OutputsSet(outputs))?;
        }
        self.session.set_links(self.number, StackLinks { claims, ..self.session.links() })
    }

    /// Drops the exports that were kept for their last importers. Returns why it cannot, if it cannot.
    pub async fn drop_last_exports(&self) -> Result<Option<String>> {
        let mut outputs = self.session.journal.with_state(|state| state.head.outputs.clone());
        let unused = leaving_exports(&outputs);
        if unused.is_empty() {
            return Ok(None);
        }
        self.session.journal.flush().await?;
        if let Some(member) = &self.session.engine.member {
            member.let_importers_go_first().await;
        }
        let preconditions = ExportPreconditions {
            stack_ref: self.session.stack_ref.clone(),
            unused,
            ..ExportPreconditions::default()
        };
        let obstacle = self.confirm(self.session.links(), &preconditions).await?;
        if obstacle.is_none() {
            outputs.retain(|_, output| !output.leaving);
            self.publish(outputs)?;
        }
        Ok(obstacle)
    }

    /// After clean-up, no object uses what the template stopped importing.
    pub fn release_imports(&self) -> ledger::Result<()> {
        let mut links = self.session.links();
        links.imports.leaving.clear();
        self.session.set_links(self.number, links)
    }

    /// After a complete undo.
    pub fn restore_links(&self) -> ledger::Result<()> {
        let start =
            self.session.journal.with_state(|state| Some(state.open_deployment()?.links_at_start.clone()));
        start.map_or(Ok(()), |links| self.session.set_links(self.number, links))
    }

    /// Once a destroy has left nothing.
    pub fn clear_links(&self) -> ledger::Result<()> {
        if self.session.journal.with_state(|state| state.head.membership.is_some()) {
            self.record(StackEvent::ProjectSet(None))?;
        }
        self.session.set_links(self.number, StackLinks::default())
    }
}

fn leaving_exports(outputs: &Outputs) -> Claims {
    outputs.values().filter(|output| output.leaving).filter_map(|output| output.export_name.clone()).collect()
}
