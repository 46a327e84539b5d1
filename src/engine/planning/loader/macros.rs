//! Has the CloudFormation service expand what only it can: macros, modules and published applications.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value as Json, json};

use super::LoaderContext;
use super::transforms::{Expansion, ExpansionError, fault};
use crate::engine::planning::account::refusal;
use crate::engine::retry::read_retrying;
use crate::model::eval::{PartialEvaluator, Withheld};
use crate::model::state::Target;
use crate::model::template::{
    Document, Node, SERVERLESS, SourceFile, beside, is_macro, macro_calls, transform_name,
};
use crate::model::value::{Value, exact};
use crate::provider::ErrorCode;
use crate::source::package::{self, Asset, MacroRequest};

impl<'a> Expansion<'a> {
    /// None offline and in the sandbox, where the template's reader refuses a macro.
    pub(super) fn on_aws(&self) -> Option<LoaderContext<'a>> {
        self.loader.0.filter(|context| context.stack_ref.target == Target::Live)
    }

    /// Whether CloudFormation has to take over at this transform. The macros within a template come first.
    pub(super) fn needs_cloudformation(&self, transform: &Node) -> bool {
        let name = transform_name(transform).unwrap_or(SERVERLESS);
        self.on_aws().is_some()
            && (is_macro(name) || (name == SERVERLESS && !macro_calls(&self.template).is_empty()))
    }

    async fn ask_cloudformation(
        &self,
        context: LoaderContext<'_>,
        template: &str,
        parameters: &BTreeMap<String, String>,
    ) -> Result<Json, ExpansionError> {
        let (name, LoaderContext { stack_ref, registry, ambient, .. }) = (&self.written.file.name, context);
        if let Some(changed) = self.request.outdated_by.as_ref().filter(|_| self.request.document.is_stored) {
            return Err(fault(format!(
                "{changed} is not what CloudFormation expanded {name} with, and it may expand it otherwise now; \
                 deploy a template instead"
            )));
        }
        let stack_name = self.request.input.value("AWS::StackName").map(Value::to_string).unwrap_or_default();
        let expand =
            || Box::pin(registry.aws().expand_macros((stack_ref, &stack_name), template, parameters));
        match read_retrying(ambient, expand).await {
            Ok(bytes) => Ok(package::as_json(&Document::parse(SourceFile::decode(name, &bytes)?)?)?),
            Err(error) if error.code == ErrorCode::InvalidRequest => {
                Err(fault(format!("CloudFormation cannot expand the template: {}", error.message)))
            }
            Err(error) => Err(refusal(error).into()),
        }
    }

    /// Runs these transforms, the macros within the template and its modules.
    pub(super) async fn expand_on_aws(&mut self, transforms: Vec<Json>) -> Result<(), ExpansionError> {
        let Some(context) = self.on_aws() else { return Ok(()) };
        let mut template = self.template.clone();
        let has_macros = !macro_calls(&template).is_empty() || !transforms.is_empty();
        if let Some(sections) = template.as_object_mut() {
            sections.remove("Transform");
            sections.extend((!transforms.is_empty()).then(|| ("Transform".to_owned(), transforms.into())));
        }
        // A macro may read any parameter, so a late one is taken to be what is expected, and checked then.
        let declared = template["Parameters"].as_object().into_iter().flat_map(|all| all.keys().cloned());
        let input = self.request.input.assuming(&declared.filter(|_| has_macros).collect());
        let request = {
            let document = package::from_json(&self.template, self.written)?;
            let evaluator = PartialEvaluator::new(&document, &input);
            let digests = |path: &str, zip| {
                Asset::at(Path::new(&beside(&self.written.file.name, path)?), zip)?.digest()
            };
            let request = MacroRequest::new(template, &|name| evaluator.parameter(name), &digests);
            self.basis.extend(evaluator.into_basis());
            request.map_err(fault)?
        };
        let withheld = request.withheld();
        let unknown = withheld.iter().filter(|name| input.withheld(name) != Some(Withheld::Secret)).cloned();
        let lacking: BTreeSet<String> = request.lacks().into_iter().chain(unknown).collect();
        if has_macros && !lacking.is_empty() {
            let why = format!("a macro needs the value of {}", Vec::from_iter(lacking.clone()).join(", "));
            return Err(ExpansionError::Faults(why, lacking));
        }
        let expanded = self.ask_cloudformation(context, &request.body(), &request.parameters).await?;
        self.template = request.take_back(expanded).map_err(|why| ExpansionError::Faults(why, withheld))?;
        Ok(())
    }

    /// Gives each application from the Serverless Application Repository its template as its location, so that
    /// the translator can do the rest here. Returns the nested stacks that AWS makes of them.
    pub(super) async fn locate_applications(&mut self) -> Result<Json, ExpansionError> {
        let Some(context) = self.on_aws() else { return Ok(Json::Null) };
        let mut applications = serde_json::Map::new();
        {
            let document = package::from_json(&self.template, self.written)?;
            let mut evaluator = PartialEvaluator::new(&document, &self.request.input);
            for pair in document.root.get("Resources").and_then(Node::as_map).unwrap_or_default() {
                let kind = pair.value.get("Type").and_then(Node::scalar);
                let location = pair.value.get("Properties").and_then(|it| it.get("Location")).filter(|it| {
                    kind == Some("AWS::Serverless::Application") && it.get("ApplicationId").is_some()
                });
                let Some(location) = location else { continue };
                let value = evaluator.expected_value(location).ok_or_else(|| {
                    let why = format!("the Location of {} must be known to the plan", pair.key);
                    ExpansionError::Faults(why, package::names_in(&package::json_of(location)))
                })?;
                if !value.get("ApplicationId").and_then(|id| id.scalar()).is_some_and(is_application_arn) {
                    return Err(fault(format!(
                        "the ApplicationId of {} must be an ARN, like \
                         arn:aws:serverlessrepo:us-east-1:123456789012:applications/NAME",
                        pair.key
                    )));
                }
                let properties = json!({"Location": exact::as_written(&value)});
                applications.insert(pair.key.to_string(), json!({"Type": kind, "Properties": properties}));
            }
            self.basis.extend(evaluator.into_basis());
        }
        if applications.is_empty() {
            return Ok(Json::Null);
        }
        let alone = exact::text(&json!({"Transform": SERVERLESS, "Resources": applications}));
        let located = self.ask_cloudformation(context, &alone, &BTreeMap::new()).await?["Resources"].take();
        for id in applications.keys() {
            self.template["Resources"][id]["Properties"]["Location"] =
                located[id]["Properties"]["TemplateURL"].clone();
        }
        Ok(located)
    }

    /// The translator refuses the repository's tags on its way in, so they are added to its result.
    pub(super) fn tag_applications(&mut self, located: &Json) {
        for (id, stack) in located.as_object().into_iter().flatten() {
            let given = stack["Properties"]["Tags"].as_array().into_iter().flatten();
            if let Some(Json::Array(tags)) =
                self.template.pointer_mut(&format!("/Resources/{id}/Properties/Tags"))
            {
                let new: Vec<_> = given.filter(|tag| !tags.contains(tag)).cloned().collect();
                tags.extend(new);
            }
        }
    }
}

fn is_application_arn(id: &str) -> bool {
    let parts: Vec<&str> = id.splitn(6, ':').collect();
    matches!(parts[..], ["arn", _, "serverlessrepo", _, _, name] if name.starts_with("applications/"))
}
