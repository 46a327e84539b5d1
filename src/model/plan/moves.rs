//! Plans a `move`: new addresses for objects, in their own stack or in another, with no call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::passes::renames::with_nested_resources;
use crate::model::diff::apply_moves;
use crate::model::state::{
    CrossStackMove, MovePeer, NESTED_STACK, ObjectId, ObjectStatus, ObjectWritten, Objects, Reason, Record,
    StackEvent, StackRef, State, Target, exports,
};

/// Whether each of two stacks is recorded to depend on the other.
#[derive(Clone, Copy, Default)]
pub struct StackDependency {
    pub source_uses_destination: bool,
    pub destination_uses_source: bool,
}

pub struct MovePlan {
    pub source: StackRef,
    pub destination: StackRef,
    pub creates_destination: bool,
    /// Each object as it is, with its new address.
    pub moves: Vec<(Arc<Record>, String)>,
    pub source_events: Vec<StackEvent>,
    /// Empty for a move within a stack.
    pub destination_events: Vec<StackEvent>,
}

fn parent(address: &str) -> Option<&str> {
    address.rsplit_once('/').map(|(stack, _)| stack)
}

/// A nested stack's resource depends on what is in it, but does not use it.
fn holds(stack: &Record, inner: &Record) -> bool {
    parent(&inner.address) == Some(&stack.address)
}

/// Why the stacks cannot exchange objects: their targets, accounts, regions or sandbox environments differ.
fn place_mismatch(from: &StackRef, to: &StackRef) -> Option<String> {
    let accounts = from.account.as_deref().zip(to.account.as_deref());
    let environments = (from.target == Target::Sandbox).then(|| (from.environment(), to.environment()));
    let differences = [
        ("targets", Some((from.target.name(), to.target.name()))),
        ("accounts", accounts),
        ("regions", Some((&*from.region, &*to.region))),
        ("sandbox environments", environments),
    ];
    differences.into_iter().find_map(|(what, pair)| {
        let (one, other) = pair.filter(|(one, other)| one != other)?;
        Some(format!("{} and {} are in different {what} (`{one}` and `{other}`)", from.stack, to.stack))
    })
}

fn obstacles(moves: &BTreeMap<String, String>, source: &State, destination: &State) -> Vec<String> {
    let (here, there) = (&source.head.stack_ref.stack, &destination.head.stack_ref.stack);
    let stays_at = |address: &str| {
        destination.objects.at(address).filter(|_| here != there || !moves.contains_key(address))
    };
    let is_in_doubt = |state: &State, address: &str| {
        state.intents.values().any(|open| open.intent.record.address == address)
    };
    let uncleaned =
        source.objects.all().filter(|tracked| here != there && tracked.object_status != ObjectStatus::Live);
    let uncleaned: BTreeSet<ObjectId> = uncleaned.map(|tracked| tracked.record.lineage).collect();
    let arriving: BTreeMap<&str, &String> = moves.iter().map(|(from, to)| (to.as_str(), from)).collect();
    let future = |address: &str| match arriving.get(address) {
        Some(from) => source.objects.at(from),
        None => stays_at(address),
    };
    let obstacle = |from: &String, to: &String| {
        let Some(record) = source.objects.at(from) else {
            let near =
                crate::model::template::did_you_mean(from, source.objects.live().map(|it| &it.address));
            return Some(format!(
                "{here} has no resource {from}{}",
                near.map(|it| format!("; {it}")).unwrap_or_default()
            ));
        };
        let mut around = std::iter::successors(parent(to), |address| parent(address));
        if !to.split('/').all(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
            Some("a logical id has only letters and digits".to_owned())
        } else if here == there && from == to {
            Some("it is there already".to_owned())
        } else if stays_at(to).is_some() {
            Some(format!("{there} already has a resource {to}"))
        } else if arriving.get(to.as_str()) != Some(&from) {
            Some(format!("another resource moves to {to} too"))
        } else if let Some(outer) =
            around.find(|it| future(it).is_some_and(|it| it.resource_type != NESTED_STACK))
        {
            Some(format!("{outer} is not a nested stack"))
        } else if is_in_doubt(source, from) || is_in_doubt(destination, to) {
            Some("a call for it is in doubt; `stackledger resume` asks again".to_owned())
        } else if here != there && record.is_in_companion() {
            Some(format!("it is in {here}'s companion stack; `discard` it here, and `import` it there"))
        } else if uncleaned.contains(&record.lineage) {
            Some(format!("an earlier object of it awaits clean-up; deploy {here} first"))
        } else {
            None
        }
    };
    let told =
        |(from, to)| Some(format!("cannot move {here}/{from} to {there}/{to}: {}", obstacle(from, to)?));
    moves.iter().filter_map(told).collect()
}

/// A refusal for each dependency that the move would split across two stacks with no import between them.
fn split_dependencies(
    leaving: &BTreeSet<ObjectId>,
    source: &State,
    there: &str,
    dependency: StackDependency,
) -> Vec<String> {
    let here = &source.head.stack_ref.stack;
    let links = source.objects.all().flat_map(|user| {
        user.record
            .dependencies
            .iter()
            .filter_map(|used| Some((&user.record, &source.objects.get(*used)?.record)))
    });
    let refusal = |(user, used): (&Arc<Record>, &Arc<Record>)| {
        let (stays, importer, exporter) =
            match (leaving.contains(&user.object), leaving.contains(&used.object)) {
                (false, true) if !dependency.source_uses_destination && !holds(user, used) => {
                    (user, here.as_str(), there)
                }
                (true, false) if !dependency.destination_uses_source => (used, there, here.as_str()),
                _ => return None,
            };
        Some(format!(
            "{} depends on {}, and the move would part them: move {} too, or first deploy {importer} with an import from {exporter}",
            user.address, used.address, stays.address
        ))
    };
    links.filter_map(refusal).collect()
}

/// Updates the nested stacks around these addresses to depend on exactly the resources now inside them.
fn regroup<'a>(
    objects: &Objects,
    moved: &BTreeSet<ObjectId>,
    addresses: impl Iterator<Item = &'a String>,
) -> Vec<StackEvent> {
    let stacks: BTreeSet<&str> = addresses.filter_map(|address| parent(address)).collect();
    let live: Vec<_> = objects.live().collect();
    let regrouped = stacks.into_iter().filter_map(|address| objects.at(address)).filter_map(|stack| {
        let inside = live.iter().filter(|inner| holds(stack, inner)).map(|inner| inner.object);
        let dependencies = stack.dependencies.difference(moved).copied().chain(inside).collect();
        let record = Arc::new(Record { dependencies, ..Record::clone(stack) });
        (record != *stack && !moved.contains(&stack.object)).then(|| {
            StackEvent::Modified(ObjectWritten {
                record,
                reason: Some(Reason::RecordOnly),
                ..ObjectWritten::default()
            })
        })
    });
    regrouped.collect()
}

fn move_peer(state: &State, address: &str) -> MovePeer {
    let StackRef { stack, stack_id, .. } = state.head.stack_ref.clone();
    MovePeer { stack, stack_id, address: address.to_owned(), deployment: state.next_deployment() }
}

/// `asked` has new addresses by old. For a move within a stack, both states are the same.
pub fn relocate(
    asked: &BTreeMap<String, String>,
    source: &State,
    destination: &State,
    dependency: StackDependency,
) -> Result<MovePlan, Vec<String>> {
    let (from, to) = (&source.head.stack_ref, &destination.head.stack_ref);
    let addresses = with_nested_resources(asked, &source.objects);
    let mut refusals = obstacles(&addresses, source, destination);
    refusals.extend(place_mismatch(from, to));
    let has_links = destination.head.links.imports.all().next().is_some()
        || !exports(&destination.head.outputs).is_empty();
    if to.account.is_none() && from.account.is_some() && has_links {
        refusals.push(format!(
            "{} would be bound to the account of {}, and its imports and exports with it; deploy it with an AWS resource first",
            to.stack, from.stack
        ));
    }
    let moves =
        addresses.iter().filter_map(|(old, new)| Some((source.objects.at(old)?.clone(), new.clone())));
    let moves: Vec<_> = moves.collect();
    let moved: BTreeSet<ObjectId> = moves.iter().map(|(record, _)| record.object).collect();
    if refusals.is_empty() && from.stack != to.stack {
        refusals = split_dependencies(&moved, source, &to.stack, dependency);
    }
    if !refusals.is_empty() {
        return Err(refusals);
    }

    let (mut left, mut source_events, mut destination_events) =
        (source.objects.clone(), Vec::new(), Vec::new());
    if from.stack == to.stack {
        source_events.extend(apply_moves(&mut left, &addresses).into_iter().map(StackEvent::Moved));
        source_events.extend(regroup(&left, &moved, addresses.keys().chain(addresses.values())));
    } else {
        let mut joined = destination.objects.clone();
        for (record, address) in &moves {
            let written = |record, cross_stack| {
                StackEvent::Moved(ObjectWritten {
                    record,
                    cross_stack: Some(cross_stack),
                    ..ObjectWritten::default()
                })
            };
            let arrived = Arc::new(Record { address: address.clone(), ..Record::clone(record) });
            source_events.push(written(record.clone(), CrossStackMove::To(move_peer(destination, address))));
            destination_events
                .push(written(arrived.clone(), CrossStackMove::From(move_peer(source, &record.address))));
            left.remove(record.object).into_iter().for_each(|mut tracked| {
                tracked.record = arrived.clone();
                joined.insert(tracked);
            });
        }
        source_events.extend(regroup(&left, &moved, addresses.keys()));
        destination_events.extend(regroup(&joined, &moved, addresses.values()));
    }
    Ok(MovePlan {
        source: from.clone(),
        // A stack with no account is bound to that of the objects that it receives.
        destination: StackRef { account: to.account.clone().or_else(|| from.account.clone()), ..to.clone() },
        creates_destination: !destination.exists(),
        moves,
        source_events,
        destination_events,
    })
}
