//! Replaces a property's local path with its S3 location, as `aws cloudformation package` does.

use crate::model::lookup::Lookup;
use crate::model::schema::aws_facts::AssetForm::{Parts, Url};
use crate::model::schema::aws_facts::{self, Fact};
use crate::model::schema::{RuleContext, insert_dotted};
use crate::model::template::beside;
use crate::model::value::{Map, Value, at_dotted};

/// Returns each property that cannot be packaged, with why.
pub fn package(
    resource_type: &str,
    properties: &mut Map,
    around: &RuleContext<'_>,
) -> Vec<(&'static str, String)> {
    let mut faults = Vec::new();
    for fact in aws_facts::of(resource_type) {
        let Fact::Asset { property, form, zip } = fact else { continue };
        let Some(Value::Text(path)) = at_dotted(properties, property) else { continue };
        let place = match path.strip_prefix("s3://").and_then(|rest| rest.split_once('/')) {
            Some((bucket, key)) => Ok(Value::List(vec![Value::text(bucket), Value::text(key)])),
            None if path.contains("://") => continue,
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
            (Some([bucket, key, ..]), Parts(bucket_name, key_name)) => Value::Map(Map::from_iter([
                (bucket_name.to_string(), bucket.clone()),
                (key_name.to_string(), key.clone()),
            ])),
            _ => place,
        };
        insert_dotted(properties, property, value);
    }
    faults
}
