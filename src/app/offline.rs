//! What needs neither a ledger nor a call: checking templates, comparing them, and describing types.

use std::collections::BTreeMap;
use std::path::Path;

use super::App;
use super::requests::{read_template, read_text};
use crate::engine::{EngineError, Result, plan_offline};
use crate::model::diff::ProviderQuery;
use crate::model::plan::ActionPlan;
use crate::model::review::{RealChangeSet, Review, as_if_deployed, between_states, review_open_conditions};
use crate::model::schema::{Catalog, Schema};
use crate::model::state::{PlanOptions, StackRef, State, Target};
use crate::model::template::{Document, Report};
use crate::provider::Registry;

/// The resource types, and what serves each on the live target.
pub struct TypeCatalog(Registry);

impl TypeCatalog {
    pub fn schemas(&self) -> &Catalog {
        &self.0.catalog
    }

    pub fn provider_of(&self, schema: &Schema) -> Option<String> {
        self.0.provider_name(&StackRef::default(), ProviderQuery::of_new_object(schema)).ok()
    }

    /// What serves a resource that sets this property, for a type where that differs by property.
    pub fn provider_of_property(&self, schema: &Schema, name: &str) -> Option<&'static str> {
        self.0.provider_of_property(schema, name)
    }
}

impl App {
    pub fn types(&self) -> Result<TypeCatalog> {
        self.engine.offline_registry().map(TypeCatalog)
    }

    /// A plan for a new stack, in which what the template cannot tell is unknown. For the live target, it is
    /// refused wherever a live plan would be without a call.
    pub async fn validate(
        &self,
        template: &Path,
        parameters: &BTreeMap<String, Option<String>>,
        options: &PlanOptions,
        target: Option<Target>,
    ) -> Result<ActionPlan> {
        if target == Some(Target::Live) {
            return self.engine.plan_live_offline(read_template(template)?, parameters, options).await;
        }
        plan_offline(
            read_template(template)?,
            parameters,
            options,
            &State::default(),
            self.types()?.schemas(),
        )
        .await
    }

    /// What changed in a stack between two of its states.
    pub fn diff_states(&self, old: &State, new: &State) -> Result<Review> {
        Ok(between_states(old, new, self.types()?.schemas()))
    }

    /// Also returns the warnings about the new template. `change_set` is CloudFormation's own answer.
    pub async fn diff_templates(
        &self,
        (old, new): (&Path, &Path),
        parameters: BTreeMap<String, Option<String>>,
        change_set: Option<&Path>,
    ) -> Result<(Review, Option<Report>)> {
        let (types, old, new) = (self.types()?, read_template(old)?, read_template(new)?);
        let (catalog, change_set) = (types.schemas(), change_set.map(read_change_set).transpose()?);
        // Each template gets the parameters that it declares. The new one complains of the rest.
        let declares = |document: &Document, name: &str| {
            document.root.get("Parameters").is_some_and(|declared| declared.get(name).is_some())
        };
        let mut for_old = parameters;
        let mut for_new = for_old.clone();
        for_old.retain(|name, _| declares(&old, name));
        for_new.retain(|name, _| declares(&new, name) || !declares(&old, name));

        let options = PlanOptions { allow_unknown_properties: true, ..PlanOptions::default() };
        let no_template = || EngineError::Failed("an offline plan has no template".into());
        let first = plan_offline(old, &for_old, &options, &State::default(), catalog).await?;
        let before = first.desired_stack().ok_or_else(no_template)?;
        let state = as_if_deployed(&first.changes, before, &first.schemas);
        let plan = plan_offline(new, &for_new, &options, &state, catalog).await?;

        let mut review = plan.review(&state);
        review_open_conditions(&mut review, before, plan.desired_stack().ok_or_else(no_template)?);
        if let Some(change_set) = change_set {
            change_set.merge_into(&mut review, catalog);
        }
        Ok((review, plan.warnings))
    }
}

fn read_change_set(path: &Path) -> Result<RealChangeSet> {
    RealChangeSet::parse(&read_text(path)?.text)
        .map_err(|why| EngineError::refused(format!("the change set {} {why}", path.display())))
}
