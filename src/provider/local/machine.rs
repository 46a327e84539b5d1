//! Which host this is, and what a template's relative paths mean on it.

use std::env;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use crate::model::lookup::Lookup;
use crate::model::schema::{PropertyError, RuleContext, respelt};
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::controller::model;

/// A container or a laptop, whose name changes, can be given a steady one.
static HOST: LazyLock<String> = LazyLock::new(|| {
    let named = env::var("STACKLEDGER_HOST").ok().filter(|name| !name.is_empty());
    named.or_else(|| whoami::hostname().ok()).unwrap_or_else(|| "localhost".into())
});

/// The answer to `Lookup::Machine`.
pub fn describe_machine(template: &str) -> Result<Value, String> {
    let parent = Path::new(template).parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = parent.unwrap_or(Path::new(".")).canonicalize().map_err(|error| error.to_string())?;
    let folder = folder.to_str().ok_or("the name of its folder is not UTF-8")?;
    let home = env::home_dir().filter(|home| home.is_absolute());
    let home = home.as_deref().and_then(Path::to_str).map_or(Value::Null, Value::text);
    Ok(Value::Map(model([("Host", Value::text(&*HOST)), ("Folder", Value::text(folder)), ("Home", home)])))
}

pub fn objection(record: &Record) -> Option<String> {
    let theirs = record.properties.get("Host")?.scalar().filter(|host| *host != *HOST)?;
    Some(format!(
        "it is on the host {theirs}, and this is {}; run this there or, if this is that machine under a new \
         name, set STACKLEDGER_HOST={theirs}",
        *HOST
    ))
}

/// The machine as it was when the template was first planned.
pub struct Machine(Value);

impl Machine {
    /// Adds `Host` to the properties. None offline, where paths stay as they are written.
    pub fn bind(properties: &mut Map, around: &RuleContext<'_>) -> Result<Option<Self>, PropertyError> {
        let answer = (around.look_up)(Lookup::Machine { template: around.template.to_owned() })
            .map_err(|why| PropertyError::new("Host", format!("is not known: {why}")))?;
        let Some(host) = answer.get("Host") else { return Ok(None) };
        properties.insert("Host".into(), host.clone());
        Ok(Some(Self(answer)))
    }

    pub fn folder(&self) -> &str {
        self.0.get("Folder").and_then(Value::scalar).unwrap_or("/")
    }

    pub fn absolute(&self, property: &'static str, path: &str) -> Result<String, PropertyError> {
        let whole = match Path::new(path).strip_prefix("~") {
            Ok(rest) => {
                let homeless = || PropertyError::new(property, "starts with ~, but HOME is not set");
                Path::new(self.0.get("Home").and_then(Value::scalar).ok_or_else(homeless)?).join(rest)
            }
            Err(_) => Path::new(self.folder()).join(path),
        };
        Ok(tidy(&whole))
    }

    pub fn make_absolute(&self, properties: &mut Map, property: &'static str) -> Result<(), PropertyError> {
        if let Some(value) = properties.get_mut(property)
            && let Some(path) = value.scalar()
        {
            *value = respelt(value, self.absolute(property, path)?);
        }
        Ok(())
    }
}

/// An absolute path without `.`, `..` or spare slashes. The disk is not asked.
pub fn tidy(path: &Path) -> String {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = tidied.pop(),
            other => tidied.push(other),
        }
    }
    tidied.to_string_lossy().into_owned()
}
