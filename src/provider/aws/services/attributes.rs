//! The maps of text in which SNS and SQS keep their settings, under the names of the properties.

use std::collections::HashMap;

use super::policy::as_written;
use super::values::{document, from_document, invalid, known, parsed};
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::controller::{Result, WriteContext};

pub type Texts = HashMap<String, String>;

pub enum AttributeForm {
    Text,
    /// A number, a boolean or a document.
    Json,
    /// A document in which order and the types of scalars mean nothing.
    Policy,
}

/// Each attribute's name, its form, and the text that takes it back to its default.
pub struct Attributes(pub &'static [(&'static str, AttributeForm, &'static str)]);

impl Attributes {
    /// AWS leaves out many of those that have their default.
    pub fn read(&self, found: &Texts, record: &Record) -> Map {
        let values = self.0.iter().filter_map(|(name, form, default)| {
            let recorded = record.properties.get(*name);
            let value = match (found.get(*name).filter(|text| !text.is_empty()), form) {
                (None, _) => recorded.filter(|it| it.scalar().unwrap_or(&it.shown()) == *default)?.clone(),
                (Some(text), AttributeForm::Text) => Value::text(text),
                (Some(text), AttributeForm::Json) => from_document(text),
                (Some(text), AttributeForm::Policy) => as_written(text, recorded),
            };
            Some(((*name).to_owned(), value))
        });
        values.collect()
    }

    /// Those of a create. A switch that is off by default is left out, as only FIFO objects know some.
    pub fn initial(&self, wanted: &Map) -> Result<Texts> {
        let mut texts = Texts::new();
        for (name, _, default) in self.0 {
            let text = document(wanted, name)?.filter(|text| !(text == "false" && *default == "false"));
            texts.extend(text.map(|text| ((*name).to_owned(), text)));
        }
        Ok(texts)
    }

    /// What an update has to set, in the order of the table.
    pub fn changes(&self, job: &WriteContext<'_>, found: &Map) -> Result<Vec<(&'static str, String)>> {
        let mut changes = Vec::new();
        for (name, _, default) in self.0.iter().filter(|(name, ..)| job.changes(name, found)) {
            let text = document(&job.wanted, name)?.unwrap_or_else(|| (*default).to_owned());
            let mut earlier = found.get(*name).into_iter().chain(job.removable(name));
            if text != *default || earlier.any(|value| value.scalar() != Some(default)) {
                changes.push((*name, text));
            }
        }
        Ok(changes)
    }
}

pub fn check_fifo_name(record: &Record, name: &str, switch: &str) -> Result<()> {
    let is_fifo = parsed(&record.properties, switch)?.unwrap_or(false);
    match known(record, name)? {
        Some(given) if given.ends_with(".fifo") != is_fifo => {
            Err(invalid(format!("the {name} {given} must end in .fifo if, and only if, {switch} is true")))
        }
        _ => Ok(()),
    }
}
