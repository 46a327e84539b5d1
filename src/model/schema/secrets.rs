//! The properties that are secret, and those that a read never returns.

use super::Schema;
use super::aws_facts::{self, Fact};
use super::paths::edit;
use crate::model::state::COMPANION_KEY;
use crate::model::value::{Map, Value};

/// The paths in a model that show an id which is a credential.
pub(super) fn secret_ids(type_name: &str) -> Vec<Vec<String>> {
    let listed = aws_facts::of(type_name).find_map(|fact| match fact {
        Fact::SecretId(names) => Some(names),
        _ => None,
    });
    let reference = listed.map(|_| vec![COMPANION_KEY.to_owned(), "Ref".to_owned()]);
    listed.unwrap_or_default().iter().map(|name| vec![name.to_string()]).chain(reference).collect()
}

impl Schema {
    /// The paths of secret properties and attributes. `*` stands for every element.
    pub fn secret_paths(&self) -> &[Vec<String>] {
        &self.secrets
    }

    /// Whether a provider may answer with a secret that the template did not give.
    pub fn has_secret_attributes(&self) -> bool {
        self.secrets.iter().any(|secret| self.read_only.iter().any(|path| secret.starts_with(path)))
    }

    /// Whether a top-level property is, or holds, a part of the primary identifier.
    pub fn identifies(&self, name: &str) -> bool {
        self.identifier_names().iter().any(|part| part.split('.').next() == Some(name))
    }

    pub fn conceal_model(&self, mut model: Map) -> Map {
        for path in &self.secrets {
            edit(&mut model, path, &mut |value| *value = std::mem::take(value).concealed());
        }
        model
    }

    pub fn without_write_only(&self, mut properties: Map) -> Map {
        for path in &self.write_only {
            edit(&mut properties, path, &mut |value| *value = Value::Null);
        }
        properties
    }
}
