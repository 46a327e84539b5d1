//! The names that CloudFormation generates when a template gives none.

use uuid::Uuid;

use super::random;
use crate::model::schema::{Recreation, Schema, insert_dotted};
use crate::model::state::StackRef;
use crate::model::value::{Map, Value, at_dotted};

const RANDOM_LENGTH: usize = 12;
const DEFAULT_LIMIT: usize = 128;

/// The longest name, by type or by service, where the schemas do not say.
const LIMITS: &[(&str, usize)] = &[
    ("AWS::DocDB::", 63),
    ("AWS::ElastiCache::", 40),
    ("AWS::ElasticLoadBalancing", 32),
    ("AWS::Elasticsearch::", 28),
    ("AWS::Events::", 64),
    ("AWS::IAM::Role", 64),
    ("AWS::IAM::User", 64),
    ("AWS::Lambda::", 64),
    ("AWS::Neptune::", 63),
    ("AWS::OpenSearchService::", 28),
    ("AWS::RDS::", 63),
    ("AWS::Redshift::", 63),
    ("AWS::S3::", 63),
    ("AWS::SQS::", 80),
    ("AWS::StepFunctions::", 80),
];

const LOWER_CASE_SERVICES: &[&str] = &[
    "DocDB",
    "ECR",
    "ElastiCache",
    "Elasticsearch",
    "Neptune",
    "OpenSearchService",
    "RDS",
    "Redshift",
    "S3",
];

/// A name for each naming property that is not set.
pub fn generate(stack_ref: &StackRef, schema: &Schema, address: &str, seed: Uuid, properties: &Map) -> Map {
    let identifier = schema.identifier_names();
    let is_name = |name: &&str| identifier.len() == 1 || !schema.is_bundled() || schema.is_own(name, "Name");
    let identifying = identifier.iter().map(String::as_str).chain(schema.reference_names()).filter(is_name);
    let fixed = schema.name_property().filter(|name| schema.worst_recreation(name) == Recreation::Always);
    let mut generated = Map::new();
    for property in identifying.chain(fixed) {
        let is_unset = at_dotted(properties, property).or(at_dotted(&generated, property)).is_none();
        if is_unset && schema.is_writable(property) && schema.shape(property).is_some_and(|it| it.is_text()) {
            let name = name(stack_ref, schema, address, seed, properties, property);
            insert_dotted(&mut generated, property, Value::Text(name));
        }
    }
    generated
}

/// `stack-LogicalId-RANDOM`, cut to the type's limit.
pub fn name(
    stack_ref: &StackRef,
    schema: &Schema,
    address: &str,
    seed: Uuid,
    properties: &Map,
    property: &str,
) -> String {
    let is_true = |flag: &&str| properties.get(*flag).and_then(Value::scalar) == Some("true");
    let ending = if ["FifoQueue", "FifoTopic"].iter().any(is_true) { ".fifo" } else { "" };
    let known = LIMITS.iter().find(|(prefix, _)| schema.type_name().starts_with(prefix)).map(|it| it.1);
    let declared = schema.shape(property).and_then(|shape| shape.max_length());
    let limit = known.into_iter().chain(declared).min().unwrap_or(DEFAULT_LIMIT).saturating_sub(ending.len());

    let unique = random::text(seed, "name", random::UPPER, RANDOM_LENGTH.min(limit));
    let logical_id = address.rsplit('/').next().unwrap_or(address);
    let room = limit.saturating_sub(unique.len() + 2);
    let stack = cut(stack_ref.short_name(), (room / 2).max(room.saturating_sub(logical_id.len())));
    let logical_id = cut(logical_id, room - stack.len());
    let parts: Vec<_> = [stack, logical_id, unique].into_iter().filter(|part| !part.is_empty()).collect();
    let name = parts.join("-") + ending;

    let service = schema.type_name().split("::").nth(1).unwrap_or_default();
    if schema.is_bundled() && LOWER_CASE_SERVICES.contains(&service) {
        return name.to_lowercase();
    }
    match schema.shape(property).filter(|shape| !shape.admits(&name)) {
        None => name,
        Some(shape) => {
            let lower = name.to_lowercase();
            let spellings = [name.replace('-', "_"), name.replace('-', ""), lower.replace('-', "_")];
            [lower].into_iter().chain(spellings).find(|spelling| shape.admits(spelling)).unwrap_or(name)
        }
    }
}

fn cut(text: &str, length: usize) -> String {
    let kept: String = text.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(length).collect();
    kept.trim_matches('-').to_owned()
}
