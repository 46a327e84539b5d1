//! What must hold of the ledger and the world whenever no process is running.

use std::collections::{BTreeMap, BTreeSet};

use super::sketch::{Sketch, imports_in};
use super::{Simulation, Verdict, ensure};
use crate::model::state::{Import, State, exports};
use crate::model::value::Map;

fn tracked(state: &State) -> impl Iterator<Item = (String, Map)> {
    state.objects.all().map(|it| (it.record.physical_id.to_string(), it.record.properties.clone()))
}

impl Simulation {
    /// The objects in the world that are some stack's, by id.
    pub fn ours(&self) -> BTreeMap<String, Map> {
        let world = self.cloud.world();
        let ours = world.objects.iter().filter(|(id, _)| !world.foreign.contains(*id));
        ours.map(|(id, object)| (id.clone(), object.clone())).collect()
    }

    /// Those that no other stack tracks, or may have made by a call that is still open.
    pub fn share_of(&self, stack: &str) -> BTreeMap<String, Map> {
        let (mut share, own) = (self.ours(), BTreeMap::from_iter(tracked(&self.states[stack])));
        for (_, other) in self.states.iter().filter(|(name, _)| **name != stack) {
            tracked(other).for_each(|(id, _)| _ = share.remove(&id));
            share.retain(|id, _| other.intents.is_empty() || own.contains_key(id));
        }
        share
    }

    /// The value of each export, by name.
    fn exported(&self) -> BTreeMap<String, String> {
        let all = self.states.values().flat_map(|state| exports(&state.head.outputs));
        all.map(|(name, value)| (name.clone(), value.to_string())).collect()
    }

    pub fn check(&self) -> Verdict {
        let broken = {
            let world = self.cloud.world();
            [&world.broken_rules[..], &world.oracle.breaches[..]].concat().join("; ")
        };
        ensure(broken.is_empty(), || broken.clone())?;
        self.check_objects()?;
        self.check_imports()
    }

    /// No object is lost or owned twice.
    fn check_objects(&self) -> Verdict {
        let (states, ours) = (|| self.states.values(), self.ours());
        let tracked: BTreeMap<String, Map> = states().flat_map(tracked).collect();
        let records: usize = states().map(|state| state.objects.len()).sum();
        ensure(tracked.len() == records, || "two records hold one object".into())?;
        let ids: BTreeSet<&String> = tracked.keys().chain(ours.keys()).collect();
        let differing = ids.into_iter().filter(|id| tracked.get(*id) != ours.get(*id)).count();
        ensure(differing <= states().map(|state| state.intents.len()).sum(), || {
            format!("the ledger has {tracked:?}\nand the world {ours:?}")
        })
    }

    /// No import is left without its export, whether a stack's links name it or an object holds its value.
    fn check_imports(&self) -> Verdict {
        let exported = self.exported();
        for (stack, state) in &self.states {
            for import in state.head.links.imports.all() {
                let is_there = matches!(import, Import::Export(name) if exported.contains_key(name));
                ensure(is_there, || format!("{stack} imports {import}, which nothing exports"))?;
            }
            // What has moved to the exporter keeps a value that it no longer imports.
            let records = state.objects.all().map(|it| &it.record);
            for record in records.filter(|record| !self.moved.contains(&record.object)) {
                for (name, value) in imports_in(&record.properties) {
                    ensure(exported.get(name).is_some_and(|now| now == value), || {
                        format!("{stack}/{} holds {name}={value}, of {exported:?}", record.address)
                    })?;
                }
            }
        }
        Ok(())
    }

    /// What a success promises.
    pub fn check_deployed(&self, stack: &str, sketch: &Sketch) -> Verdict {
        let (state, share) = (&self.states[stack], self.share_of(stack));
        let expected = sketch.expected(stack, &state.objects, &self.exported());
        ensure(share == expected, || {
            format!("the template wants {expected:?}\nand the world has {share:?}")
        })?;
        let wanted = sketch.expected_exports(stack, &state.objects);
        let found = exports(&state.head.outputs).into_iter().map(|(name, it)| (name.clone(), it.to_string()));
        let found: BTreeMap<String, String> = found.collect();
        ensure(found == wanted, || format!("the template exports {wanted:?}\nand the stack {found:?}"))
    }

    pub async fn check_replay(&self) -> Verdict {
        for state in self.states.values().filter(|state| state.exists()) {
            let id = state.head.stack_ref.stack_id.to_string();
            let replayed = self.ledger.replay(&id, |_| true).await.map_err(|error| error.to_string())?;
            ensure(replayed == *state, || {
                format!("a replay gives {replayed:?}\nand the projections {state:?}")
            })?;
        }
        Ok(())
    }

    /// At the end of a run, when every stack has been destroyed.
    pub async fn check_nothing_is_left(&self) -> Verdict {
        let is_empty = |state: &State| state.objects.len() == 0 && !state.needs_recovery();
        let ours = self.ours();
        ensure(ours.is_empty() && self.states.values().all(is_empty) && self.exported().is_empty(), || {
            format!("a destroy left {ours:?}")
        })?;
        self.check_replay().await
    }
}
