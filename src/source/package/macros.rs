//! Prepares a template for the CloudFormation service to expand, and takes the result back.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value as Json, json};

use super::sam::code;
use super::tree::{listed, names_in};
use crate::model::template::{SERVERLESS, macro_calls};
use crate::model::value::{Value, exact};

/// What a macro sees of a value that it is not given.
const WITHHELD: &str = "stackledgerwithheld";

pub struct MacroRequest {
    template: Json,
    pub parameters: BTreeMap<String, String>,
    /// The parameters that are declared otherwise for the request, as they were written.
    declared: BTreeMap<String, Json>,
    rules: Option<Json>,
    paths: HashMap<String, String>,
}

fn as_argument(value: &Value) -> String {
    match value.as_list() {
        Some(items) => items.iter().map(Value::to_string).collect::<Vec<_>>().join(","),
        None => value.to_string(),
    }
}

/// Gives the calls of macros these values in place of the throw-away stack's.
fn fill_in(json: &mut Json, known: &BTreeMap<&str, String>, is_in_call: bool) {
    if let Some(value) = json["Ref"].as_str().and_then(|name| known.get(name)).filter(|_| is_in_call) {
        *json = value.as_str().into();
    }
    match json {
        Json::Array(items) => items.iter_mut().for_each(|item| fill_in(item, known, is_in_call)),
        Json::Object(members) => {
            for (key, member) in members {
                let text = if member.is_array() { member.get_mut(0) } else { Some(&mut *member) };
                if let Some(Json::String(text)) = text.filter(|_| is_in_call && key == "Fn::Sub") {
                    known
                        .iter()
                        .for_each(|(name, value)| *text = text.replace(&format!("${{{name}}}"), value));
                }
                fill_in(member, known, is_in_call || key == "Fn::Transform" || key == "Transform");
            }
        }
        _ => {}
    }
}

fn each_text<'j>(json: &'j Json, visit: &mut dyn FnMut(&'j str)) {
    match json {
        Json::String(text) => visit(text),
        Json::Array(items) => items.iter().for_each(|item| each_text(item, visit)),
        Json::Object(members) => members.values().for_each(|member| each_text(member, visit)),
        _ => {}
    }
}

impl MacroRequest {
    /// `value_of` gives a parameter's or a pseudo parameter's value, unless it is withheld.
    pub fn new(
        mut template: Json,
        value_of: &dyn Fn(&str) -> Option<Value>,
        digests: code::Digests<'_>,
    ) -> Result<Self, String> {
        let mut paths = HashMap::new();
        if listed(&template["Transform"]).iter().any(|name| name == SERVERLESS) {
            code::default_to_folder(&mut template);
            paths = code::stand_in(&mut template, digests)?;
        }
        let used = Self::names_in_calls(&template);
        let pseudo = ["AWS::StackName", "AWS::StackId"].into_iter().filter(|name| used.contains(*name));
        let pseudo = pseudo.filter_map(|name| Some((name, value_of(name)?.to_string()))).collect();
        fill_in(&mut template, &pseudo, false);

        let (mut parameters, mut declared) = (BTreeMap::new(), BTreeMap::new());
        let section = template.get_mut("Parameters").and_then(Json::as_object_mut);
        for (name, declaration) in section.into_iter().flatten() {
            let (value, kind) = (value_of(name), declaration["Type"].as_str().unwrap_or_default());
            // CloudFormation would look a value up again, or hold the stand-in to the constraints.
            if value.is_none() || kind.starts_with("AWS::SSM::Parameter::Value") {
                let kind = if kind.contains("List") { "CommaDelimitedList" } else { "String" };
                declared.insert(name.clone(), std::mem::replace(declaration, json!({"Type": kind})));
            }
            parameters.insert(name.clone(), value.as_ref().map_or_else(|| WITHHELD.to_owned(), as_argument));
        }
        let rules = template.as_object_mut().and_then(|sections| sections.remove("Rules"));
        Ok(Self { template, parameters, declared, rules, paths })
    }

    fn names_in_calls(template: &Json) -> BTreeSet<String> {
        macro_calls(template).into_iter().chain([&template["Transform"]]).flat_map(names_in).collect()
    }

    /// The parameters whose values it is not given.
    pub fn withheld(&self) -> BTreeSet<String> {
        self.parameters.iter().filter(|(_, value)| *value == WITHHELD).map(|(name, _)| name.clone()).collect()
    }

    /// Those of them that a macro is passed, or that a condition tests.
    pub fn lacks(&self) -> BTreeSet<String> {
        &self.withheld() & &(&Self::names_in_calls(&self.template) | &names_in(&self.template["Conditions"]))
    }

    pub fn body(&self) -> String {
        exact::text(&self.template)
    }

    /// The expansion as the user would have written it. An error says why it cannot be trusted.
    pub fn take_back(self, mut expanded: Json) -> Result<Json, String> {
        let mut texts = BTreeSet::new();
        each_text(&expanded, &mut |text| _ = texts.insert(text));
        if texts.iter().any(|text| text.to_lowercase().contains(WITHHELD)) {
            return Err("a macro has put a parameter into the template whose value it is not given".into());
        }
        let mut garbled = None;
        each_text(&self.template["Resources"], &mut |text| {
            if !texts.contains(text) && texts.contains(&*text.replace(|c: char| !c.is_ascii(), "?")) {
                garbled = Some("CloudFormation has given back `?` for a character that is not ASCII");
            }
        });
        garbled.map_or(Ok(()), Err)?;
        code::put_back(&mut expanded, &self.paths);
        for (name, declaration) in self.declared {
            if let Some(sent) = expanded.get_mut("Parameters").and_then(|all| all.get_mut(&name)) {
                *sent = declaration;
            }
        }
        if let Some((sections, Json::Object(rules))) = expanded.as_object_mut().zip(self.rules)
            && let Json::Object(added) = sections.entry("Rules").or_insert(json!({}))
        {
            added.extend(rules);
        }
        Ok(expanded)
    }
}
