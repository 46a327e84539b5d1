//! Makes an `Approved`, and holds every later plan and call to it.

use std::collections::{BTreeSet, HashSet};

use uuid::Uuid;

use super::consent::{Consent, names};
use super::denied::{AtRisk, Denied};
use super::request::GateRequest;
use crate::model::plan::{ActionPlan, covers, describe_action};
use crate::model::state::{
    Head, Intent, ObjectAction, ObjectActions, ObjectId, Objects, Protection, StackRef, State, Verb,
};

/// Permission to change one stack.
#[derive(Clone, Debug)]
pub struct Approved {
    stack: String,
    stack_id: Uuid,
    actions: ObjectActions,
    destroys: bool,
    /// The objects that the stack held when the deployment began. It has made all others itself.
    existing: HashSet<ObjectId>,
    /// Their lineages, which an undo brings back.
    lineages: HashSet<ObjectId>,
}

/// Refuses to change a frozen stack, or to destroy a protected one.
pub fn check_protection(head: &Head, destroys: bool) -> Result<(), Denied> {
    let stack = || head.stack_ref.stack.clone();
    match head.protection {
        Protection { frozen: true, .. } => Err(Denied::Frozen(stack())),
        Protection { protected: true, .. } if destroys => Err(Denied::Protected(stack())),
        _ => Ok(()),
    }
}

/// Approves a change in all its stacks, or in none. With `name_stacks`, a refusal names resources as
/// `STACK/ADDRESS`.
pub fn authorize(
    requests: Vec<GateRequest<'_>>,
    consent: &Consent,
    name_stacks: bool,
) -> Result<Vec<Approved>, Denied> {
    let mut refused = BTreeSet::new();
    for request in &requests {
        check_protection(&request.state.head, request.destroys)?;
        let stack = request.stack();
        for (object, address) in request.at_risk.iter().filter(|(_, address)| !consent.allows(stack, address))
        {
            let name = if name_stacks { format!("{stack}/{address}") } else { address.clone() };
            refused.insert(AtRisk { name, never_listed: request.never_listed.contains(object) });
        }
    }
    consent.words().try_for_each(|word| check_unambiguous(word, &requests))?;
    if !refused.is_empty() {
        return Err(Denied::DataLoss(refused.into_iter().collect()));
    }
    let approve = |mut request: GateRequest<'_>| {
        let stack = request.stack();
        let consented = request.at_risk_in_undo.iter().filter(|(_, address)| consent.allows(stack, address));
        request.actions.extend(consented.map(|(object, _)| ObjectAction::LoseData(*object)));
        Approved::of(request)
    };
    Ok(requests.into_iter().map(approve).collect())
}

/// Consent for `Table` must not reach the tables of two stacks.
fn check_unambiguous(word: &str, requests: &[GateRequest<'_>]) -> Result<(), Denied> {
    let all = requests
        .iter()
        .flat_map(|request| request.at_risk.values().map(|address| (request.stack(), address)));
    let meant = all.filter(|(stack, address)| names(word, stack, address));
    let resources: BTreeSet<String> = meant.map(|(stack, address)| format!("{stack}/{address}")).collect();
    match resources.len() {
        0 | 1 => Ok(()),
        _ => Err(Denied::AmbiguousConsent {
            word: word.to_owned(),
            resources: resources.into_iter().collect(),
        }),
    }
}

impl Approved {
    fn of(request: GateRequest<'_>) -> Self {
        let StackRef { stack, stack_id, .. } = request.state.head.stack_ref.clone();
        let (existing, lineages) =
            request.baseline.all().map(|it| (it.record.object, it.record.lineage)).unzip();
        Self { stack, stack_id, actions: request.actions, destroys: request.destroys, existing, lineages }
    }

    pub fn actions(&self) -> &ObjectActions {
        &self.actions
    }

    fn denial(&self, what: String) -> Denied {
        Denied::NotApproved { stack: self.stack.clone(), what }
    }

    /// Checks the stack as it is under the lease, which may have been taken after the approval.
    pub fn check_stack(&self, head: &Head) -> Result<(), Denied> {
        if head.stack_ref.stack_id != self.stack_id {
            return Err(self.denial("it is not the stack that was planned".into()));
        }
        check_protection(head, self.destroys)
    }

    /// A deployment may change and delete what it has made, though losing its data takes consent.
    fn allows(&self, action: &ObjectAction) -> bool {
        use ObjectAction::{Delete, DeleteFirst, Release, Restore, SnapshotAndDelete, Update};
        let is_its_own = matches!(
            action,
            Update(object) | Restore(object) | Release(object) | SnapshotAndDelete(object) | Delete(object)
            | DeleteFirst(object) if !self.existing.contains(object)
        );
        is_its_own || covers(&self.actions, action)
    }

    /// Refuses a plan that does anything beyond this. `objects` are those that it was made from.
    pub fn covers(&self, plan: &ActionPlan, objects: &Objects) -> Result<(), Denied> {
        match plan.actions().iter().find(|action| !self.allows(action)) {
            Some(action) => Err(self.denial(format!("it would {}", describe_action(action, objects)))),
            None => Ok(()),
        }
    }

    /// The approval of `plan`, which is the `reviewed` one made again from `state` with more values known.
    pub fn narrowed_to(
        &self,
        reviewed: &ActionPlan,
        plan: &ActionPlan,
        state: &State,
    ) -> Result<Self, Denied> {
        // Nothing has been made yet, so an object that the review did not see is not the deployment's own.
        let narrowed = Self::of(GateRequest::of_plan(plan, state));
        Self { existing: narrowed.existing.clone(), ..self.clone() }.covers(plan, &state.objects)?;
        plan.departs_from(reviewed).map_or(Ok(narrowed), |what| Err(self.denial(what)))
    }

    /// The last check before a call. An undo may bring back any resource that the stack had at the start.
    pub fn permits(&self, intent: &Intent, undoing: bool) -> Result<(), Denied> {
        let record = &intent.record;
        let action = match intent.verb {
            Verb::Create | Verb::Update if undoing && self.lineages.contains(&record.lineage) => {
                return Ok(());
            }
            Verb::Create => ObjectAction::Create(record.address.clone(), record.resource_type.clone()),
            Verb::Update => ObjectAction::Update(record.object),
            Verb::Delete if intent.snapshot => ObjectAction::SnapshotAndDelete(record.object),
            Verb::Delete => ObjectAction::Delete(record.object),
        };
        if self.allows(&action) {
            return Ok(());
        }
        Err(self.denial(format!("it would {} {}", intent.verb.name(), record.address)))
    }

    /// Whether an object that holds data may be deleted. `is_just_made` says that this very run made it, so
    /// that nobody has had time to use it.
    pub fn may_lose_data(&self, object: ObjectId, is_just_made: bool) -> bool {
        is_just_made || self.actions.contains(&ObjectAction::LoseData(object))
    }
}
