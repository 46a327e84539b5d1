//! Finds who else holds an object or wants its name, so that each object has one owner in a ledger.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::observe::holder_key;
use crate::engine::context::Context;
use crate::engine::core::Engine;
use crate::engine::error::{EngineError, Result};
use crate::ledger::{ObjectKey, Owner, OwnerPreconditions};
use crate::model::diff::Adoption;
use crate::model::plan::{ActionPlan, described, name_of};
use crate::model::seal::sha256;
use crate::model::state::{NameScope, ObjectId, Record, StackRef, State, Target, identity_key};
use crate::model::value::Value;
use crate::provider::Registry;

/// Enough to tell apart the names that are being created at one time.
const DIGEST_DIGITS: usize = 16;

/// A fixed name that a stack has, or will have once its plan is carried out.
pub struct FixedName<'p> {
    /// The same for every stack that would mean the same object by it.
    pub digest: String,
    pub address: &'p str,
    pub shown: String,
    pub is_new: bool,
}

fn object_key(stack_ref: &StackRef, record: &Record, registry: &Registry) -> Option<ObjectKey> {
    let scope = registry.name_scope(stack_ref.target, &*registry.catalog.get(&record.resource_type)?);
    Some(ObjectKey { identity: identity_key(record)?, scope })
}

/// Leaves out a name that is not known yet, and one that is secret, as its digest could be guessed.
pub fn fixed_names<'p>(plan: &'p ActionPlan, registry: &Registry) -> impl Iterator<Item = FixedName<'p>> {
    let stack_ref = &plan.stack_ref;
    let adopted: BTreeSet<&String> =
        plan.changes.observed.adoptions.iter().map(|it| &it.record.address).collect();
    plan.changes.resources.iter().filter_map(move |change| {
        let schema = registry.catalog.get(&change.resource_type)?;
        let held = || name_of(&schema, change.subject.as_ref()?);
        let name = change.fixed_name.clone().or_else(held)?;
        let (shown, name) = (described(&name), Value::Map(name));
        let namespace = stack_ref.namespace(registry.name_scope(stack_ref.target, &schema));
        (!name.has_unknown() && !name.has_secret()).then(|| FixedName {
            digest: sha256(format!("{namespace} {} {name}", change.resource_type))[..DIGEST_DIGITS]
                .to_owned(),
            address: &change.address,
            shown,
            is_new: change.fixed_name.is_some() || adopted.contains(&change.address),
        })
    })
}

/// What a plan demands of other stacks, for the objects that it creates or takes over.
pub fn owner_preconditions(plan: &ActionPlan, registry: &Registry) -> OwnerPreconditions {
    let (stack_ref, changes) = (&plan.stack_ref, &plan.changes);
    let entry = |record: &Record| Some((object_key(stack_ref, record, registry)?, record.address.clone()));
    // The sandbox itself never gives one name to two creates, but an attachment overwrites.
    let is_live = stack_ref.target == Target::Live;
    let named = changes.resources.iter().filter(|change| change.fixed_name.is_some());
    let created = named.filter_map(|change| {
        let desired = change.desired.as_deref()?;
        let schema =
            registry.catalog.get(&change.resource_type).filter(|it| is_live || it.is_attachment())?;
        let identity = schema.identify(&desired.properties).ok()?;
        entry(&Record { physical_id: identity.physical_id, ..desired.clone() })
    });
    let taken = changes.observed.adoptions.iter().map(|it| &it.record).chain(&changes.taken_back);
    let objects = created.chain(taken.filter_map(|record| entry(record))).collect();
    let has_claims = is_live && changes.resources.iter().any(|it| it.fixed_name.is_some());
    let names = has_claims.then(|| fixed_names(plan, registry)).into_iter().flatten();
    let names = names.filter(|name| name.is_new).map(|name| (name.digest, name.address.to_owned())).collect();
    OwnerPreconditions { stack_ref: stack_ref.clone(), objects, names }
}

impl Engine {
    /// Which of these objects another stack holds.
    pub async fn other_owners(
        &self,
        stack_ref: &StackRef,
        records: &[&Record],
        context: &Context,
    ) -> Result<BTreeMap<ObjectId, Owner>> {
        let (registry, mut owners) = (&context.registry, BTreeMap::new());
        let Some(ledger) = self.ledger().await?.filter(|_| !records.is_empty()) else { return Ok(owners) };
        let keys: Vec<_> = records.iter().map(|record| object_key(stack_ref, record, registry)).collect();
        let by_key = ledger.other_owners(stack_ref, &Vec::from_iter(keys.iter().flatten())).await?;
        let mut by_type = HashMap::new();
        for (record, key) in records.iter().zip(keys) {
            if let Some(owner) = key.and_then(|key| by_key.get(&key)) {
                owners.insert(record.object, owner.clone());
            } else if registry.may_have_other_ids(record) {
                let kind = &record.resource_type;
                if !by_type.contains_key(kind) {
                    by_type
                        .insert(kind, ledger.held_by_others(stack_ref, kind, NameScope::Everywhere).await?);
                }
                for (owner, theirs) in &by_type[kind] {
                    theirs.values().for_each(|value| context.keys.open(value));
                    if registry.is_same_object(record, theirs).await {
                        owners.insert(record.object, owner.clone());
                    }
                }
            }
        }
        Ok(owners)
    }

    /// Refuses to take over what this stack or another already manages. `state` has the adopted objects too.
    pub async fn refuse_second_owners(
        &self,
        adoptions: &[Adoption],
        state: &State,
        context: &Context,
    ) -> Result<()> {
        let tracked = || state.objects.all().map(|tracked| tracked.record.as_ref());
        let mut holders: HashMap<String, Vec<&Record>> = HashMap::new();
        for (key, record) in tracked().filter_map(|record| Some((holder_key(record)?, record))) {
            holders.entry(key).or_default().push(record);
        }
        let adopted: Vec<&Record> = adoptions.iter().map(|adoption| adoption.record.as_ref()).collect();
        let elsewhere = self.other_owners(&state.head.stack_ref, &adopted, context).await?;
        let mut refusals = Vec::new();
        for record in adopted {
            let is_another = |other: &&Record| other.object != record.object;
            let same_id = holder_key(record).and_then(|key| holders.get(&key));
            let mut here = same_id.into_iter().flatten().copied().find(is_another);
            if here.is_none() && context.registry.may_have_other_ids(record) {
                for other in tracked().filter(is_another) {
                    here = here.or(context.registry.is_same_object(record, other).await.then_some(other));
                }
            }
            let owner =
                here.map(|it| it.address.clone()).or(elsewhere.get(&record.object).map(Owner::to_string));
            refusals.extend(owner.map(|owner| {
                format!("cannot import {}: {owner} already manages {}", record.address, record.physical_id)
            }));
        }
        if refusals.is_empty() { Ok(()) } else { Err(EngineError::Refused(refusals)) }
    }
}
