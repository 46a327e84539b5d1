//! Finds where the state that a rollback returns to is not what its template gives.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::input::PlanInput;
use super::lookups::LOOKUP_ROUNDS;
use super::rounds::bind_template;
use crate::engine::context::Context;
use crate::engine::core::Engine;
use crate::engine::error::{EngineError, Result};
use crate::ledger::{DeploymentRow, Ledger, LedgerError};
use crate::model::desired::{Answers, Question, Resolved};
use crate::model::diff::{PastTemplate, RecordedGoal, carry_over, gives_record, lookups_of};
use crate::model::lookup::Lookup;
use crate::model::plan::{Goal, TemplateGoal};
use crate::model::state::{Inputs, ObjectStatus, Operation, PlanOptions, Record, StackEvent, State};

/// A stack just after the deployment that a rollback returns to.
struct RollbackPoint<'a> {
    engine: &'a Engine,
    ledger: &'a Ledger,
    context: &'a Context,
    stack_id: &'a str,
    number: i64,
    finished_seq: i64,
    then: State,
    /// The templates that records came from, by the start of their deployments.
    sources: HashMap<i64, Arc<PastTemplate>>,
    /// Secure references and other stacks' values, as they are now.
    fresh: Answers,
}

impl Engine {
    /// Makes a rollback aim at the state that its deployment left. That depends only on the log and on the
    /// rollback's own inputs, so `resume` finds the same goal.
    pub async fn aim_at_recorded_state(
        &self,
        input: &mut PlanInput,
        state: &State,
        context: &Context,
    ) -> Result<()> {
        let (Some(number), Goal::Template(goal)) = (input.restores, &mut input.goal) else { return Ok(()) };
        let (ledger, stack_id) = self.find_stack(&state.head.stack_ref.stack).await?;
        let damaged = || LedgerError::Damaged(format!("deployment {number} has no end or no inputs"));
        let target = ledger.deployment(&stack_id, number).await?.ok_or_else(damaged)?;
        let (finished_seq, inputs_seq) = target.finished_seq.zip(target.inputs_seq).ok_or_else(damaged)?;
        let objects = ledger.objects_at(&stack_id, finished_seq).await?;
        if applied_whole_template(ledger, &stack_id, target).await? {
            goal.recorded = Arc::new(RecordedGoal { objects, ..RecordedGoal::default() });
            return Ok(());
        }
        objects.all().flat_map(|it| it.record.values()).for_each(|value| context.keys.open(value));
        let StackEvent::InputsSet(Some(inputs)) = ledger.event_at(&stack_id, inputs_seq).await? else {
            return Err(damaged().into());
        };
        let mut point = RollbackPoint {
            engine: self,
            ledger,
            context,
            stack_id: &stack_id,
            number,
            finished_seq,
            then: State { head: state.head.clone(), objects, ..State::default() },
            sources: HashMap::new(),
            fresh: Answers::new(),
        };
        let mut recorded = point.differences(&inputs, goal, &input.options).await?;
        recorded.moved = point.moved_since(inputs_seq).await?;
        if !recorded.absent.is_empty() {
            let outputs = ledger.outputs_at(&stack_id, finished_seq).await?;
            outputs.values().for_each(|output| context.keys.open(&output.value));
            recorded.outputs = Some(outputs);
        }
        let is_deposed = |state: &State, object| {
            state.objects.get(object).is_some_and(|it| matches!(it.object_status, ObjectStatus::Deposed(_)))
        };
        let used = recorded.records.values().flat_map(|record| record.dependencies.iter().copied());
        recorded.still_used =
            used.filter(|it| is_deposed(&point.then, *it) && is_deposed(state, *it)).collect();
        goal.recorded = Arc::new(RecordedGoal { objects: point.then.objects, ..recorded });
        Ok(())
    }
}

/// Whether a deployment left every resource as its template says, and no other.
async fn applied_whole_template(
    ledger: &Ledger,
    stack_id: &str,
    mut deployment: DeploymentRow,
) -> Result<bool> {
    loop {
        let applies =
            [Operation::Deploy, Operation::Rollback].iter().any(|it| it.name() == deployment.operation);
        let seq = deployment.inputs_seq.filter(|_| applies && deployment.status != "interrupted");
        let Some(seq) = seq else { return Ok(false) };
        let start = ledger.start_around(stack_id, seq).await?;
        if start.is_none_or(|start| start.options.additive || !start.options.exclude.is_empty()) {
            return Ok(false);
        }
        let Some(earlier) = deployment.restores.filter(|it| *it < deployment.number) else { return Ok(true) };
        let Some(earlier) = ledger.deployment(stack_id, earlier).await? else { return Ok(false) };
        deployment = earlier;
    }
}

fn secure_lookups(resolved: &Resolved) -> BTreeSet<&Lookup> {
    lookups_of(resolved).filter(|lookup| lookup.is_secure()).collect()
}

impl RollbackPoint<'_> {
    fn refusal(&self, why: &str) -> EngineError {
        let stack = &self.then.head.stack_ref.stack;
        EngineError::refused(format!("cannot roll {stack} back to deployment {}: {why}", self.number))
    }

    fn bind(&self, goal: &Goal, answers: Answers) -> Result<PastTemplate> {
        let desired_stack = bind_template(goal, &answers, &self.then, self.context);
        let desired_stack =
            desired_stack.ok_or_else(|| self.refusal("a stored template cannot be evaluated"))?;
        Ok(PastTemplate { desired_stack, answers })
    }

    async fn load(&self, inputs: &Inputs) -> Result<PastTemplate> {
        let (options, inputs) = (PlanOptions::default(), Some(inputs));
        let input =
            PlanInput::from_inputs(Operation::Rollback, inputs, options, self.ledger, self.context).await?;
        self.bind(&input.goal, input.answers)
    }

    fn evaluate(&self, template: &PastTemplate, address: &str, record: &Record) -> Option<Resolved> {
        let (resource, catalog) = ((address, record.resource_type.as_str()), &self.context.registry.catalog);
        Some(template.evaluate(resource, &template.answers, &self.then, catalog)?.0)
    }

    /// `goal` is the template of `inputs`, with any parameters that the rollback changes.
    async fn differences(
        &mut self,
        inputs: &Inputs,
        goal: &TemplateGoal,
        options: &PlanOptions,
    ) -> Result<RecordedGoal> {
        let template = self.load(inputs).await?;
        let asked = self.bind(&Goal::Template(goal.clone()), template.answers.clone())?;
        let listed = template.desired_stack.resources().map(|(address, _)| address);
        let mut recorded = RecordedGoal {
            absent: listed
                .filter(|address| self.then.objects.at(address).is_none())
                .map(str::to_owned)
                .collect(),
            lookups: inputs.lookups.iter().filter(|(lookup, _)| !lookup.reads_a_stack()).cloned().collect(),
            ..RecordedGoal::default()
        };
        let live: Vec<_> = self.then.objects.live().cloned().collect();
        for record in live {
            let address = &record.address;
            let listed = self.evaluate(&template, address, &record);
            let matching = listed.as_ref().filter(|it| gives_record(it, &record, &self.then.objects));
            if matching.is_some_and(|it| secure_lookups(it).is_empty()) {
                continue;
            }
            // A record does not say which secure reference its secret came from. The template that wrote it does.
            let source = self.source_of(&record).await?;
            let written =
                source.as_ref().and_then(|(source, address)| self.evaluate(source, address, &record));
            if matching.is_some_and(|it| {
                written.as_ref().is_none_or(|own| secure_lookups(own) == secure_lookups(it))
            }) {
                continue;
            }
            let mut wanted = Record::clone(&record);
            if let Some((then, now)) = listed.zip(self.evaluate(&asked, address, &record)) {
                carry_over(&mut wanted, &then.record, &now.record);
            }
            if let Some(((source, written_as), then)) = source.zip(written)
                && !options.exclude.contains(address)
                && let Some(now) = self.evaluate_afresh(&source, &written_as, &record).await?
            {
                carry_over(&mut wanted, &then.record, &now.record);
                let imported =
                    lookups_of(&now).filter(|lookup| lookup.reads_a_stack()).filter_map(|lookup| {
                        Some((
                            lookup.clone(),
                            self.fresh.get(&Question::Lookup(lookup.clone()))?.clone().ok()?,
                        ))
                    });
                recorded.imported.extend(imported);
            }
            recorded.records.insert(address.clone(), wanted);
        }
        Ok(recorded)
    }

    /// The last template that was applied to a resource, with the address that it has there.
    async fn source_of(&mut self, record: &Record) -> Result<Option<(Arc<PastTemplate>, String)>> {
        let found = self.ledger.last_applied(self.stack_id, &record.address, self.finished_seq).await?;
        let Some((started_seq, address)) = found else { return Ok(None) };
        if let Some(template) = self.sources.get(&started_seq) {
            return Ok(Some((template.clone(), address)));
        }
        let Some(inputs) = self.ledger.start_at(self.stack_id, started_seq).await?.inputs else {
            return Ok(None);
        };
        let template = Arc::new(self.load(&inputs).await?);
        self.sources.insert(started_seq, template.clone());
        Ok(Some((template, address)))
    }

    /// With today's secrets, and today's values of other stacks.
    async fn evaluate_afresh(
        &mut self,
        template: &PastTemplate,
        address: &str,
        record: &Record,
    ) -> Result<Option<Resolved>> {
        let changes = |question: &Question| matches!(question, Question::Lookup(lookup) if lookup.is_secure() || lookup.reads_a_stack());
        let (resource, catalog) = ((address, record.resource_type.as_str()), &self.context.registry.catalog);
        let mut answers = template.answers.clone();
        answers.retain(|question, _| !changes(question));
        for _ in 0..LOOKUP_ROUNDS {
            let Some((resolved, mut open)) = template.evaluate(resource, &answers, &self.then, catalog)
            else {
                return Ok(None);
            };
            open.retain(changes);
            if open.is_empty() {
                return Ok(Some(resolved));
            }
            let new = open.iter().filter(|question| !self.fresh.contains_key(*question)).cloned().collect();
            let found = self.engine.answer_all(new, &self.then.head.stack_ref, &|_| None, self.context).await;
            self.fresh.extend(found);
            for (question, answer) in open.iter().filter_map(|question| self.fresh.get_key_value(question)) {
                answer.as_ref().map_err(|why| self.refusal(&format!("{}: {why}", record.address)))?;
                answers.insert(question.clone(), answer.clone());
            }
        }
        Err(self.refusal(&format!("lookups that depend on lookups pass the limit of {LOOKUP_ROUNDS} levels")))
    }

    /// The renames made after the template was deployed: its address to the one that the resource had then.
    async fn moved_since(&self, inputs_seq: i64) -> Result<BTreeMap<String, String>> {
        let since = self.ledger.first_set_at(self.stack_id, inputs_seq).await?;
        let moves = self.ledger.moves_after(self.stack_id, since).await?;
        let moves = moves.iter().rev().filter(|moved| moved.seq <= self.finished_seq);
        let first: HashMap<_, _> = moves.map(|moved| (moved.lineage, &moved.from)).collect();
        let live = self.then.objects.live();
        Ok(live.filter_map(|it| Some((first.get(&it.lineage)?.to_string(), it.address.clone()))).collect())
    }
}
