//! Answers a template's lookups from the sandbox's own parameters and secrets.

use uuid::Uuid;

use super::invent::LIST_LENGTH;
use super::object::{Object, Shelf};
use super::{Sandbox, random};
use crate::model::lookup::Lookup;
use crate::model::schema::Schema;
use crate::model::state::StackRef;
use crate::model::value::{Map, Value};
use crate::provider::HandlerError;

const PARAMETER: &str = "AWS::SSM::Parameter";
const SECRET: &str = "AWS::SecretsManager::Secret";
/// Later than any that a CDK app asks for.
const BOOTSTRAP_VERSION: &str = "99";
const PASSWORD_LENGTH: usize = 32;
const LONGEST_PASSWORD: usize = 4096;

impl Sandbox {
    /// `None` if there is no such thing. Exports and stack outputs are in the ledger, not here.
    pub async fn look_up(
        &self,
        stack_ref: &StackRef,
        lookup: &Lookup,
    ) -> Result<Option<Value>, HandlerError> {
        let found = match lookup {
            Lookup::Ssm { name, version, .. } => self.parameter(stack_ref, name, version.as_deref()).await?,
            Lookup::Secret { id, stage, version } => {
                self.secret(stack_ref, id, stage.as_deref(), version.as_deref()).await?
            }
            Lookup::Zones { region } => {
                let region = if region.is_empty() { &stack_ref.region } else { region };
                let zones = ('a'..='z').take(LIST_LENGTH).map(|zone| Value::Text(format!("{region}{zone}")));
                Some(Value::List(zones.collect()))
            }
            Lookup::ValueOf { .. } | Lookup::AllOf { .. } => Some(Value::Unknown(format!("${{{lookup}}}"))),
            Lookup::Concealed(_)
            | Lookup::Export { .. }
            | Lookup::StackOutput { .. }
            | Lookup::Machine { .. }
            | Lookup::FileHash { .. }
            | Lookup::Asset { .. }
            | Lookup::CdkAssets { .. } => None,
        };
        Ok(found.map(|value| if lookup.is_secure() { value.concealed() } else { value }))
    }

    async fn parameter(
        &self,
        stack_ref: &StackRef,
        name: &str,
        version: Option<&str>,
    ) -> Result<Option<Value>, HandlerError> {
        let shelf = Shelf { stack_ref, type_name: PARAMETER };
        let name =
            name.strip_prefix("arn:").and_then(|arn| arn.split_once(":parameter")).map_or(name, |it| it.1);
        // Outside a hierarchy, SSM takes a name with or without its slash.
        let twin = name.strip_prefix('/').map_or_else(|| format!("/{name}"), str::to_owned);
        for spelling in [name, &twin].into_iter().take(if twin.rfind('/') > Some(0) { 1 } else { 2 }) {
            if let Some(object) = self.object(&shelf.object_key(&Value::text(spelling))?).await? {
                return Ok(numbered(object, version));
            }
        }
        Ok(public_parameter(stack_ref, name).map(Value::Text))
    }

    async fn secret(
        &self,
        stack_ref: &StackRef,
        id: &str,
        stage: Option<&str>,
        version: Option<&str>,
    ) -> Result<Option<Value>, HandlerError> {
        let shelf = Shelf { stack_ref, type_name: SECRET };
        let mut object = self.object(&shelf.object_key(&Value::text(id))?).await?;
        if object.is_none() {
            // An ARN may leave out its random ending.
            let name = id.split_once(":secret:").map_or(id, |(_, name)| name);
            let name_key = shelf.name_key(&Map::from_iter([("Name".to_owned(), Value::text(name))]))?;
            if let Some(key) = self.store.get(&name_key).await? {
                object = self.object(&key).await?;
            }
        }
        Ok(object.and_then(|object| match stage {
            None | Some("" | "AWSCURRENT") => numbered(object, version),
            Some("AWSPREVIOUS") => object.versions.into_iter().nth_back(1).map(|(_, value)| value),
            Some(_) => None,
        }))
    }
}

/// That version's value, or the current one.
fn numbered(object: Object, version: Option<&str>) -> Option<Value> {
    let wanted = |number: u64| version.is_none_or(|it| it.is_empty() || it.parse() == Ok(number));
    object.versions.into_iter().rfind(|(number, _)| wanted(*number)).map(|(_, value)| value)
}

fn public_parameter(stack_ref: &StackRef, name: &str) -> Option<String> {
    if name.starts_with("/cdk-bootstrap/") && name.ends_with("/version") {
        return Some(BOOTSTRAP_VERSION.to_owned());
    }
    let image =
        || format!("ami-{}", random::text(random::seed_from(name), &stack_ref.region, random::HEX, 17));
    name.starts_with("/aws/service/").then(image)
}

/// The value that a write gives a parameter or a secret, if it gives a new one.
pub(super) fn new_version(schema: &Schema, before: Option<&Map>, after: &Map) -> Option<Value> {
    let changed = |name: &str| {
        after.get(name).filter(|value| before.is_none_or(|it| !schema.same(name, it.get(name), Some(value))))
    };
    match schema.type_name() {
        PARAMETER => after.get("Value").cloned(),
        SECRET => {
            let generated = || changed("GenerateSecretString").map(generate_secret);
            changed("SecretString").cloned().or_else(generated).map(Value::concealed)
        }
        _ => None,
    }
}

/// Truly random: the object's seed is in the ledger for all to read.
fn generate_secret(recipe: &Value) -> Value {
    let setting = |name| recipe.get(name).and_then(Value::scalar);
    let is_on = |name| setting(name) == Some("true");
    let is_excluded = |c: &char| {
        setting("ExcludeCharacters").is_some_and(|excluded| excluded.contains(*c))
            || (c.is_ascii_uppercase() && is_on("ExcludeUppercase"))
            || (c.is_ascii_lowercase() && is_on("ExcludeLowercase"))
            || (c.is_ascii_digit() && is_on("ExcludeNumbers"))
            || (c.is_ascii_punctuation() && is_on("ExcludePunctuation"))
            || (*c == ' ' && !is_on("IncludeSpace"))
    };
    let alphabet: String = (' '..='~').filter(|c| !is_excluded(c)).collect();
    let alphabet = if alphabet.is_empty() { random::MIXED } else { &alphabet };
    let length = setting("PasswordLength").and_then(|it| it.parse().ok()).unwrap_or(PASSWORD_LENGTH);
    let password = random::text(Uuid::new_v4(), "password", alphabet, length.min(LONGEST_PASSWORD));
    match (setting("SecretStringTemplate").map(Value::parse_json), setting("GenerateStringKey")) {
        (Some(Ok(Value::Map(mut template))), Some(key)) => {
            template.insert(key.to_owned(), Value::Text(password));
            Value::Text(Value::Map(template).json_text())
        }
        _ => Value::Text(password),
    }
}
