//! Puts its place in S3 where a property names a local file or folder, as `aws cloudformation package` does.

use crate::model::lookup::Lookup;
use crate::model::schema::{RuleContext, insert_dotted};
use crate::model::template::beside;
use crate::model::value::{Map, Value, at_dotted};

#[derive(Clone, Copy)]
enum AssetForm {
    /// `s3://bucket/key`
    Url,
    /// A map, with these names for the bucket and the key.
    Parts(&'static str, &'static str),
}

use AssetForm::{Parts, Url};

/// A type, a dotted property, what takes the path's place, and whether a plain file is zipped too.
const PACKAGED: &[(&str, &str, AssetForm, bool)] = &[
    ("AWS::ApiGateway::RestApi", "BodyS3Location", Parts("Bucket", "Key"), false),
    ("AWS::ApiGatewayV2::Api", "BodyS3Location", Parts("Bucket", "Key"), false),
    ("AWS::AppSync::FunctionConfiguration", "CodeS3Location", Url, false),
    ("AWS::AppSync::FunctionConfiguration", "RequestMappingTemplateS3Location", Url, false),
    ("AWS::AppSync::FunctionConfiguration", "ResponseMappingTemplateS3Location", Url, false),
    ("AWS::AppSync::GraphQLSchema", "DefinitionS3Location", Url, false),
    ("AWS::AppSync::Resolver", "CodeS3Location", Url, false),
    ("AWS::AppSync::Resolver", "RequestMappingTemplateS3Location", Url, false),
    ("AWS::AppSync::Resolver", "ResponseMappingTemplateS3Location", Url, false),
    ("AWS::CodeCommit::Repository", "Code.S3", Parts("Bucket", "Key"), true),
    ("AWS::ElasticBeanstalk::ApplicationVersion", "SourceBundle", Parts("S3Bucket", "S3Key"), false),
    ("AWS::Glue::Job", "Command.ScriptLocation", Url, false),
    ("AWS::Lambda::Function", "Code", Parts("S3Bucket", "S3Key"), true),
    ("AWS::Lambda::LayerVersion", "Content", Parts("S3Bucket", "S3Key"), true),
    ("AWS::StepFunctions::StateMachine", "DefinitionS3Location", Parts("Bucket", "Key"), false),
];

/// Returns each property that cannot be packaged, with why.
pub fn package(
    resource_type: &str,
    properties: &mut Map,
    around: &RuleContext<'_>,
) -> Vec<(&'static str, String)> {
    let mut faults = Vec::new();
    for (_, property, form, zip) in PACKAGED.iter().filter(|(kind, ..)| *kind == resource_type) {
        let Some(Value::Text(path)) = at_dotted(properties, property) else { continue };
        let place = match path.strip_prefix("s3://").and_then(|rest| rest.split_once('/')) {
            Some((bucket, key)) => Ok(Value::List(vec![Value::text(bucket), Value::text(key)])),
            None if path.contains("://") => continue,
            None => beside(around.template, path)
                .and_then(|path| (around.look_up)(Lookup::Asset { path, zip: *zip })),
        };
        let place = place.unwrap_or_else(|why| {
            faults.push((*property, why));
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
