//! Turns a goal and a state into an action DAG, in small named passes. Pure: what it cannot know, it asks.

mod digest;
mod moves;
mod passes;
mod review;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use petgraph::graph::{DiGraph, NodeIndex};

pub use moves::{MovePlan, StackDependency, relocate};
pub use passes::cleanup::cleanup;
pub use passes::data::rewritten_content;

use super::desired::{
    Answers, Children, DesiredOptions, DesiredStack, ExpandContext, ExternalValues, Question, TemplateRequest,
};
use super::diff::{Action, Changes, Comparison, Hold, Providers, RecordSet, apply_moves, sections};
use super::eval::Arguments;
use super::review::{Schemas, schemas_of};
use super::schema::Catalog;
use super::state::{
    Inputs, ObjectId, ObjectStatus, Objects, Outputs, PlanOptions, Policy, StackRef, State, Target,
};
use super::template::{Document, Report};
use super::value::{Map, Scrubber};

/// What a stack should become. Every operation is one of these two.
#[derive(Clone)]
pub enum Goal {
    Template(TemplateGoal),
    Records(Arc<RecordSet>),
}

#[derive(Clone)]
pub struct TemplateGoal {
    pub document: Arc<Document>,
    /// The parameters given now.
    pub given: Map,
    /// Those given earlier, which hold for as long as the template declares them.
    pub remembered: Map,
    pub tags: BTreeMap<String, String>,
    pub children: Children,
}

impl TemplateGoal {
    pub fn new(document: Arc<Document>, remembered: Map, tags: BTreeMap<String, String>) -> Self {
        Self { document, given: Map::new(), remembered, tags, children: Children::new() }
    }
}

/// A goal with its template bound, as the executor needs it.
#[derive(Clone)]
pub enum BoundGoal {
    Template(Arc<DesiredStack>),
    Records(Arc<RecordSet>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Brings the resource at this position of `Changes::resources` into being or up to date.
    Converge(usize),
    /// Deletes an object, or under a retaining policy lets go of it.
    Release(ObjectId, Policy),
}

/// An edge runs from a step to one that waits for it.
pub type Dag = DiGraph<Step, ()>;

fn link<N>(graph: &mut DiGraph<N, ()>, edges: impl Iterator<Item = (NodeIndex, NodeIndex)>) {
    for (first, then) in edges {
        graph.add_edge(first, then, ());
    }
}

/// Immutable, and valid only for the state that it was made from.
pub struct ActionPlan {
    pub stack_ref: StackRef,
    /// The state's last event; 0 for a new stack.
    pub base_seq: i64,
    pub aim: BoundGoal,
    pub options: PlanOptions,
    pub changes: Changes,
    pub schemas: Schemas,
    pub forward: Dag,
    /// None where the goal has no template.
    pub inputs: Option<Inputs>,
    pub answers: Answers,
    /// What it reads from other stacks.
    pub imported: Vec<(crate::model::lookup::Lookup, crate::model::value::Value)>,
    pub warnings: Option<Report>,
    /// Unwanted objects that stay, because something excluded or in doubt depends on them.
    pub held_back: Vec<(String, Hold)>,
}

pub enum Unplanned {
    /// Answer these and plan again.
    Questions(BTreeSet<Question>),
    /// Supply these and plan again.
    Templates(Vec<TemplateRequest>),
    Faults(Report),
    Refused(Vec<String>),
}

pub struct Planner<'a> {
    pub state: &'a State,
    pub catalog: &'a Catalog,
    pub providers: Providers<'a>,
    pub options: &'a PlanOptions,
    pub answers: &'a Answers,
    /// The account, region, lookups and parameters with no value are unknown rather than needed.
    pub offline: bool,
}

impl Planner<'_> {
    pub fn plan(&self, goal: &Goal) -> Result<ActionPlan, Unplanned> {
        let mut objects = Cow::Borrowed(&self.state.objects);
        let mut plan = match goal {
            Goal::Template(goal) => self.compare_template(goal, &mut objects)?,
            Goal::Records(snapshot) => self.compare_records(snapshot),
        };
        if self.options.accept_moves {
            return self.accepting_renames(&plan, goal);
        }
        let undoing = matches!(goal, Goal::Records(snapshot) if snapshot.is_undo());
        passes::data::mark(&mut plan, &self.state.head);
        let mut refusals = passes::guards::unknown_addresses(self.options, &plan.changes);
        if !self.options.imports.is_empty() {
            passes::restrictions::only_imports(&mut plan.changes);
        }
        plan.held_back = passes::cleanup::hold_back(&mut plan.changes, &objects, self.state, self.options);
        if self.options.additive {
            plan.held_back.extend(passes::restrictions::remove_nothing(&mut plan.changes, &mut refusals));
        }
        let early = passes::names::free_fixed_names(
            &mut plan.changes,
            self.catalog,
            self.options,
            undoing,
            &mut refusals,
        );
        let early = passes::delete_first::with_dependents(&mut plan.changes, early, self.options);
        refusals.extend(passes::guards::unserved_removals(&plan.changes, self.catalog, self.providers));
        if !refusals.is_empty() && !self.offline {
            return Err(Unplanned::Refused(refusals));
        }
        plan.forward = passes::forward::order(&plan.changes, &early);
        Ok(plan)
    }

    fn draft(&self, aim: BoundGoal, changes: Changes) -> ActionPlan {
        ActionPlan {
            stack_ref: self.state.head.stack_ref.clone(),
            base_seq: self.state.seq,
            aim,
            options: self.options.clone(),
            schemas: schemas_of(&changes, self.catalog),
            changes,
            forward: Dag::new(),
            inputs: None,
            answers: self.answers.clone(),
            imported: Vec::new(),
            warnings: None,
            held_back: Vec::new(),
        }
    }

    fn compare_records(&self, snapshot: &Arc<RecordSet>) -> ActionPlan {
        let mut changes = snapshot.compare(self.state, self.catalog, self.options.going_back);
        if !snapshot.is_undo() {
            changes.sections = sections(&self.state.head, None, &Outputs::new());
        }
        self.draft(BoundGoal::Records(snapshot.clone()), changes)
    }

    fn compare_template(
        &self,
        goal: &TemplateGoal,
        objects: &mut Cow<'_, Objects>,
    ) -> Result<ActionPlan, Unplanned> {
        let head = &self.state.head;
        let external = ExternalValues::new((!self.offline).then_some(&head.stack_ref), self.answers);
        let settings = DesiredOptions {
            tags: goal.tags.clone(),
            allow_unknown_properties: self.options.allow_unknown_properties,
            safer_policies: self.options.going_back,
            skip_signals: self.options.skip_signals || self.options.going_back,
            rehearsal: head.stack_ref.target == Target::Sandbox,
        };
        let mut given = goal.remembered.clone();
        given.retain(|name, _| {
            goal.document.root.get("Parameters").is_some_and(|declared| declared.get(name).is_some())
        });
        given.extend(goal.given.clone());
        // A secret stays one when the resource that made it so is dropped.
        let earlier = head.inputs.iter().flat_map(|inputs| &inputs.parameters);
        let sensitive = earlier
            .filter(|(_, argument)| argument.value.has_secret())
            .map(|(name, _)| name.clone())
            .collect();
        let document = goal.document.clone();
        if document.has_transforms() {
            return Err(Unplanned::Templates(vec![TemplateRequest::Expansion {
                address: String::new(),
                document,
                parameters: given,
            }]));
        }
        let arguments = Arguments { given, sensitive, lenient: self.offline, late: BTreeSet::new() };
        let moves = passes::guards::with_what_is_inside(&self.options.moves, &self.state.objects);
        let ground = ExpandContext {
            external: &external,
            children: &goal.children,
            objects: &self.state.objects,
            moves: &moves,
        };
        let (desired_stack, mut faults, wanted) =
            DesiredStack::new(document, arguments, settings, self.catalog, ground);
        if !wanted.is_empty() {
            // An open question may decide which children there are.
            let questions = external.take_open_questions();
            return Err(if questions.is_empty() {
                Unplanned::Templates(wanted)
            } else {
                Unplanned::Questions(questions)
            });
        }

        let (moves, refusals) = passes::guards::vet_moves(&moves, self.options, self.state, &desired_stack);
        let moves = if moves.is_empty() { Vec::new() } else { apply_moves(objects.to_mut(), &moves) };
        let excluded = self.options.exclude.iter().map(|address| (address.clone(), Hold::Excluded));
        let in_doubt =
            self.state.intents.values().map(|open| (open.intent.record.address.clone(), Hold::InDoubt));
        let holds: HashMap<String, Hold> = excluded.chain(in_doubt).collect();
        let (catalog, providers) = (self.catalog, self.providers);
        let comparison = Comparison {
            desired_stack: &desired_stack,
            catalog,
            providers,
            external: &external,
            head,
            objects,
            holds: &holds,
            additive: self.options.additive,
        };
        let (changes, more_faults) = comparison.run();

        let questions = external.take_open_questions();
        if !questions.is_empty() {
            return Err(Unplanned::Questions(questions));
        }
        faults.extend(more_faults);
        let report = desired_stack.report(faults);
        if report.has_errors() {
            return Err(Unplanned::Faults(report));
        }
        if !refusals.is_empty() {
            return Err(Unplanned::Refused(refusals));
        }
        let mut inputs = desired_stack.inputs();
        record_lookups(&mut inputs, external.used_lookups());
        let warnings = Some(report).filter(|report| !report.diagnostics.is_empty());
        Ok(ActionPlan {
            inputs: Some(inputs),
            imported: external.imported(),
            warnings,
            ..self.draft(BoundGoal::Template(Arc::new(desired_stack)), Changes { moves, ..changes })
        })
    }
}

/// Adds answers to the inputs, except to a question that itself spells out a secret.
pub fn record_lookups(
    inputs: &mut Inputs,
    answers: Vec<(crate::model::lookup::Lookup, crate::model::value::Value)>,
) {
    let scrubber = Scrubber::of(inputs.values());
    let mut lookups: BTreeMap<_, _> =
        std::mem::take(&mut inputs.lookups).into_iter().chain(answers).collect();
    lookups.retain(|lookup, _| lookup.is_local() || scrubber.text(&lookup.to_string()) == lookup.to_string());
    inputs.lookups = lookups.into_iter().collect();
}

impl ActionPlan {
    /// A first deployment always creates its stack, and one after a destroy gives it a template again.
    pub fn changes_nothing(&self, state: &State) -> bool {
        self.changes.is_empty() && state.exists() && self.inputs.is_some() == state.head.inputs.is_some()
    }

    /// The goal with every template that was supplied for this plan, so that none is fetched again.
    pub fn supplied(&self, goal: Goal) -> Goal {
        let (Goal::Template(mut goal), BoundGoal::Template(desired_stack)) = (goal.clone(), &self.aim) else {
            return goal;
        };
        goal.document = desired_stack.root().document.clone();
        goal.children.extend(
            desired_stack
                .instances
                .iter()
                .filter_map(|instance| Some((instance.address.clone(), instance.as_child()?))),
        );
        Goal::Template(goal)
    }

    /// The addresses that the plan lists, by what happens to them.
    pub fn summary(&self) -> BTreeMap<String, Vec<String>> {
        let resources = self.changes.resources.iter().filter_map(|change| {
            let action = match change.action {
                Action::Keep | Action::Import => return None,
                Action::Record => "record",
                Action::Update if change.may_replace => "update_or_replace",
                Action::Update => "update",
                Action::Create => "create",
                Action::Replace => "replace",
                Action::Restore => "restore",
            };
            Some((action, &change.address))
        });
        let removals = self.changes.removals.iter().map(|removal| {
            let action = match removal.object_status {
                _ if removal.taken_over_by.is_some() => "take_over",
                _ if removal.policy.retains() => "retain",
                ObjectStatus::Live => "delete",
                ObjectStatus::Deposed(_) | ObjectStatus::Tainted => "clean_up",
            };
            (action, &removal.record.address)
        });
        let imports =
            self.changes.observed.adoptions.iter().map(|adoption| ("import", &adoption.record.address));
        let moves = self.changes.moves.iter().map(|moved| ("move", &moved.record.address));
        let mut summary: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (action, address) in imports.chain(moves).chain(resources).chain(removals) {
            summary.entry(action.to_owned()).or_default().push(address.clone());
        }
        summary
    }

    /// The stateful resources whose data this plan will or may delete.
    pub fn data_at_risk(&self) -> Vec<&str> {
        let replaced = self
            .changes
            .resources
            .iter()
            .filter(|change| change.may_lose_data())
            .map(|change| &change.address);
        let removed = self
            .changes
            .removals
            .iter()
            .filter(|removal| removal.loses_data())
            .map(|removal| &removal.record.address);
        replaced.chain(removed).map(String::as_str).collect()
    }

    /// The addresses that an unsettled call keeps this plan from finishing.
    pub fn blocked(&self) -> Vec<&str> {
        let resources = self.changes.resources.iter().map(|change| (&change.address, change.hold));
        let removals = self.held_back.iter().map(|(address, hold)| (address, Some(*hold)));
        resources
            .chain(removals)
            .filter(|(_, hold)| *hold == Some(Hold::InDoubt))
            .map(|(address, _)| address.as_str())
            .collect()
    }
}
