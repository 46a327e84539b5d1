//! Plans, deploys and reads, on a thread of the engine's own.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;

use super::provider::Linked;
use super::{Deployment, Error, Event, Outcome, Plan, Provider, Request, public};
use crate::engine;
use crate::engine::{ApplyOptions, ApprovalRequest, Config, Engine, KeySource, Reviewer};
use crate::ledger::audit::{EventFilter, Feed};
use crate::ledger::{Location, Observer};
use crate::model::state::{OnFailure, Provenance, Staging};
use crate::provider::ProviderConfig;

/// As much as a program's main thread has: a template may nest 100 levels deep.
const STACK_BYTES: usize = 8 << 20;
/// Each call to a provider of the program's own takes one.
const HELPER_THREADS: usize = 512;

/// A ledger, with the providers and the key that go with it.
///
/// Its methods block. They may be called from any thread; in asynchronous code, use `spawn_blocking`.
/// Of the command's environment variables it reads only `STACKLEDGER_HOST` and `STACKLEDGER_PYTHON`. AWS is
/// reached by the SDK's usual chain.
#[derive(Clone)]
#[must_use]
pub struct Client {
    config: Config,
    observer: Observer,
}

impl Client {
    /// `ledger` is the path of a SQLite file or a `postgres://` URL, and `actor` is who acts, for the record.
    /// Nothing is opened yet.
    pub fn new(ledger: &str, actor: impl Into<String>) -> Result<Self, Error> {
        let config = Config {
            ledger: Location::parse(ledger).map_err(|error| public(error.into()))?,
            providers: ProviderConfig {
                sandbox: ".stackledger/sandbox.db".into(),
                ..ProviderConfig::default()
            },
            keys: KeySource::File(".stackledger/key".into()),
            actor: actor.into(),
            region: None,
            default_region: "us-east-1".into(),
            account: None,
            staging: Staging::default(),
        };
        Ok(Self { config, observer: Arc::new(|_| {}) })
    }

    /// The file of the keys that seal secrets, in place of `.stackledger/key`.
    pub fn key_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.config.keys = KeySource::File(path.into());
        self
    }

    /// The file that holds the sandbox's objects, in place of `.stackledger/sandbox.db`.
    pub fn sandbox_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.config.providers.sandbox = path.into();
        self
    }

    /// Adds a resource type. A fault in its schema refuses the next plan.
    pub fn provider(mut self, provider: impl Provider) -> Self {
        self.config.providers.linked.push((provider.schema(), Arc::new(Linked(Arc::new(provider)))));
        self
    }

    /// Is told each event of this client's deployments once it is committed. The deployment waits for it.
    pub fn on_event(self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        let observer: Observer =
            Arc::new(move |events| events.iter().for_each(|(row, _)| listener(&Event::of(row.clone()))));
        Self { observer, ..self }
    }

    /// Says what a deployment would do, and changes nothing.
    pub fn plan(&self, request: &Request) -> Result<Plan, Error> {
        self.run(async |engine| Ok(Plan::of(&engine.plan(&request.read()?).await?)))
    }

    /// Plans and, if `approve` agrees, deploys. A failure is rolled back.
    ///
    /// `approve` is the only guard, so look at [`Plan::data_at_risk`]. The stack is held while it runs.
    pub fn deploy(
        &self,
        request: &Request,
        approve: impl FnMut(&Plan) -> bool + Send + 'static,
    ) -> Result<Outcome, Error> {
        let apply_options = ApplyOptions {
            concurrency: engine::CONCURRENCY,
            wait: Duration::ZERO,
            on_failure: OnFailure::Rollback,
            provenance: Provenance { message: request.message.clone(), ..Provenance::default() },
        };
        self.run(async |engine| {
            let reviewer = Approver(Arc::new(Mutex::new(approve)));
            Ok(Outcome::of(engine.change(&request.read()?, &apply_options, &reviewer).await?))
        })
    }

    /// A stack's deployments, oldest first.
    pub fn history(&self, stack: &str) -> Result<Vec<Deployment>, Error> {
        self.run(async |engine| {
            let (ledger, id) = engine.find_stack(stack).await?;
            let rows = ledger.deployments_since(Some(&id), "").await?;
            Ok(rows.into_iter().map(Deployment::of).collect())
        })
    }

    /// A stack's log, oldest first.
    pub fn events(&self, stack: &str) -> Result<Vec<Event>, Error> {
        self.run(async |engine| {
            let (ledger, id) = engine.find_stack(stack).await?;
            let (mut feed, mut events) =
                (Feed::new(EventFilter { stack_id: Some(id), ..EventFilter::default() }), Vec::new());
            feed.refresh(ledger).await?;
            while let Some(row) = feed.next(ledger).await? {
                events.push(Event::of(row));
            }
            Ok(events)
        })
    }

    /// The engine needs a runtime with one thread, and the caller's thread may be in another runtime.
    fn run<T: Send>(&self, work: impl AsyncFnOnce(&Engine) -> engine::Result<T> + Send) -> Result<T, Error> {
        let on_its_thread = || {
            let mut engine = Engine::new(self.config.clone());
            engine.observer = self.observer.clone();
            engine::runtime(HELPER_THREADS)?.block_on(async {
                let done = work(&engine).await;
                engine.close().await;
                done
            })
        };
        std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, on_its_thread);
            let thread = thread
                .map_err(|error| public(engine::EngineError::Failed(format!("cannot start: {error}"))))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(public)
        })
    }
}

type Approve = dyn FnMut(&Plan) -> bool + Send;

struct Approver(Arc<Mutex<Approve>>);

#[async_trait]
impl Reviewer for Approver {
    async fn review(&self, approval: ApprovalRequest<'_>) -> engine::Result<()> {
        let plan = match approval {
            ApprovalRequest::Plan(proposal) => Plan::of(proposal),
            _ => Plan::of_recovery(),
        };
        let approve = self.0.clone();
        // On a thread of its own, so that the lease is renewed while it thinks.
        let asked =
            tokio::task::spawn_blocking(move || approve.lock().is_ok_and(|mut approve| approve(&plan)));
        if asked.await.unwrap_or_default() {
            Ok(())
        } else {
            Err(engine::EngineError::refused("the plan was not approved"))
        }
    }
}
