//! Tells whether the result of a transform still fits the values that its template is bound to.

use super::stack::DesiredStack;
use crate::model::eval::{Bound, TransformInput};
use crate::model::template::{Document, TransformBasis};
use crate::model::value::{Map, Value};

/// What has changed since the transforms ran, if anything has.
pub fn outdated_by(
    document: &Document,
    basis: &TransformBasis,
    bound: &Bound,
    input: &TransformInput,
) -> Option<String> {
    let differs = |name: &str, then: &Value| {
        input.value(name).filter(|now| !now.has_unknown()).is_some_and(|now| {
            // Which parameters feed a secret property shows only in the expansion.
            (now.has_secret() && !document.is_stored) || now.clone().exposed() != *then
        })
    };
    let parameter = basis.parameters.iter().find(|(name, then)| differs(name, then));
    let flipped = |name: &String, then: bool| bound.conditions.get(name) == Some(&Some(!then));
    let condition = basis.conditions.iter().find(|(name, then)| flipped(name, **then));
    let parameter = parameter.map(|(name, _)| format!("parameter `{name}`"));
    parameter.or(condition.map(|(name, _)| format!("condition `{name}`")))
}

impl DesiredStack {
    /// Why a stored template cannot take these parameters: an expansion that does not say what it rests on may
    /// hold the old value of any that is no secret.
    pub fn refusal_of(&self, given: &Map, earlier: &Map) -> Option<String> {
        let mut documents = self.instances.iter().map(|instance| &instance.document);
        let parameters = &self.instances.first()?.bound.parameters;
        let name = given
            .keys()
            .filter(|name| given.get(*name) != earlier.get(*name))
            .find(|name| parameters.get(*name).is_some_and(|it| !it.value.has_secret()))?;
        let document = documents.find(|it| it.original.is_some() && it.basis().is_none())?;
        Some(format!(
            "the stored expansion of {} may hold the old value of parameter `{name}`; deploy a template instead",
            document.file.name
        ))
    }
}
