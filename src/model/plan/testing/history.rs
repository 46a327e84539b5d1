//! Generates a stack's history, and hands each of its deployments to a property.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::applier::{AppliedCall, Applier, CallKind};
use super::templates::{CATALOG, TemplateEdit, TemplateSpec, resource_specs, template_edits};
use crate::model::desired::Answers;
use crate::model::diff::{ProviderQuery, RecordSet};
use crate::model::plan::{ActionPlan, Goal, Planner, Unplanned};
use crate::model::state::{PlanOptions, StackRef, State, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// It fails after some of its forward steps, and the stack is left so.
    Stopped,
    /// It fails after some of its forward steps, and is undone.
    Undone,
}

pub struct TestDeployment {
    pub before: State,
    /// Empty for a destroy.
    pub template: TemplateSpec,
    pub goal: Goal,
    pub plan: ActionPlan,
    pub ending: Ending,
    /// The calls that it made, and the state after them, before any undo.
    pub applied: Applier,
    pub undo: Option<(ActionPlan, Applier)>,
}

#[derive(Clone, Debug)]
enum GoalChoice {
    Edit(Vec<(Index, TemplateEdit)>),
    PreviousTemplate,
    Destroy,
}

#[derive(Clone, Debug)]
struct DeploymentSpec {
    goal: GoalChoice,
    /// Passes `--delete-before-replace` for every resource with a fixed name.
    delete_first: bool,
    exclude: Option<Index>,
    ending: Ending,
    fails_at: Index,
    seed: u64,
}

fn deployment_specs() -> impl Strategy<Value = DeploymentSpec> {
    let goal = prop_oneof![
        12 => prop::collection::vec(template_edits(), 1..5).prop_map(GoalChoice::Edit),
        3 => Just(GoalChoice::PreviousTemplate),
        1 => Just(GoalChoice::Destroy),
    ];
    let ending =
        prop_oneof![2 => Just(Ending::Finished), 1 => Just(Ending::Stopped), 1 => Just(Ending::Undone)];
    let exclude = prop::option::weighted(0.15, any::<Index>());
    (goal, prop::bool::weighted(0.7), exclude, ending, any::<Index>(), any::<u64>()).prop_map(
        |(goal, delete_first, exclude, ending, fails_at, seed)| DeploymentSpec {
            goal,
            delete_first,
            exclude,
            ending,
            fails_at,
            seed,
        },
    )
}

pub fn new_stack() -> State {
    let (stack, region) = ("test".to_owned(), "us-east-1".to_owned());
    State::new_stack(StackRef { stack, region, target: Target::Sandbox, ..StackRef::default() })
}

/// The error holds the reasons for a refusal. It panics if the template is not valid.
pub fn plan(state: &State, goal: &Goal, options: &PlanOptions) -> Result<ActionPlan, Vec<String>> {
    let (answers, providers) = (&Answers::new(), &|_: ProviderQuery<'_>| Ok("test".to_owned()));
    match (Planner { state, catalog: &CATALOG, providers, options, answers, offline: false }).plan(goal) {
        Ok(plan) => Ok(plan),
        Err(Unplanned::Refused(reasons)) => Err(reasons),
        Err(Unplanned::Faults(report)) => panic!("{:?}", report.diagnostics),
        Err(Unplanned::Questions(_) | Unplanned::Templates(_)) => panic!("the plan asks for more input"),
    }
}

/// None if the deployment cannot run, as when a fixed name is in use.
fn deploy(
    before: &State,
    template: TemplateSpec,
    mut options: PlanOptions,
    spec: &DeploymentSpec,
) -> Option<TestDeployment> {
    let is_destroy = matches!(spec.goal, GoalChoice::Destroy);
    let goal = if is_destroy { Goal::Records(Arc::default()) } else { template.goal() };
    let live = || before.objects.live().filter(|_| !is_destroy);
    let named = live().filter(|record| spec.delete_first && record.properties.contains_key("Name"));
    options.delete_first =
        named.map(|it| options.moves.get(&it.address).unwrap_or(&it.address).clone()).collect();
    let addresses: Vec<String> = live().map(|it| it.address.clone()).chain(template.addresses()).collect();
    options.exclude.extend(spec.exclude.filter(|_| !is_destroy).map(|at| at.get(&addresses).clone()));

    let ([root, child], PlanOptions { moves, delete_first, exclude, .. }) = (template.to_json(), &options);
    println!("  {:?} {root} {child}", spec.ending);
    println!("    moves {moves:?}, delete first {delete_first:?}, exclude {exclude:?}");

    let forward = plan(before, &goal, &options).ok()?;
    let mut applied = Applier::new(before, spec.seed);
    match spec.ending {
        Ending::Finished => applied.finish(&forward),
        // Late failures are the more interesting, so half of them come after the last step.
        _ => applied.forward(&forward, spec.fails_at.index(2 * forward.forward.node_count() + 1)),
    }
    assert_eq!(applied.failed_at, None, "the plan does not list its replacement");
    // A plan cannot refuse a replacement that is only possible. If that needs the old object's fixed name,
    // the provider rejects the create, as it does in CloudFormation.
    let is_rejected = |call: &AppliedCall| {
        let name = call.record.properties.get("Name").filter(|_| call.kind == CallKind::Create);
        let mut changes = forward.changes.resources.iter();
        changes.any(|change| change.may_replace && change.address == call.record.address)
            && name.is_some()
            && call.objects.all().any(|other| other.record.properties.get("Name") == name)
    };
    if applied.calls.iter().any(is_rejected) {
        return None;
    }
    let undo = (spec.ending == Ending::Undone).then(|| {
        let goal = Goal::Records(Arc::new(RecordSet::to_undo_to(before.objects.clone())));
        let undo = plan(&applied.state, &goal, &PlanOptions::default()).ok()?;
        let mut undone = Applier::new(&applied.state, spec.seed);
        undone.finish(&undo);
        Some((undo, undone))
    });
    let (before, ending) = (before.clone(), spec.ending);
    Some(TestDeployment { before, template, goal, plan: forward, ending, applied, undo: undo.flatten() })
}

/// The cases that a property has met.
#[derive(Default)]
pub struct Coverage(RefCell<BTreeSet<&'static str>>);

impl Coverage {
    pub fn note(&self, case: &'static str, is_met: bool) {
        self.0.borrow_mut().extend(is_met.then_some(case));
    }
}

/// Runs `property` on every deployment of the generated histories, and fails unless it notes each of `cases`.
/// The seed is fixed. `PROPTEST_CASES` sets the number of histories.
pub fn for_each_deployment(cases: &[&str], property: impl Fn(&TestDeployment, &Coverage)) {
    let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let first =
        prop::collection::vec((any::<Index>(), resource_specs().prop_map(TemplateEdit::Insert)), 1..12);
    let (histories, coverage) =
        ((first, prop::collection::vec(deployment_specs(), 0..6)), Coverage::default());
    let outcome = TestRunner::new(config).run(&histories, |(first, later)| {
        let (goal, ending, fails_at) = (GoalChoice::Edit(first.clone()), Ending::Finished, first[0].0);
        let first = DeploymentSpec { goal, delete_first: false, exclude: None, ending, fails_at, seed: 0 };
        let (mut state, mut templates) = (new_stack(), Vec::<TemplateSpec>::new());
        // The test harness shows this if the test fails. Its last history is the smallest that fails.
        println!("a new history");
        for spec in [first].iter().chain(&later) {
            let (mut template, mut options) =
                (templates.last().cloned().unwrap_or_default(), PlanOptions::default());
            match &spec.goal {
                GoalChoice::Edit(edits) => {
                    edits.iter().for_each(|(at, edit)| template.edit(*at, edit, &mut options.moves))
                }
                GoalChoice::PreviousTemplate => {
                    template = templates[templates.len().saturating_sub(2)].clone()
                }
                GoalChoice::Destroy => template = TemplateSpec::default(),
            }
            let Some(deployment) = deploy(&state, template.clone(), options, spec) else { continue };
            property(&deployment, &coverage);
            state = deployment.undo.map_or(deployment.applied.state, |(_, undone)| undone.state);
            templates.extend((!matches!(spec.goal, GoalChoice::Destroy)).then_some(template));
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    let missed: Vec<_> = cases.iter().filter(|case| !coverage.0.borrow().contains(**case)).collect();
    assert!(missed.is_empty(), "no generated deployment had {missed:?}");
}
