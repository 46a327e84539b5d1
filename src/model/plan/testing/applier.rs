//! Carries out a plan in memory, one step at a time, as the engine would if every call succeeded.

use std::collections::BTreeSet;
use std::sync::Arc;

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use uuid::Uuid;

use super::templates::CATALOG;
use crate::model::desired::{ApplyScope, ExternalValues};
use crate::model::diff::{Action, RemovalContext, ResourceChange, can_become};
use crate::model::plan::{ActionPlan, BoundGoal, Dag, Step, cleanup};
use crate::model::state::{ObjectId, ObjectStatus, Objects, Policy, Record, State, Tracked};
use crate::model::value::{Map, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Create,
    Update,
    Delete,
    /// The object stays, and is no longer tracked.
    Retain,
}

pub struct AppliedCall {
    pub kind: CallKind,
    pub record: Arc<Record>,
    pub in_cleanup: bool,
    /// The tracked objects just before the call.
    pub objects: Objects,
}

pub struct Applier {
    pub state: State,
    pub calls: Vec<AppliedCall>,
    /// The object at which the run stopped, because it needs a replacement that the plan does not list.
    pub failed_at: Option<Arc<Record>>,
    /// Decides which of the steps that are ready runs next.
    seed: u64,
    in_cleanup: bool,
}

impl Applier {
    pub fn new(state: &State, seed: u64) -> Self {
        Self { state: state.clone(), calls: Vec::new(), failed_at: None, seed, in_cleanup: false }
    }

    /// Runs the renames, and at most `limit` of the forward steps.
    pub fn forward(&mut self, plan: &ActionPlan, limit: usize) {
        self.state.seq += 1;
        for moved in &plan.changes.moves {
            self.depose(&moved.record, moved.displaces.map(|displaced| displaced.policy));
            self.track(Record::clone(&moved.record), ObjectStatus::Live);
        }
        self.run(plan, &plan.forward, limit);
    }

    /// Runs the whole plan, and then the clean-up.
    pub fn finish(&mut self, plan: &ActionPlan) {
        self.forward(plan, usize::MAX);
        let wanted = match &plan.goal {
            BoundGoal::Records(records) if records.is_undo() => Some(records),
            _ => None,
        };
        if wanted.is_none() {
            self.state.head.inputs = plan.inputs.clone().map(Arc::new);
        }
        let displaced = plan.changes.resources.iter().filter_map(|change| change.live.as_ref());
        let displaced = displaced.filter(|old| {
            self.state.objects.get(old.object).is_some_and(|now| now.object_status != ObjectStatus::Live)
        });
        let leaving = plan.changes.removals.iter().map(|removal| &removal.record).chain(displaced);
        let leaving: BTreeSet<ObjectId> = leaving
            .map(|record| record.object)
            .filter(|object| wanted.is_none_or(|records| records.get(*object).is_none()))
            .collect();
        self.in_cleanup = true;
        let dag = cleanup(&self.state, &leaving, RemovalContext::of(wanted.is_some(), false)).dag;
        self.run(plan, &dag, usize::MAX);
    }

    fn run(&mut self, plan: &ActionPlan, dag: &Dag, limit: usize) {
        let mut waiting: BTreeSet<NodeIndex> = dag.node_indices().collect();
        for _ in 0..limit.min(dag.node_count()) {
            if self.failed_at.is_some() {
                return;
            }
            let is_ready =
                |node: &NodeIndex| dag.neighbors_directed(*node, Incoming).all(|it| !waiting.contains(&it));
            let ready: Vec<NodeIndex> = waiting.iter().copied().filter(is_ready).collect();
            assert!(!ready.is_empty(), "the steps wait for each other: {dag:?}");
            self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let next = ready[(self.seed >> 33) as usize % ready.len()];
            waiting.remove(&next);
            match dag[next] {
                Step::Converge(position) => self.converge(plan, position),
                Step::Release(object, policy) => self.release(object, policy),
            }
            self.state.seq += 1;
        }
    }

    fn desired(&self, plan: &ActionPlan, position: usize) -> Record {
        let (change, objects) = (&plan.changes.resources[position], &self.state.objects);
        let stack = match &plan.goal {
            BoundGoal::Template(stack) => stack,
            BoundGoal::Records(records) => {
                return records.resolve(&records.wanted(position).unwrap().record, objects);
            }
        };
        let external = ExternalValues::new(Some(&plan.stack_ref), &plan.answers);
        let (entry, schema) = (stack.entry(&change.address).unwrap(), CATALOG.get(&change.resource_type));
        let scope = ApplyScope { external: &external, objects };
        let mut resolved = stack.resolve(entry, schema.as_deref(), change.live.as_deref(), &scope);
        assert!(resolved.faults.is_empty(), "{}: {:?}", change.address, resolved.faults);
        resolved.link(objects);
        Record { provider: change.desired.as_ref().unwrap().provider.clone(), ..resolved.record }
    }

    fn converge(&mut self, plan: &ActionPlan, position: usize) {
        let change = &plan.changes.resources[position];
        if change.action == Action::Keep {
            return;
        }
        let (desired, schema) = (self.desired(plan, position), CATALOG.get(&change.resource_type).unwrap());
        let objects = &self.state.objects;
        // A replacement is skipped if its create-only values turn out to be the same.
        let unreplaced = || objects.at(&change.address).filter(|live| can_become(&schema, live, &desired));
        let subject = change.subject.as_ref().and_then(|subject| Some(&objects.get(subject.object)?.record));
        let Some(current) = subject.or_else(unreplaced).cloned() else { return self.create(change, desired) };
        let mut status = ObjectStatus::Live;
        if let BoundGoal::Records(records) = &plan.goal {
            status = records.wanted(position).unwrap().object_status;
        }
        if change.action == Action::Restore {
            let restored = Record { address: change.address.clone(), ..Record::clone(&current) };
            self.depose(&restored, Some(change.disposal));
            self.track(restored, status);
        }
        if !can_become(&schema, &current, &desired) {
            if !change.may_replace && change.action != Action::Replace {
                self.failed_at = Some(current);
                return;
            }
            return self.create(change, desired);
        }
        let id = current.attributes["Id"].clone();
        let updated =
            with_identity(Record { object: current.object, lineage: current.lineage, ..desired }, id);
        if updated.properties != current.properties {
            assert!(change.may_call(), "unplanned update: {change:#?}");
            self.note(CallKind::Update, &updated);
        }
        self.track(updated, status);
    }

    fn create(&mut self, change: &ResourceChange, desired: Record) {
        if let Some(old) = self.state.objects.at(&change.address).filter(|_| change.deletes_first) {
            self.release(old.object, change.disposal);
        }
        // Scattered, so that no test can pass because ids are in the order of creation.
        let number = self.state.seq as u128;
        let object =
            ObjectId(Uuid::from_u128(number.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)));
        let inherited = Some(desired.lineage).filter(|lineage| *lineage != ObjectId::default());
        let lineage = inherited.or(change.live.as_ref().map(|live| live.lineage)).unwrap_or(object);
        let created =
            with_identity(Record { object, lineage, ..desired }, Value::Text(format!("<id{number}>")));
        self.note(CallKind::Create, &created);
        self.depose(&created, Some(change.disposal));
        self.track(created, ObjectStatus::Live);
    }

    fn release(&mut self, object: ObjectId, policy: Policy) {
        let Some(record) = self.state.objects.get(object).map(|tracked| tracked.record.clone()) else {
            return;
        };
        self.note(if policy.retains() { CallKind::Retain } else { CallKind::Delete }, &record);
        self.state.objects.remove(object);
    }

    /// Deposes any other object at the address that `new` is about to take.
    fn depose(&mut self, new: &Record, policy: Option<Policy>) {
        if let Some(old) = self.state.objects.at(&new.address).filter(|old| old.object != new.object) {
            self.track(Record::clone(old), ObjectStatus::Deposed(policy.expect("the plan displaces it")));
        }
    }

    fn track(&mut self, record: Record, object_status: ObjectStatus) {
        let other = self.state.objects.at(&record.address).filter(|live| live.object != record.object);
        assert!(object_status != ObjectStatus::Live || other.is_none(), "two objects at {}", record.address);
        let (record, seq) = (Arc::new(record), self.state.seq);
        let tracked =
            Tracked { record, object_status, record_seq: seq, since_seq: seq, since: String::new() };
        self.state.objects.insert(tracked);
    }

    fn note(&mut self, kind: CallKind, record: &Record) {
        let (record, objects) = (Arc::new(record.clone()), self.state.objects.clone());
        self.calls.push(AppliedCall { kind, record, in_cleanup: self.in_cleanup, objects });
    }
}

/// Adds what a provider would report of the object.
fn with_identity(record: Record, id: Value) -> Record {
    let revision = Value::Text(format!("revision-{}", record.properties.get("Size").unwrap_or(&Value::Null)));
    let attributes = Map::from_iter([("Id".to_owned(), id), ("Revision".to_owned(), revision)]);
    let model = record.properties.clone().into_iter().chain(attributes.clone()).collect();
    let identity = CATALOG.get(&record.resource_type).unwrap().identify(&model).unwrap();
    Record { physical_id: identity.physical_id, identifier: identity.identifier, attributes, ..record }
}
