//! Planning with no ledger, no keys and no calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::loader::TemplateLoader;
use crate::engine::core::Engine;
use crate::engine::error::{EngineError, Result};
use crate::model::desired::Answers;
use crate::model::plan::{ActionPlan, Goal, Planner, TemplateGoal, Unplanned};
use crate::model::schema::Catalog;
use crate::model::seal::{Keyring, SealError};
use crate::model::state::{PlanOptions, State};
use crate::model::template::Document;
use crate::model::value::{Map, Value};
use crate::provider::Registry;

impl Engine {
    /// The providers, for their schemas and names alone.
    pub fn offline_registry(&self) -> Result<Registry> {
        let no_keys = Keyring::new(Vec::new(), || Err(SealError::NoKey("nothing is sealed offline".into())));
        Registry::new(&self.config.providers, no_keys).map_err(EngineError::refused)
    }
}

/// Parameters with no value, the account, the region and every lookup are unknown.
pub async fn plan_offline(
    document: Arc<Document>,
    parameters: &BTreeMap<String, Option<String>>,
    options: &PlanOptions,
    state: &State,
    catalog: &Catalog,
) -> Result<ActionPlan> {
    let given = parameters
        .iter()
        .filter_map(|(name, value)| Some((name.clone(), Value::text(value.as_ref()?))))
        .collect();
    let mut goal =
        Goal::Template(TemplateGoal { given, ..TemplateGoal::new(document, Map::new(), BTreeMap::new()) });
    loop {
        let answers = Answers::new();
        let planned = Planner {
            state,
            catalog,
            providers: &|_| Ok(String::new()),
            options,
            answers: &answers,
            offline: true,
        }
        .plan(&goal);
        match planned {
            Ok(plan) => return Ok(plan),
            Err(Unplanned::Templates(wanted)) => TemplateLoader(None).supply(wanted, &mut goal).await?,
            Err(Unplanned::Faults(report)) => return Err(EngineError::Faults(report)),
            Err(Unplanned::Refused(reasons)) => return Err(EngineError::Refused(reasons)),
            Err(Unplanned::Questions(_)) => {
                return Err(EngineError::Failed("an offline plan asked for a lookup".into()));
            }
        }
    }
}
