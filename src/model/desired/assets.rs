//! Replaces a property's local path with its S3 location, as `aws cloudformation package` does.

use super::expressions::{member, property};
use crate::model::eval::Bound;
use crate::model::lookup::Lookup;
use crate::model::schema::aws_facts::AssetForm::{Parts, Url};
use crate::model::schema::aws_facts::{self, Fact};
use crate::model::schema::{RuleContext, insert_dotted};
use crate::model::template::{Expr, ExprKind, Resource, SubPart, beside};
use crate::model::value::{Map, Value, at_dotted};

/// Where SAM's expansion has a path that has other keys beside it, such as `SourceKMSKeyArn`.
pub const LOCAL_PATH: &str = "Stackledger::Path";

/// A property's text as the template spells it out. What a function computes is never taken for a path.
fn written<'r>(resource: &'r Resource, bound: &Bound, dotted: &str) -> Option<&'r str> {
    let taken = |mut expr: &'r Expr| {
        while let ExprKind::If(branches) = &expr.kind {
            expr =
                if bound.is_active(Some(&branches.condition)) { &branches.then } else { &branches.otherwise };
        }
        expr
    };
    let mut steps = dotted.split('.');
    let top = taken(property(resource, steps.next()?)?);
    let expr = steps.try_fold(top, |expr, step| member(expr, step).map(taken))?;
    match &member(expr, LOCAL_PATH).unwrap_or(expr).kind {
        ExprKind::Text(text) => Some(text),
        // A loop has filled it in.
        ExprKind::Sub(sub) if let [SubPart::Text(text)] = &sub.parts[..] => Some(text),
        _ => None,
    }
}

/// Returns each property that cannot be packaged, with why.
pub fn package(
    resource: &Resource,
    bound: &Bound,
    properties: &mut Map,
    around: &RuleContext<'_>,
) -> Vec<(&'static str, String)> {
    let mut faults = Vec::new();
    for fact in aws_facts::of(&resource.resource_type) {
        let Fact::Asset { property, form, zip } = fact else { continue };
        let mut beside_it =
            at_dotted(properties, property).and_then(Value::as_map).cloned().unwrap_or_default();
        let inner = beside_it.remove(LOCAL_PATH);
        let Some(Value::Text(path)) = inner.as_ref().or(at_dotted(properties, property)) else { continue };
        let place = match path.strip_prefix("s3://").and_then(|rest| rest.split_once('/')) {
            Some((bucket, key)) => Ok(Value::List(vec![Value::text(bucket), Value::text(key)])),
            None if path.contains("://") || written(resource, bound, property) != Some(path) => continue,
            None => {
                beside(around.template, path).and_then(|path| (around.look_up)(Lookup::Asset { path, zip }))
            }
        };
        let place = place.unwrap_or_else(|why| {
            faults.push((property, why));
            Value::Unknown("${?}".into())
        });
        let value = match (place.as_list(), form) {
            (Some([bucket, key, ..]), Url) => Value::Text(format!("s3://{bucket}/{key}")),
            (Some([bucket, key, ..]), Parts(bucket_name, key_name)) => {
                beside_it
                    .extend([(bucket_name.to_string(), bucket.clone()), (key_name.to_string(), key.clone())]);
                Value::Map(beside_it)
            }
            _ => place,
        };
        insert_dotted(properties, property, value);
    }
    faults
}
