//! Gathers a plan's inputs, runs its DAG, retries, recovers and rolls back.

pub mod apply;
mod artifacts;
mod error;
pub mod exports;
mod keys;
pub mod member;
pub mod ops;
pub mod planning;
pub mod session;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::OnceCell;

pub use error::{EngineError, ErrorKind, Result, halted};
pub use keys::KeySource;
pub use ops::drift::DriftReport;
pub use ops::moves::MoveRequest;
pub use planning::offline::plan_offline;
pub use planning::proposal::Proposal;
pub use planning::request::{ChangeRequest, Point, RequestKind};
pub use planning::saved::SavedPlan;

use crate::ambient::Ambient;
use crate::ledger::{Ledger, Location, Observer, Store};
use crate::model::plan::MovePlan;
use crate::model::seal::Keyring;
use crate::model::state::{
    Inputs, Namespace, OnFailure, Operation, Outputs, Provenance, Record, Staging, State, Status,
};
use crate::provider::{ProviderConfig, Registry};

/// How many calls are under way at once, unless the user says.
pub const CONCURRENCY: usize = 32;

/// How the error of a deployment that was cancelled begins.
pub const CANCELLED: &str = "cancelled by";

/// The caller's future runs in `block_on`, and may block on a pipe or compute for long. Commits and heartbeats
/// go on meanwhile, on the one worker, so no spawned task may block. Work that blocks gets up to `helpers` threads.
pub fn runtime(helpers: usize) -> Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let built = builder.worker_threads(1).max_blocking_threads(helpers).enable_all().build();
    built.map_err(|error| EngineError::Failed(format!("cannot start: {error}")))
}

#[derive(Clone)]
pub struct Config {
    pub ledger: Location,
    pub providers: ProviderConfig,
    pub keys: KeySource,
    pub actor: String,
    /// A region that the user named for this command. A stack that is bound to another refuses it.
    pub region: Option<String>,
    /// The region of a new stack when none is named.
    pub default_region: String,
    /// The account that the stack must be in, if the user named one.
    pub account: Option<String>,
    /// What is given here replaces what the stack was given before.
    pub staging: Staging,
}

/// How a change is carried out, as opposed to what it is.
#[derive(Clone, Debug)]
pub struct ApplyOptions {
    pub concurrency: usize,
    /// How long to wait for a busy stack.
    pub wait: Duration,
    pub on_failure: OnFailure,
    pub provenance: Provenance,
}

/// What is put to the user before anything changes.
pub enum ApprovalRequest<'a> {
    Plan(&'a Proposal),
    /// The plans of a project's stacks, together.
    Estate(&'a crate::stacks::ProjectPlan),
    /// Settle and close the unfinished work of these stacks.
    Recoveries(&'a [State]),
    /// Change the records to what was found.
    Drift(&'a DriftReport),
    /// Settle the open calls of this state; then go on with its deployment, or close it.
    Recovery {
        state: &'a State,
        resuming: bool,
    },
    Move(&'a MovePlan),
    /// Stop tracking these, without deleting them.
    Discard {
        stack: &'a str,
        records: &'a [Arc<Record>],
    },
}

#[async_trait]
pub trait Reviewer: Send + Sync {
    /// An error refuses, and is what the command ends with.
    async fn review(&self, approval: ApprovalRequest<'_>) -> Result<()>;
}

/// How a change ended.
#[derive(Clone, Debug)]
pub struct DeploymentOutcome {
    pub stack: String,
    /// The deployment's number and operation. None if there was nothing to do.
    pub deployment: Option<(i64, Operation)>,
    pub status: Status,
    /// The first cause of a failure.
    pub error: Option<String>,
    /// The addresses with a call whose outcome is still not known.
    pub in_doubt: Vec<String>,
    /// One of those whose call is a create: the only kind that `discard` gives up without losing an object.
    pub create_in_doubt: Option<String>,
    /// The deployment that a rollback was to go back to.
    pub restores: Option<i64>,
    /// Whether a template has been applied in full, so that there is something to go back to.
    pub has_template: bool,
    pub outputs: Outputs,
    pub in_sandbox: bool,
    /// What was deployed, where that is known.
    pub inputs: Option<Arc<Inputs>>,
}

type StoreLayer = Box<dyn Fn(Box<dyn Store>) -> Box<dyn Store> + Send + Sync>;

pub struct Engine {
    pub config: Config,
    pub ambient: Ambient,
    pub observer: Observer,
    /// Once set, no new step starts, and the deployment is left for `resume`.
    pub interrupt: Arc<AtomicBool>,
    /// Wraps each store; the simulation injects its faults here.
    pub store_layer: StoreLayer,
    pub ledger: Arc<OnceCell<Ledger>>,
    /// Set where it works on one stack of a project.
    pub member: Option<member::ProjectMember>,
    /// The exports that CloudFormation answered for, which the ledger cannot vouch for.
    pub foreign_exports: Mutex<BTreeSet<(Namespace, String)>>,
}

/// The keys and providers of one operation.
pub struct Context {
    pub keys: Keyring,
    pub registry: Registry,
}

impl Engine {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            ambient: Ambient::system(),
            observer: Arc::new(|_| {}),
            interrupt: Arc::default(),
            store_layer: Box::new(|store| store),
            ledger: Arc::default(),
            member: None,
            foreign_exports: Mutex::default(),
        }
    }

    /// None if there is no ledger yet. Nothing is created.
    pub async fn ledger(&self) -> Result<Option<&Ledger>> {
        if !self.ledger.initialized()
            && let Some(ledger) = Ledger::open(&self.config.ledger).await?
        {
            let _ = self.ledger.set(ledger);
        }
        Ok(self.ledger.get())
    }

    /// The ledger, with the id of one of its stacks.
    pub async fn find_stack(&self, stack: &str) -> Result<(&Ledger, String)> {
        if let Some(ledger) = self.ledger().await?
            && let Some(id) = ledger.stack_id(stack).await?
        {
            return Ok((ledger, id));
        }
        Err(self.unknown_stack(stack).await)
    }

    /// A stack as it is now or, by folding its log, as it was at some point.
    pub async fn state_at(&self, stack: &str, at: Option<&Point>) -> Result<State> {
        let (ledger, id) = self.find_stack(stack).await?;
        let (state, when) = match at {
            None => (ledger.load(stack).await?.map(|(state, _)| state), String::new()),
            Some(Point::Deployment(number)) if ledger.deployment(&id, *number).await?.is_none() => {
                return Err(EngineError::refused(format!("stack {stack} has no deployment {number}")));
            }
            Some(Point::Deployment(number)) => (
                Some(ledger.replay(&id, |row| row.deployment.is_none_or(|own| own <= *number)).await?),
                String::new(),
            ),
            Some(Point::Time(time)) => {
                (Some(ledger.replay(&id, |row| row.recorded_at <= *time).await?), format!(" at {time}"))
            }
        };
        state
            .filter(State::exists)
            .ok_or_else(|| EngineError::refused(format!("stack {stack} did not exist{when}")))
    }

    async fn unknown_stack(&self, stack: &str) -> EngineError {
        let location = &self.config.ledger;
        let Some(ledger) = self.ledger.get() else {
            return EngineError::refused(format!(
                "there is no stack {stack}: there is no ledger at {location} yet"
            ));
        };
        let names = ledger.stacks().await.unwrap_or_default().into_iter().map(|summary| summary.stack);
        let distances = names
            .map(|name| (strsim::damerau_levenshtein(&name.to_lowercase(), &stack.to_lowercase()), name));
        match distances.min().filter(|(distance, _)| *distance <= 2) {
            Some((_, near)) => {
                EngineError::refused(format!("there is no stack {stack} in {location}; did you mean {near}?"))
            }
            None => EngineError::refused(format!(
                "there is no stack {stack} in {location}; `stackledger list --all` names those there are"
            )),
        }
    }

    /// Creates or migrates the ledger. Also returns the format that it had: 0 if it is new.
    pub async fn create_ledger(&self) -> Result<(&Ledger, i64)> {
        self.config.ledger.file().map(make_folder_for).transpose()?;
        let (ledger, found) = Ledger::create(&self.config.ledger).await?;
        Ok((self.ledger.get_or_init(async || ledger).await, found))
    }

    /// Keys are read anew each time, as the process that held the lease before may have made the first.
    pub async fn context(&self) -> Result<Context> {
        let (keys, registry) = match &self.member {
            Some(member) => (member.shared.keys.clone(), member.shared.registry.sibling(None)),
            None => {
                let known = match self.ledger.get() {
                    Some(ledger) => ledger.sealing_keys().await?,
                    None => Default::default(),
                };
                let keys = self.config.keys.keyring(known, !self.config.ledger.is_postgres())?;
                (keys.clone(), Registry::new(&self.config.providers, keys).map_err(EngineError::refused)?)
            }
        };
        if let Some(ledger) = self.ledger.get() {
            registry.read_contents_from(Arc::new(artifacts::contents::StoredContents::new(
                ledger.clone(),
                keys.clone(),
            )));
        }
        Ok(Context { keys, registry })
    }

    pub async fn close(&self) {
        if let Some(ledger) = self.ledger.get() {
            ledger.close().await;
        }
    }
}

/// Makes the folder of a ledger, sandbox or key file. Our own folder is kept out of git.
pub fn make_folder_for(file: &Path) -> Result<()> {
    let Some(folder) = file.parent().filter(|folder| !folder.as_os_str().is_empty()) else { return Ok(()) };
    let ignore = folder.join(".gitignore");
    let is_ours = folder.ends_with(".stackledger");
    let made = fs::create_dir_all(folder)
        .and_then(|()| if is_ours && !ignore.exists() { fs::write(ignore, "*\n") } else { Ok(()) });
    made.map_err(|error| {
        EngineError::Failed(format!("cannot make the folder for {}: {error}", file.display()))
    })
}
