//! Random logs: whatever the fold accepts is stored, replayed and projected alike. A seed gives a log.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

const KINDS: usize = 26;

fn pick<T: Clone>(chance: &mut StdRng, choices: &[T]) -> T {
    choices.choose(chance).unwrap().clone()
}

fn some_names(chance: &mut StdRng) -> impl Iterator<Item = String> {
    ["a", "b", "c"].into_iter().filter(|_| chance.random()).map(String::from)
}

/// It draws on few objects, addresses and tokens, so that it often fits the state.
fn any_event(chance: &mut StdRng) -> StackEvent {
    let (number, call) = (chance.random_range(1..5), token(chance.random_range(1..3)));
    let answered = chance.random_bool(0.3).then_some(call);
    let value = pick(
        chance,
        &[Value::text("x\0"), Value::Number("1.10".into()), Value::List(vec![Value::Bool(true)])],
    );
    let properties = some_names(chance).map(|name| (name, value.clone())).collect();
    let displaced = Displaced { object: object(chance.random_range(1..5)), policy: Policy::Snapshot };
    let placed = ObjectWritten {
        record: Record { properties, ..record(number, pick(chance, &["A", "B"])) }.into(),
        object_status: if chance.random_bool(0.9) { ObjectStatus::Live } else { ObjectStatus::Tainted },
        displaces: chance.random_bool(0.4).then_some(displaced),
        token: answered,
        ..ObjectWritten::default()
    };
    match chance.random_range(0..KINDS + 3) {
        0 => StackEvent::Modified(placed),
        1 => {
            let halves = [None, Some(CrossStackMove::From(peer())), Some(CrossStackMove::To(peer()))];
            StackEvent::Moved(ObjectWritten { cross_stack: pick(chance, &halves), ..placed })
        }
        2 => StackEvent::Removed(dropped(number, answered)),
        3 => StackEvent::Discarded(dropped(number, answered)),
        4 => StackEvent::StackCreated(stack_ref()),
        5 => StackEvent::StackBound(stack_ref()),
        6 => deploy(),
        7 => StackEvent::UndoStarted(cause()),
        8 => StackEvent::CleanupStarted(CleanupSet { objects: vec![object(number)] }),
        9 => StackEvent::DeploymentSuspended(cause()),
        10 => StackEvent::DeploymentResumed(Resumed {
            approved: [ObjectAction::Delete(object(number))].into(),
            overrides: some_names(chance).collect(),
        }),
        11 => finished(pick(chance, &[Status::Succeeded, Status::Failed])),
        12 | 13 => intent(call, pick(chance, &[Verb::Create, Verb::Update, Verb::Delete]), number),
        14 => StackEvent::Progress(Progressed {
            token: call,
            progress: Progress { context: value, ..Progress::default() },
        }),
        15 => failure(answered, chance.random()),
        16 => {
            let inputs = Inputs { never_listed: [object(number)].into(), ..Inputs::default() };
            StackEvent::InputsSet(chance.random_bool(0.8).then(|| inputs.into()))
        }
        17 => {
            let output = |name: String| {
                (name.clone(), Output { value: value.clone(), export_name: Some(name), leaving: false })
            };
            StackEvent::OutputsSet(some_names(chance).map(output).collect())
        }
        18 => {
            let [used, leaving] = [(); 2].map(|()| some_names(chance).map(Import::Export).collect());
            StackEvent::ImportsSet(Imports { used, leaving })
        }
        19 => StackEvent::ExportsClaimed(some_names(chance).collect()),
        20 => {
            let depends_on = some_names(chance).collect();
            StackEvent::ProjectSet(Some(Membership {
                project: "p".into(),
                depends_on,
                profile: None,
                role_arn: None,
            }))
        }
        21 => {
            let protection = Protection { protected: chance.random(), frozen: chance.random() };
            StackEvent::ProtectionSet(ProtectionSet { protection, message: None })
        }
        22 => StackEvent::SecretRevealed(Revealed { outputs: some_names(chance).collect() }),
        23 => {
            let differences = vec![Difference { path: "/a".into(), expected: value, actual: Value::Null }];
            StackEvent::DriftSeen(DriftSeen {
                about: dropped(number, None),
                vanished: chance.random(),
                differences,
            })
        }
        24 => StackEvent::WorldRead(WorldRead { drifted: 1, imported: 0 }),
        25 => unknown(IfUnknown::Keep),
        _ => StackEvent::Added(placed),
    }
}

/// The events that the fold accepted, each with its rows and the state after it.
fn any_log(seed: u64) -> Vec<(Envelope, Vec<RowChange>, State)> {
    let (mut chance, mut state, mut log) = (StdRng::seed_from_u64(seed), State::default(), Vec::new());
    for tried in 0..200 {
        let event = if tried == 0 { StackEvent::StackCreated(stack_ref()) } else { any_event(&mut chance) };
        let is_start = matches!(event, StackEvent::DeploymentStarted(_));
        let at = next(&state, Some(state.next_deployment() - i64::from(!is_start)), event);
        let mut after = state.clone();
        if let Ok(rows) = after.apply(&at) {
            state = after;
            log.push((at, rows, state.clone()));
        }
    }
    log
}

#[derive(Default)]
struct ProjectedRows(BTreeMap<(Table, Row), Row>);

impl ProjectedRows {
    fn write(&mut self, changes: &[RowChange]) {
        for RowChange { table, key, values } in changes {
            assert_eq!(key.len(), table.key_columns().count());
            assert!(values.as_ref().is_none_or(|values| values.len() == table.value_columns().count()));
            let is_last = self.of(*table).last().is_some_and(|(last, _)| last == key);
            let earlier = match values {
                Some(values) => self.0.insert((*table, key.clone()), values.clone()),
                None => self.0.remove(&(*table, key.clone())),
            };
            assert!(
                earlier.is_none_or(|earlier| !table.is_final(&earlier, is_last)),
                "{table:?} {key:?} was final"
            );
        }
    }

    fn of(&self, table: Table) -> impl Iterator<Item = (&Row, &Row)> {
        self.0
            .range((table, Row::new())..)
            .take_while(move |((of, _), _)| *of == table)
            .map(|((_, key), row)| (key, row))
    }

    /// The first part of each row's key.
    fn names(&self, table: Table) -> BTreeSet<String> {
        self.of(table).map(|(key, _)| text(&key[0]).unwrap()).collect()
    }

    /// Reads a stack as the ledger does: from these rows, and the events that they point to.
    fn load(&self, log: &[&Envelope]) -> State {
        let column = |table: Table, row: &Row, name| {
            row[table.value_columns().position(|it| it == name).unwrap()].clone()
        };
        let event = |seq: i64| log[seq as usize - 1];
        let current = self
            .of(Table::Versions)
            .filter(|(_, row)| int(&column(Table::Versions, row, "to_seq")).is_none());
        let objects = current.map(|(key, row)| {
            let record_seq = int(&column(Table::Versions, row, "record_seq")).unwrap();
            let (StackEvent::Added(it) | StackEvent::Modified(it) | StackEvent::Moved(it)) =
                &event(record_seq).event
            else {
                panic!("event {record_seq} has no record")
            };
            let [status, since] =
                ["standing", "valid_from"].map(|name| text(&column(Table::Versions, row, name)).unwrap());
            let (object_status, since_seq) = (ObjectStatus::decode(&status).unwrap(), int(&key[0]).unwrap());
            Tracked { record: it.record.clone(), object_status, record_seq, since_seq, since }
        });
        let intents = self.of(Table::Intents).map(|(key, row)| {
            let at = event(int(&key[0]).unwrap());
            let StackEvent::Intent(intent) = at.event.clone() else {
                panic!("event {} is no intent", at.seq)
            };
            let progress =
                int(&column(Table::Intents, row, "progress_seq")).map(|seq| match &event(seq).event {
                    StackEvent::Progress(progressed) => (seq, progressed.progress.clone()),
                    other => panic!("{other:?} is no progress"),
                });
            let doubt = text(&column(Table::Intents, row, "doubt"));
            (intent.token, OpenIntent { intent, seq: at.seq, deployment: at.deployment, progress, doubt })
        });
        let head = text(&column(Table::Stacks, self.of(Table::Stacks).next().unwrap().1, "head")).unwrap();
        State {
            seq: log.len() as i64,
            head: Head::decode(&head).unwrap(),
            objects: objects.collect(),
            intents: intents.collect(),
        }
    }
}

fn int(cell: &Cell) -> Option<i64> {
    if let Cell::Int(number) = cell { *number } else { panic!("{cell:?} is no number") }
}

fn text(cell: &Cell) -> Option<String> {
    if let Cell::Text(text) = cell { text.clone() } else { panic!("{cell:?} is no text") }
}

#[test]
fn a_replay_of_the_stored_events_gives_the_same_states_and_rows() {
    let mut kinds = BTreeSet::new();
    for seed in 0..20 {
        let mut replayed = State::default();
        for (at, rows, state) in any_log(seed) {
            let event = StackEvent::decode(&at.label, &at.event.payload().unwrap()).unwrap();
            assert_eq!(event, at.event, "seed {seed}");
            kinds.insert(at.label.kind.clone());
            assert_eq!(replayed.apply(&Envelope { event, ..at }).unwrap(), rows, "seed {seed}");
            assert_eq!(replayed, state, "seed {seed}");
        }
    }
    assert_eq!(kinds.len(), KINDS);
}

#[test]
fn the_projections_give_the_state_after_every_event() {
    for seed in 0..20 {
        let (log, mut tables, mut events) = (any_log(seed), ProjectedRows::default(), Vec::new());
        for (at, rows, state) in &log {
            tables.write(rows);
            events.push(at);
            assert_eq!(tables.load(&events), *state, "seed {seed}, event {}", at.seq);
            let Head { outputs, links, object_count, .. } = &state.head;
            assert_eq!(tables.names(Table::Outputs), outputs.keys().cloned().collect());
            assert_eq!(tables.names(Table::Claims), links.claims);
            assert_eq!(tables.names(Table::Imports), links.imports.all().map(Import::to_string).collect());
            assert_eq!(tables.of(Table::Deployments).count() as i64, state.next_deployment() - 1);
            assert_eq!(*object_count, state.open_deployment().is_none().then(|| state.objects.len()));
        }
    }
}

#[test]
fn a_replay_keeps_the_stored_label_of_an_upcast_event() {
    let label = EventLabel { kind: "deployment_resumed".into(), version: 1, if_unknown: IfUnknown::Keep };
    let (mut state, event) = (running(), StackEvent::decode(&label, r#"{"cause":"resume"}"#).unwrap());
    state.apply(&Envelope { label, ..next(&state, Some(1), event) }).unwrap();
    assert_eq!(state.head.kinds.get("deployment_resumed/1"), Some(&IfUnknown::Keep));
    assert!(!state.head.kinds.contains_key("deployment_resumed/2") && state.unknown_kinds().next().is_none());
}
