//! Which provider serves which type, on each target.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::local::{self, Contents, ContentsSlot};
use super::sandbox::Sandbox;
use super::{ErrorCode, Provider, ProviderError, plugin, postgres};
use crate::lookup::Lookup;
use crate::schema::{Catalog, Schema};
use crate::seal::Keyring;
use crate::state::{Record, Site, Target};
use crate::value::Value;

const NESTED_STACK: &str = "AWS::CloudFormation::Stack";

/// Where the providers are.
#[derive(Clone, Default)]
pub struct Setup {
    pub sandbox: PathBuf,
    /// Added to each of the sandbox's writes, to rehearse how long a deployment takes.
    pub sandbox_latency: Duration,
    pub plugin_folders: Vec<PathBuf>,
    /// How long one call to a plugin may take, if not the default.
    pub plugin_timeout: Option<Duration>,
    /// Providers in this process, each with the JSON schema of the type that it serves.
    pub linked: Vec<(String, Arc<dyn Provider>)>,
}

pub struct Registry {
    pub catalog: Catalog,
    sandbox: Arc<Sandbox>,
    contents: ContentsSlot,
    /// Each live provider with its name, by type.
    live: HashMap<String, (&'static str, Arc<dyn Provider>)>,
}

/// A type's schema with the provider that serves it.
pub struct Served {
    pub schema: Arc<Schema>,
    pub provider: Arc<dyn Provider>,
}

impl Registry {
    /// An error says what is wrong with a plugin's folder.
    pub fn new(setup: &Setup, keys: Keyring) -> Result<Self, String> {
        let sandbox = Arc::new(Sandbox::new(setup.sandbox.clone(), keys).with_latency(setup.sandbox_latency));
        let mut registry =
            Self { catalog: Catalog::default(), sandbox, contents: Arc::default(), live: HashMap::new() };
        for (name, offers) in
            [("local", local::offers(&registry.contents)?), ("postgres", postgres::offers()?)]
        {
            offers.into_iter().for_each(|(schema, provider)| registry.serve(schema, name, provider));
        }
        for (schema, plugin) in plugin::discover(&setup.plugin_folders, setup.plugin_timeout)? {
            registry.serve(schema, "plugin", Arc::new(plugin));
        }
        for (schema, provider) in &setup.linked {
            registry.serve(Schema::parse(schema)?, "linked", provider.clone());
        }
        Ok(registry)
    }

    pub fn read_contents_from(&self, contents: Arc<dyn Contents>) {
        self.contents.get_or_init(|| contents);
    }

    /// Why an object cannot be changed from here, if it cannot.
    pub fn objection(&self, target: Target, record: &Record) -> Option<String> {
        self.live.get(&record.resource_type).filter(|_| target == Target::Live)?.1.objection(record)
    }

    fn serve(&mut self, schema: Schema, name: &'static str, provider: Arc<dyn Provider>) {
        self.live.insert(schema.type_name().to_owned(), (name, provider));
        self.catalog.register(schema);
    }

    /// The name of a type's provider, or why it has none and the way round that.
    pub fn provider_name(&self, target: Target, schema: &Schema) -> Result<String, (String, String)> {
        let kind = schema.type_name();
        match (target, self.live.get(kind)) {
            _ if kind == NESTED_STACK => Err((
                "nested stacks are not supported".into(),
                "deploy the child template as a stack of its own".into(),
            )),
            (Target::Sandbox, _) => Ok("sandbox".into()),
            (Target::Live, Some((name, _))) => Ok((*name).into()),
            (Target::Live, None) => Err((
                format!("no provider serves {kind} on the live target"),
                "rehearse with --target sandbox, or give a plugin for it with --providers".into(),
            )),
        }
    }

    pub fn served(&self, target: Target, resource_type: &str) -> Result<Served, ProviderError> {
        let provider: Option<Arc<dyn Provider>> = match target {
            Target::Sandbox => Some(self.sandbox.clone()),
            Target::Live => self.live.get(resource_type).map(|(_, provider)| provider.clone()),
        };
        let served = self
            .catalog
            .get(resource_type)
            .zip(provider)
            .map(|(schema, provider)| Served { schema, provider });
        served.ok_or_else(|| {
            let why =
                format!("no provider serves {resource_type}; give its plugin's folder with --providers");
            ProviderError::new(ErrorCode::Unavailable, why)
        })
    }

    /// None if there is no such thing.
    pub async fn look_up(&self, site: &Site, lookup: &Lookup) -> Result<Option<Value>, ProviderError> {
        match site.target {
            Target::Sandbox => self.sandbox.look_up(site, lookup).await,
            Target::Live => Err(ProviderError::new(
                ErrorCode::Unavailable,
                "the live target has no AWS provider to ask; pass the value as a parameter",
            )),
        }
    }

    pub async fn close(&self) {
        self.sandbox.close().await;
    }
}
