//! A deterministic simulation: random deployments with provider faults, failed appends and crashes, on
//! in-memory SQLite with a paused clock. A seed and a cut reproduce a run, event hashes included.

mod cloud;
mod sketch;
mod store;
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::ambient::Ambient;
use crate::app::{App, Approver, Change, ChangeOptions, Proposal};
use crate::engine::gate::Consent;
use crate::engine::{
    ApplyOptions, ChangeRequest, Config, DeploymentOutcome, Engine, EngineError, KeySource, RequestKind,
    Result,
};
use crate::ledger::{Ledger, LedgerError, Location};
use crate::model::point::Point;
use crate::model::seal::Key;
use crate::model::state::{OnFailure, PlanOptions, Provenance, State, Status, cells};
use crate::model::template::{Document, SourceFile};
use crate::model::value::Map;
use crate::provider::{ProviderConfig, ResourceProvider};
use cloud::{Cloud, NAMED, THING};
use sketch::Sketch;
use store::{CommitFault, FaultInjector, FaultyStore};

const STACK: &str = "sim";

type Verdict = Result<(), String>;

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

struct Yes;

#[async_trait]
impl Approver for Yes {
    fn asks_a_person(&self) -> bool {
        false
    }

    async fn review(&self, _: &Proposal) -> Result<Consent> {
        Ok(Consent::AnyDataLoss)
    }
}

enum SimulatedCommand {
    Change(Box<ChangeRequest>, OnFailure),
    Resume,
}

struct Simulation {
    chance: StdRng,
    ambient: Ambient,
    cloud: Arc<Cloud>,
    faults: Arc<FaultInjector>,
    /// Keeps the in-memory database alive from one process to the next.
    ledger: Ledger,
    /// The sketch that each good deployment applied.
    releases: BTreeMap<i64, Sketch>,
    /// The rare things that this run has seen, so that a test can prove that they happen.
    seen: BTreeSet<String>,
}

impl Simulation {
    async fn new(seed: u64, cut: Option<(usize, CommitFault)>) -> Self {
        let (ledger, _) = Ledger::create(&Location::Memory(uuid::Uuid::new_v4().to_string())).await.unwrap();
        Self {
            chance: StdRng::seed_from_u64(seed),
            ambient: Ambient::seeded(!seed),
            cloud: Arc::new(Cloud::new(seed.rotate_left(32) ^ 1)),
            faults: Arc::new(FaultInjector { cut, ..FaultInjector::default() }),
            ledger,
            releases: BTreeMap::new(),
            seen: BTreeSet::new(),
        }
    }

    fn process(&self) -> Engine {
        let linked =
            [THING, NAMED].map(|kind| (cloud::schema(kind), self.cloud.clone() as Arc<dyn ResourceProvider>));
        let mut engine = Engine::new(Config {
            ledger: self.ledger.location().clone(),
            account: None,
            staging: Default::default(),
            providers: ProviderConfig { linked: linked.into(), ..ProviderConfig::default() },
            keys: KeySource::Inline(Key::new([7; 32]).encoded()),
            actor: "simulation".into(),
            region: None,
            default_region: "us-east-1".into(),
        });
        let (faults, cloud) = (self.faults.clone(), self.cloud.clone());
        engine.ambient = self.ambient.clone();
        engine.store_layer = Arc::new(move |real| {
            Box::new(FaultyStore { real, faults: faults.clone(), cloud: cloud.clone(), dropped: 0.into() })
        });
        engine
    }

    /// Runs a command in a process of its own. None if that was refused, died or lost its ledger.
    async fn run(
        &mut self,
        title: &str,
        command: SimulatedCommand,
    ) -> Result<Option<DeploymentOutcome>, String> {
        self.cloud.world().trace.push(title.to_owned());
        let engine = self.process();
        let on_failure = if let SimulatedCommand::Change(_, on_failure) = command {
            on_failure
        } else {
            OnFailure::Rollback
        };
        let concurrency = [1, 2, 32][self.chance.random_range(0..3)];
        let apply_options =
            ApplyOptions { concurrency, wait: Duration::ZERO, on_failure, provenance: Provenance::default() };
        let (app, options) =
            (App::over(engine), ChangeOptions { apply: apply_options, ..ChangeOptions::default() });
        let change = match command {
            SimulatedCommand::Change(request, _) => Change::Stack(*request),
            SimulatedCommand::Resume => Change::Resume(STACK.into()),
        };
        let work = async {
            app.change(&change, &options, &Yes).await.map(|it| it.outcomes().next().unwrap().clone())
        };
        let ended = tokio::select! {
            biased;
            () = self.faults.process_died.notified() => None,
            ended = work => Some(ended),
        };
        app.close().await;
        if ended.is_none() {
            self.ledger.execute("UPDATE leases SET expires_at = 0", cells![]).await.unwrap();
        }
        self.cloud.world().trace.push(format!(
            "=> {:?}",
            ended.as_ref().map(|ended| ended.as_ref().map(|it| (it.status, &it.error)))
        ));
        match ended {
            Some(Ok(conclusion)) => {
                self.seen.insert(conclusion.status.name().to_owned());
                self.seen.extend((!conclusion.in_doubt.is_empty()).then(|| "in doubt".to_owned()));
                Ok(Some(conclusion))
            }
            None
            | Some(Err(EngineError::Refused(_) | EngineError::UnknownStack(_) | EngineError::Denied(_))) => {
                Ok(None)
            }
            Some(Err(
                EngineError::Ledger(LedgerError::Database(cause))
                | EngineError::Halted { cause: LedgerError::Database(cause), .. },
            )) if cause == "injected" => Ok(None),
            Some(Err(error)) => Err(error.to_string()),
        }
    }

    async fn state(&self) -> State {
        self.ledger.load(STACK).await.unwrap().map(|(state, _)| state).unwrap_or_default()
    }

    /// The objects in the world that are the stack's, by id.
    fn ours(&self) -> BTreeMap<String, Map> {
        let world = self.cloud.world();
        world
            .objects
            .iter()
            .filter(|(id, _)| !world.foreign.contains(*id))
            .map(|(id, object)| (id.clone(), object.clone()))
            .collect()
    }

    /// Holds whenever no process is running.
    async fn check(&self) -> Verdict {
        let (state, ours) = (self.state().await, self.ours());
        let broken = self.cloud.world().broken_rules.join("; ");
        ensure(broken.is_empty(), || broken.clone())?;
        let tracked = state
            .objects
            .all()
            .map(|tracked| (tracked.record.physical_id.to_string(), tracked.record.properties.clone()));
        let tracked: BTreeMap<String, Map> = tracked.collect();
        ensure(tracked.len() == state.objects.len(), || "two records hold one object".into())?;
        let ids: BTreeSet<&String> = tracked.keys().chain(ours.keys()).collect();
        let differing = ids.into_iter().filter(|id| tracked.get(*id) != ours.get(*id)).count();
        ensure(differing <= state.intents.len(), || {
            format!("the ledger has {tracked:?}\nand the world {ours:?}")
        })
    }

    async fn check_replay(&self) -> Verdict {
        let state = self.state().await;
        let replayed = self
            .ledger
            .replay(&state.head.stack_ref.stack_id.to_string(), |_| true)
            .await
            .map_err(|error| error.to_string())?;
        ensure(replayed == state, || format!("a replay gives {replayed:?}\nand the projections {state:?}"))
    }

    fn request(kind: RequestKind, options: PlanOptions) -> Box<ChangeRequest> {
        Box::new(ChangeRequest {
            stack: STACK.into(),
            target: None,
            kind,
            parameters: BTreeMap::new(),
            options,
            takeover: None,
            protect: false,
        })
    }

    async fn deploy(
        &mut self,
        sketch: &Sketch,
        mut moves: BTreeMap<String, String>,
        on_failure: OnFailure,
    ) -> Result<Option<Status>, String> {
        let state = self.state().await;
        let same_type = |from: &String, to: &String| {
            let wanted = sketch
                .items
                .iter()
                .find(|item| item.address == *to)
                .map(|item| if item.name.is_some() { NAMED } else { THING });
            state.objects.at(from).is_some_and(|record| Some(record.resource_type.as_str()) == wanted)
        };
        moves.retain(|from, to| same_type(from, to));
        let named = sketch.items.iter().filter(|item| item.name.is_some());
        let options = PlanOptions {
            moves,
            delete_first: named.map(|item| item.address.clone()).collect(),
            ..PlanOptions::default()
        };
        let template = sketch.template();
        let title = format!("deploy {on_failure:?} {:?} {template}", options.moves);
        let document =
            Arc::new(Document::parse(SourceFile::decode("sim.json", template.as_bytes()).unwrap()).unwrap());
        self.aim_for(
            sketch,
            &title,
            Self::request(RequestKind::Deploy { document, tags: None }, options),
            on_failure,
        )
        .await
    }

    /// Runs a change, perhaps resumes it, and holds the world to what its status promises.
    async fn aim_for(
        &mut self,
        sketch: &Sketch,
        title: &str,
        request: Box<ChangeRequest>,
        on_failure: OnFailure,
    ) -> Result<Option<Status>, String> {
        let (before, world_before) = (self.state().await, self.ours());
        let mut conclusion = self.run(title, SimulatedCommand::Change(request, on_failure)).await?;
        self.check().await?;
        let is_its_own =
            |state: &State| state.open_deployment().is_some_and(|open| open.started_seq > before.seq);
        if conclusion.is_none() && is_its_own(&self.state().await) && self.chance.random_bool(0.6) {
            self.seen.extend(
                self.state().await.open_deployment().map(|open| format!("resumed in {:?}", open.phase)),
            );
            conclusion = self.run("resume", SimulatedCommand::Resume).await?;
            self.check().await?;
        }
        let Some(DeploymentOutcome { status, deployment, in_doubt, .. }) = conclusion else {
            return Ok(None);
        };
        let (state, ours) = (self.state().await, self.ours());
        if status == Status::Succeeded && in_doubt.is_empty() {
            let expected = sketch.expected(&state.objects);
            ensure(ours == expected, || {
                format!("the template wants {expected:?}\nand the world has {ours:?}")
            })?;
            self.releases.extend(deployment.map(|(number, _)| (number, sketch.clone())));
        }
        if status == Status::RolledBack && before.intents.is_empty() {
            let addresses =
                |state: &State| state.objects.live().map(|record| record.address.clone()).collect::<Vec<_>>();
            ensure(addresses(&state) == addresses(&before), || "the undo left other resources".into())?;
            // Only what was deleted ahead of its replacement may come back as another object.
            let lost_any = before.objects.all().any(|old| state.objects.get(old.record.object).is_none());
            ensure(lost_any || ours == world_before, || {
                format!("the undo left {ours:?}\nof {world_before:?}")
            })?;
            self.seen.extend(lost_any.then(|| "recreated by an undo".to_owned()));
        }
        Ok(Some(status))
    }

    async fn destroy(&mut self) -> Result<Option<Status>, String> {
        self.aim_for(
            &Sketch::default(),
            "destroy",
            Self::request(RequestKind::Destroy, PlanOptions::default()),
            OnFailure::Rollback,
        )
        .await
    }

    /// Random commands in a faulty world; then, in a sound one, a fix-forward deploy and a destroy.
    async fn live_through_faults(&mut self) -> Verdict {
        let mut sketch = Sketch::default();
        for round in 0..self.chance.random_range(3..6) {
            self.cloud.world().fault_rate =
                if round == 0 { 0.05 } else { [0.0, 0.3, 0.4, 0.7][self.chance.random_range(0..4)] };
            let on_failure = if self.chance.random_bool(0.3) { OnFailure::Stop } else { OnFailure::Rollback };
            let release = self.releases.clone().into_iter().nth(self.chance.random_range(0..8));
            if let Some((number, earlier)) = release {
                let request = Self::request(
                    RequestKind::Rollback(Some(Point::Deployment(number))),
                    PlanOptions::default(),
                );
                self.aim_for(&earlier, &format!("rollback to {number}"), request, on_failure).await?;
            } else if self.chance.random_bool(0.05) {
                self.destroy().await?;
            } else {
                let moves = sketch.change(&mut self.chance, true);
                self.deploy(&sketch, moves, on_failure).await?;
            }
        }
        self.cloud.world().fault_rate = 0.0;
        sketch.free_the_taken_name();
        let mut status = None;
        // The cut may fall in these commands too, and what recovery settles may call for other flags.
        for _ in 0..3 {
            if status != Some(Status::Succeeded) {
                status = self.deploy(&sketch, BTreeMap::new(), OnFailure::Rollback).await?;
            }
        }
        ensure(status == Some(Status::Succeeded), || format!("a fix-forward deploy ended as {status:?}"))?;
        if self.destroy().await?.is_none() {
            self.destroy().await?;
        }
        let (state, ours) = (self.state().await, self.ours());
        ensure(ours.is_empty() && state.objects.len() == 0 && !state.needs_recovery(), || {
            format!("a destroy left {ours:?}")
        })?;
        let reasons = self
            .ledger
            .fetch("SELECT DISTINCT coalesce(reason, kind) AS word FROM changes", cells![])
            .await
            .unwrap();
        self.seen.extend(reasons.iter().map(|row| row.get::<String>("word").unwrap()));
        self.check_replay().await
    }
}
