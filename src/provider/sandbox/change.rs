//! A create, update or delete: worked out from the call, then applied to the stored entries.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::invent::Inventor;
use super::lookups::new_version;
use super::object::{Object, Shelf, damaged};
use super::random::seed_from;
use super::store::SandboxEntries;
use crate::model::schema::{Identity, Schema, insert_dotted, overlay};
use crate::model::seal::Keyring;
use crate::model::state::Verb;
use crate::model::value::{Map, Value, at_dotted, from_stored, to_stored};
use crate::provider::{ErrorCode, HandlerError, WriteCall};

pub(super) struct SandboxChange {
    token: Uuid,
    /// The object, as a message names it.
    label: String,
    key: String,
    action: SandboxAction,
}

enum SandboxAction {
    Create { object: Object, overwrites: bool },
    Update(Update),
    Delete,
}

struct Update {
    properties: Map,
    /// The parts of the identifier that the properties do not give.
    kept: Map,
    new_key: String,
    /// The name's new key, if the name changes.
    renamed: Option<Option<String>>,
    version: Option<Value>,
}

/// What a token was answered, kept for when it comes again.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Receipt<O> {
    /// The object, unless it was deleted.
    Done(Option<O>),
    Refused {
        code: String,
        message: String,
    },
}

impl SandboxChange {
    pub fn of(call: WriteCall<'_>) -> Result<Self, HandlerError> {
        let record = &call.intent.record;
        let shelf = Shelf { stack_ref: call.stack_ref, type_name: call.schema.type_name() };
        let existing = &call.previous.unwrap_or(record).physical_id;
        let (physical_id, action) = match call.intent.verb {
            Verb::Create => creation(call, shelf)?,
            Verb::Update => (existing.clone(), SandboxAction::Update(update(call, shelf)?)),
            Verb::Delete => (record.physical_id.clone(), SandboxAction::Delete),
        };
        let name = call.schema.name_property().and_then(|name| record.properties.get(name));
        let label = format!("{} {}", shelf.type_name, name.unwrap_or(&physical_id));
        Ok(Self { token: call.intent.token, label, key: shelf.object_key(&physical_id)?, action })
    }

    fn token_key(&self) -> String {
        format!("token/{}", self.token)
    }

    /// The keys of the entries that `apply` looks at.
    pub fn reads(&self) -> Vec<String> {
        let mut keys = vec![self.token_key(), self.key.clone()];
        match &self.action {
            SandboxAction::Create { object, .. } => keys.extend(object.name_key.clone()),
            SandboxAction::Update(update) => {
                keys.extend(update.renamed.clone().flatten().into_iter().chain([update.new_key.clone()]));
            }
            SandboxAction::Delete => {}
        }
        keys
    }

    /// The object afterwards, unless it was deleted. A token acts only the first time.
    pub fn apply(self, entries: &mut SandboxEntries, keys: &Keyring) -> Result<Option<Object>, HandlerError> {
        let token_key = self.token_key();
        if let Some(receipt) = entries.get(&token_key) {
            return match from_stored::<Receipt<Object>>(receipt).map_err(damaged)? {
                Receipt::Done(object) => Ok(object.inspect(|object| object.open(keys))),
                Receipt::Refused { code, message } => {
                    Err(HandlerError::new(ErrorCode::parse(&code), message))
                }
            };
        }
        let mut answer = self.act(entries, keys);
        let receipt = match &mut answer {
            Ok(None) => Receipt::Done(None),
            Ok(Some(object)) => {
                object.versions.clear();
                Receipt::Done(Some(&*object))
            }
            Err(error) if error.code == ErrorCode::Unavailable => return answer,
            Err(error) => Receipt::Refused { code: error.code.to_string(), message: error.message.clone() },
        };
        entries.put(token_key, to_stored(&receipt).map_err(damaged)?);
        answer
    }

    /// Everything that can fail comes before the first change to the entries.
    fn act(self, entries: &mut SandboxEntries, keys: &Keyring) -> Result<Option<Object>, HandlerError> {
        let Self { label, key, action, .. } = self;
        let taken = || HandlerError::new(ErrorCode::AlreadyExists, format!("{label} already exists"));
        let stored = |entries: &SandboxEntries| match entries.get(&key) {
            Some(text) => Object::decode(text, keys),
            None => Err(HandlerError::new(ErrorCode::NotFound, format!("{label} does not exist"))),
        };
        let is_held = |entries: &SandboxEntries, name_key: &Option<String>| {
            name_key.as_ref().and_then(|name_key| entries.get(name_key)).is_some_and(|holder| holder != key)
        };
        let (new_key, object, old_name_key) = match action {
            SandboxAction::Create { object, overwrites } => {
                if (entries.get(&key).is_some() && !overwrites) || is_held(entries, &object.name_key) {
                    return Err(taken());
                }
                (key.clone(), object, None)
            }
            SandboxAction::Update(update) => {
                let mut object = stored(entries)?;
                let displaces = update.new_key != key && entries.get(&update.new_key).is_some();
                if displaces || update.renamed.as_ref().is_some_and(|name_key| is_held(entries, name_key)) {
                    return Err(taken());
                }
                let old_name_key =
                    update.renamed.and_then(|new| std::mem::replace(&mut object.name_key, new));
                object.properties = update.properties;
                overlay(&mut object.made_up, &update.kept);
                update.version.into_iter().for_each(|value| object.add_version(value));
                (update.new_key, object, old_name_key)
            }
            SandboxAction::Delete => {
                let name_key = stored(entries)?.name_key;
                name_key.into_iter().chain([key]).for_each(|key| entries.remove(key));
                return Ok(None);
            }
        };
        let text = object.encode(keys)?;
        old_name_key.into_iter().chain([key]).for_each(|key| entries.remove(key));
        if let Some(name_key) = &object.name_key {
            entries.put(name_key.clone(), new_key.clone());
        }
        entries.put(new_key, text);
        Ok(Some(object))
    }
}

fn identify(schema: &Schema, model: &Map) -> Result<Identity, HandlerError> {
    schema.identify(model).map_err(|message| HandlerError::new(ErrorCode::InvalidRequest, message))
}

/// A name that is the identifier needs no entry of its own.
fn name_key(shelf: Shelf, name: Option<Map>, identity: &Identity) -> Result<Option<String>, HandlerError> {
    name.filter(|name| *name != identity.identifier).map(|name| shelf.name_key(&name)).transpose()
}

fn creation(call: WriteCall<'_>, shelf: Shelf) -> Result<(Value, SandboxAction), HandlerError> {
    let (schema, record) = (call.schema, &call.intent.record);
    let mut object = Object {
        seed: record.object.0,
        properties: record.properties.clone(),
        made_up: call.intent.generated.clone(),
        ..Object::default()
    };
    let mut given = object.whole();
    let name = schema.fixed_name(&given);
    if let Some(name) = name.as_ref().filter(|_| schema.is_attachment()) {
        // Whatever is attached to one parent gets the same ids.
        object.seed = seed_from(&shelf.name_key(name)?);
    }
    let invented = Inventor::new(call.stack_ref, schema, &record.address, object.seed, &given).at_creation();
    overlay(&mut object.made_up, &invented);
    overlay(&mut given, &invented);
    let identity = identify(schema, &given)?;
    object.name_key = name_key(shelf, name, &identity)?;
    new_version(schema, None, &record.properties).into_iter().for_each(|value| object.add_version(value));
    Ok((identity.physical_id, SandboxAction::Create { object, overwrites: schema.is_attachment() }))
}

fn update(call: WriteCall<'_>, shelf: Shelf) -> Result<Update, HandlerError> {
    let (schema, properties) = (call.schema, &call.intent.record.properties);
    let previous = call.previous.unwrap_or(&call.intent.record);
    let names = schema.identifier_names();
    let mut kept = Map::new();
    for name in names.iter().filter(|name| !schema.is_writable(name) || at_dotted(properties, name).is_none())
    {
        let was_dropped = names.len() > 1 && at_dotted(&previous.properties, name).is_some();
        if let Some(value) = at_dotted(&previous.identifier, name).filter(|_| !was_dropped) {
            insert_dotted(&mut kept, name, value.clone());
        }
    }
    let mut model = kept.clone();
    overlay(&mut model, properties);
    let identity = identify(schema, &model)?;
    let name = schema.fixed_name(properties);
    let is_renamed = name != schema.fixed_name(&previous.properties);
    Ok(Update {
        properties: properties.clone(),
        kept,
        new_key: shelf.object_key(&identity.physical_id)?,
        renamed: is_renamed.then(|| name_key(shelf, name, &identity)).transpose()?,
        version: new_version(schema, Some(&previous.properties), properties),
    })
}
