//! `types`

use clap::Args;
use serde_json::json;

use crate::app::{App, EngineError, Result, TypeCatalog};
use crate::cli::options::FormatFlag;
use crate::cli::terminal::{BOLD, clean, paint};
use crate::cli::{Exit, terminal};
use crate::model::schema::{PropertyDescription, Recreation, Schema};

const UNSERVED: &str = "none; sandbox only";

/// List the resource types, or describe one
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger types sqs --long\n  stackledger types AWS::SQS::Queue")]
pub struct TypesArgs {
    /// A type, or a part of the names to list
    #[arg(value_name = "TYPE")]
    name: Option<String>,
    /// List each type with what serves it on the live target
    #[arg(short, long)]
    long: bool,
    #[command(flatten)]
    format: FormatFlag,
}

impl TypesArgs {
    pub fn run(self, app: &App) -> Result<Exit> {
        let types = app.types()?;
        let (catalog, asked) = (types.schemas(), self.name.as_deref().unwrap_or_default());
        let mut names = catalog.names();
        let exact = names.iter().find(|name| name.eq_ignore_ascii_case(asked)).map_or(asked, String::as_str);
        if let Some(schema) = catalog.get(exact) {
            self.describe(&schema, &types);
            return Ok(Exit::Done);
        }
        // `AWS::SQS::Queu` is a slip, not a search for the names that contain it.
        let is_search = asked.split("::").filter(|part| !part.is_empty()).count() < 3;
        names.retain(|name| is_search && name.to_lowercase().contains(&asked.to_lowercase()));
        if names.is_empty() {
            let suggestion =
                catalog.suggest(asked).map(|near| format!("; did you mean {near}?")).unwrap_or_default();
            return Err(EngineError::refused(format!("there is no resource type {asked}{suggestion}")));
        }
        if self.long {
            self.list_with_providers(&names, &types)
        } else if self.format.is_json() {
            terminal::print_json(&names)
        } else {
            terminal::print(&terminal::clean_lines(&names.join("\n")))
        }
        Ok(Exit::Done)
    }

    fn list_with_providers(&self, names: &[String], types: &TypeCatalog) {
        let schemas = names.iter().filter_map(|name| types.schemas().get(name));
        let rows = schemas.map(|schema| (schema.type_name().to_owned(), types.provider_of(&schema)));
        if self.format.is_json() {
            let rows = rows.map(|(name, provider)| json!({"type_name": name, "provider": provider}));
            return terminal::print_json(&rows.collect::<Vec<_>>());
        }
        let rows = rows.map(|(name, provider)| vec![name, provider.unwrap_or_else(|| UNSERVED.into())]);
        terminal::print(&terminal::table(&["TYPE", "LIVE PROVIDER"], rows));
    }

    fn describe(&self, schema: &Schema, types: &TypeCatalog) {
        let (about, provider) = (schema.describe(), types.provider_of(schema));
        let detour = |name: &str| {
            types.provider_of_property(schema, name).filter(|own| Some(*own) != provider.as_deref())
        };
        if self.format.is_json() {
            let mut described = json!(about);
            described["provider"] = json!(provider);
            for (at, property) in about.properties.iter().enumerate() {
                if let Some(own) = detour(&property.name) {
                    described["properties"][at]["provider"] = json!(own);
                }
            }
            return terminal::print_json(&described);
        }
        let property = |property: &PropertyDescription| {
            let on_change = match property.recreation {
                Recreation::Never => "update",
                Recreation::Conditionally => "may replace",
                Recreation::Always => "replace",
            };
            let notes = [(property.required, "required"), (property.secret, "secret")]
                .into_iter()
                .filter(|(holds, _)| *holds);
            vec![
                property.name.clone(),
                property.shape.clone(),
                on_change.to_owned(),
                notes.map(|(_, note)| note).chain(detour(&property.name)).collect::<Vec<_>>().join(", "),
            ]
        };
        let facts = [
            format!("Live provider: {}", provider.as_deref().unwrap_or(UNSERVED)),
            format!("Identifier: {}", about.identifier.join(" | ")),
            format!("Ref gives: {}", about.ref_returns.join(" | ")),
            format!("Holds data: {}", if about.stateful { "yes" } else { "no" }),
            format!(
                "Replacement: {}",
                if about.deletes_first { "delete, then create" } else { "create, then delete" }
            ),
        ];
        terminal::print(&format!(
            "{}\n{}\n\n{}\n{}",
            paint(BOLD, &about.type_name),
            facts.map(|fact| clean(&fact).into_owned()).join("\n"),
            terminal::table(
                &["PROPERTY", "SHAPE", "A CHANGE NEEDS", "NOTES"],
                about.properties.iter().map(property)
            ),
            terminal::table(
                &["ATTRIBUTE", "SHAPE"],
                about
                    .attributes
                    .iter()
                    .map(|attribute| vec![attribute.name.clone(), attribute.shape.clone()])
            ),
        ));
    }
}
