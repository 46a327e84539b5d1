//! An object as the sandbox stores it, and the keys that it is found by.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::schema::{Schema, insert_dotted, overlay};
use crate::model::seal::{Keyring, sha256};
use crate::model::state::StackRef;
use crate::model::value::{Map, Value, at_dotted, from_stored, revealed_map, to_stored};
use crate::provider::{ErrorCode, HandlerError};

/// As many as SSM keeps.
const KEPT_VERSIONS: usize = 100;
/// Keys land all over their index, so the shorter they are, the fewer pages a commit writes.
const KEY_DIGITS: usize = 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Object {
    /// All that is made up for the object derives from this.
    pub seed: Uuid,
    pub properties: Map,
    /// Generated names and read-only attributes.
    pub made_up: Map,
    /// The key of the entry that reserves its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name_key: Option<String>,
    /// A parameter's or a secret's values by version number, the current one last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<(u64, Value)>,
}

impl Object {
    pub fn whole(&self) -> Map {
        let mut whole = self.made_up.clone();
        overlay(&mut whole, &self.properties);
        whole
    }

    /// What a real provider would report.
    pub fn model(&self, schema: &Schema) -> Map {
        let whole = self.whole();
        let part = |name| Some((name, at_dotted(&whole, name)?.clone()));
        let identifying =
            schema.identifier_names().iter().map(String::as_str).chain(schema.reference_names());
        let identifying: Vec<_> = identifying.filter_map(part).collect();
        let mut model = schema.without_write_only(whole);
        identifying.into_iter().for_each(|(name, value)| insert_dotted(&mut model, name, value));
        model
    }

    pub fn add_version(&mut self, value: Value) {
        let number = self.versions.last().map_or(1, |(last, _)| last + 1);
        self.versions.push((number, value));
        if self.versions.len() > KEPT_VERSIONS {
            self.versions.remove(0);
        }
    }

    fn values(&self) -> impl Iterator<Item = &Value> {
        self.properties.values().chain(self.made_up.values()).chain(self.versions.iter().map(|(_, it)| it))
    }

    pub fn encode(&self, keys: &Keyring) -> Result<String, HandlerError> {
        let refuse = |message| HandlerError::new(ErrorCode::Unavailable, message);
        self.values().try_for_each(|value| keys.seal(value)).map_err(|error| refuse(error.to_string()))?;
        to_stored(self).map_err(|error| refuse(error.to_string()))
    }

    pub fn decode(text: &str, keys: &Keyring) -> Result<Self, HandlerError> {
        let object: Self = from_stored(text).map_err(damaged)?;
        object.open(keys);
        Ok(object)
    }

    pub fn open(&self, keys: &Keyring) {
        self.values().for_each(|value| keys.open(value));
    }
}

pub(super) fn damaged(error: serde_json::Error) -> HandlerError {
    HandlerError::new(ErrorCode::InternalFailure, format!("an entry in the sandbox is damaged: {error}"))
}

/// The objects of one type in one environment, account and region.
#[derive(Clone, Copy)]
pub(super) struct Shelf<'a> {
    pub stack_ref: &'a StackRef,
    pub type_name: &'a str,
}

impl Shelf<'_> {
    pub fn object_key(self, physical_id: &Value) -> Result<String, HandlerError> {
        Ok(self.key("object", &physical_id.revealed()?))
    }

    pub fn name_key(self, name: &Map) -> Result<String, HandlerError> {
        Ok(self.key("name", &revealed_map(name)?))
    }

    /// A name may be secret, so only its hash is stored.
    fn key(self, kind: &str, name: &Value) -> String {
        let Self { stack_ref, type_name } = self;
        let (environment, account, region) =
            (stack_ref.environment(), stack_ref.account_id(), &stack_ref.region);
        let mut key = sha256([kind, environment, account, region, type_name, &name.json_text()].join("/"));
        key.truncate(KEY_DIGITS);
        key
    }
}
