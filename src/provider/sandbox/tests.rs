//! Tests of the sandbox, through the provider contract.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value as Json, json};
use uuid::Uuid;

use super::*;
use crate::ledger::Committed;
use crate::model::lookup::Lookup;
use crate::model::schema::tests::{CATALOG, aws, map};
use crate::model::state::{Intent, ObjectId, Record, StackRef, Verb};

struct Rig {
    sandbox: Sandbox,
    stack_ref: StackRef,
}

impl Rig {
    fn on(sandbox: Sandbox) -> Self {
        let (stack, region) = ("shop".to_owned(), "us-east-1".to_owned());
        Self {
            sandbox,
            stack_ref: StackRef { stack, region, account: Some(ACCOUNT.into()), ..StackRef::default() },
        }
    }

    fn new() -> Self {
        Self::on(Sandbox::in_memory(Keyring::fixed(1)))
    }

    async fn send(
        &self,
        token: Uuid,
        verb: Verb,
        record: Record,
        previous: Option<&Record>,
    ) -> Result<Record, ErrorCode> {
        let (stack_ref, schema) = (&self.stack_ref, &*CATALOG.get(&record.resource_type).unwrap());
        let generated = match verb {
            Verb::Create => {
                self.sandbox.prepare(Subject { stack_ref, schema, record: &record }).await.unwrap()
            }
            _ => Map::new(),
        };
        let intent = Intent {
            token,
            verb,
            record: Arc::new(record.clone()),
            generated,
            displaces: None,
            snapshot: false,
            additive: false,
            undoing: false,
        };
        let call = WriteCall {
            stack_ref,
            schema,
            intent: &Committed::for_test(intent),
            previous,
            progress: None,
            elapsed: Default::default(),
            view: &crate::provider::EmptyView,
        };
        match self.sandbox.write(call).await {
            WriteOutcome::Done(_) if verb == Verb::Delete => Ok(record),
            WriteOutcome::Done(attributes) => {
                let crate::model::schema::Identity { physical_id, reference, identifier } =
                    schema.identify(&attributes).unwrap();
                Ok(Record { physical_id, reference, identifier, attributes, ..record })
            }
            WriteOutcome::Failed(error) => Err(error.code),
            WriteOutcome::Unknown(error) => panic!("{error}"),
            WriteOutcome::Pending(..) => panic!("the sandbox never waits"),
        }
    }

    async fn create(&self, name: &str, properties: Json) -> Result<Record, ErrorCode> {
        self.send(Uuid::new_v4(), Verb::Create, draft(&format!("AWS::{name}"), map(properties)), None).await
    }

    async fn update(&self, previous: &Record, properties: Json) -> Result<Record, ErrorCode> {
        let record = Record { properties: map(properties), ..previous.clone() };
        self.send(Uuid::new_v4(), Verb::Update, record, Some(previous)).await
    }

    async fn delete(&self, record: &Record) -> Result<Record, ErrorCode> {
        self.send(Uuid::new_v4(), Verb::Delete, record.clone(), None).await
    }

    async fn parameter(&self, name: &str, version: Option<&str>) -> Option<String> {
        let lookup = Lookup::Ssm { name: name.into(), version: version.map(Into::into), secure: false };
        self.sandbox.look_up(&self.stack_ref, &lookup).await.unwrap().map(|value| value.to_string())
    }
}

fn draft(type_name: &str, properties: Map) -> Record {
    let (object, address) = (ObjectId(Uuid::new_v4()), "Thing".to_owned());
    Record { object, address, resource_type: type_name.into(), properties, ..Record::default() }
}

#[tokio::test]
async fn every_bundled_type_is_created_and_identified() {
    let rig = Rig::new();
    let create = async |name: String| {
        let schema = CATALOG.get(&name).unwrap_or_else(|| panic!("{name} does not load"));
        let described = schema.describe();
        let required = described.properties.iter().filter(|it| it.required).map(|it| it.name.as_str());
        let nested = described.identifier.iter().map(String::as_str).filter(|it| it.contains('.'));
        let mut properties = Map::new();
        for name in nested.chain(required).chain(schema.name_property()).filter(|it| schema.is_writable(it)) {
            if !properties.contains_key(name) {
                insert_dotted(&mut properties, name, Value::text("given"));
            }
        }
        let created = rig.send(Uuid::new_v4(), Verb::Create, draft(&name, properties), None).await;
        let is_sound = created.is_ok_and(|record| !record.physical_id.shown().contains('{'));
        (!is_sound).then_some(name)
    };
    let failed: Vec<_> =
        join_all(CATALOG.names().into_iter().map(create)).await.into_iter().flatten().collect();
    assert_eq!(failed, Vec::<String>::new());
}

#[tokio::test]
async fn common_types_have_their_true_formats() {
    let rig = Rig::new();
    let topic = rig.create("SNS::Topic", json!({"TopicName": "news"})).await.unwrap();
    assert_eq!(topic.reference().shown(), "arn:aws:sns:us-east-1:123456789012:news");
    let role = rig.create("IAM::Role", json!({"RoleName": "r", "Path": "/app/"})).await.unwrap();
    assert_eq!(role.attribute("Arn").unwrap().shown(), "arn:aws:iam::123456789012:role/app/r");
    let bucket = rig.create("S3::Bucket", json!({})).await.unwrap();
    assert!(bucket.physical_id.shown().starts_with("shop-thing-"));
    assert_eq!(bucket.attribute("Arn").unwrap().shown(), format!("arn:aws:s3:::{}", bucket.physical_id));
    let queue = rig.create("SQS::Queue", json!({"FifoQueue": true})).await.unwrap();
    assert!(queue.physical_id.shown().ends_with(".fifo"));
    let vpc = rig.create("EC2::VPC", json!({})).await.unwrap();
    for block in vpc.attribute("Ipv6CidrBlocks").unwrap().as_list().unwrap() {
        let block: ipnet::Ipv6Net = block.shown().parse().unwrap();
        assert_eq!((block.prefix_len(), block.trunc()), (56, block));
    }
    let subject = Subject { stack_ref: &rig.stack_ref, schema: &aws("SNS::Topic"), record: &topic };
    let unset = rig.sandbox.attribute(subject, "DisplayName", false).await.unwrap();
    assert!(unset.is_some() && unset == rig.sandbox.attribute(subject, "DisplayName", false).await.unwrap());
}

#[tokio::test]
async fn a_token_acts_once() {
    let (rig, token) = (Rig::new(), Uuid::new_v4());
    let queue = draft("AWS::SQS::Queue", Map::new());
    let first = rig.send(token, Verb::Create, queue.clone(), None).await.unwrap();
    rig.delete(&first).await.unwrap();
    assert_eq!(rig.send(token, Verb::Create, queue, None).await, Ok(first.clone()));
    assert_eq!(rig.update(&first, json!({})).await, Err(ErrorCode::NotFound));
}

#[tokio::test]
async fn names_are_unique_but_attachments_overwrite() {
    let rig = Rig::new();
    let group = || rig.create("EC2::SecurityGroup", json!({"GroupName": "web", "VpcId": "vpc-1"}));
    let first = group().await.unwrap();
    assert_eq!(group().await, Err(ErrorCode::AlreadyExists));
    rig.delete(&first).await.unwrap();
    assert_ne!(group().await.unwrap().physical_id, first.physical_id);
    let policy = || rig.create("SecretsManager::ResourcePolicy", json!({"SecretId": "s"}));
    assert_eq!(policy().await.unwrap().physical_id, policy().await.unwrap().physical_id);
}

#[tokio::test]
async fn an_update_may_change_the_identifier() {
    let rig = Rig::new();
    let named = |name| json!({"Name": name, "Type": "A", "HostedZoneName": "example.com."});
    let old = rig.create("Route53::RecordSet", named("a")).await.unwrap();
    let new = rig.update(&old, named("b")).await.unwrap();
    assert_eq!(new.reference().shown(), "b");
    rig.create("Route53::RecordSet", named("a")).await.unwrap();
    assert_eq!(rig.update(&new, named("a")).await, Err(ErrorCode::AlreadyExists));
    rig.delete(&new).await.unwrap();
}

#[tokio::test]
async fn parameters_are_looked_up_by_version() {
    let rig = Rig::new();
    let first = rig.create("SSM::Parameter", json!({"Name": "/app/p", "Value": "one"})).await.unwrap();
    rig.update(&first, json!({"Name": "/app/p", "Value": "two"})).await.unwrap();
    assert_eq!(rig.parameter("/app/p", None).await.as_deref(), Some("two"));
    assert_eq!(rig.parameter("/app/p", Some("1")).await.as_deref(), Some("one"));
    assert_eq!(rig.parameter("/app/other", None).await, None);
    assert!(rig.parameter("/aws/service/any", None).await.unwrap().starts_with("ami-"));
}

#[tokio::test]
async fn secrets_are_shared_through_the_file_but_never_in_the_clear() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sandbox.db");
    let [one, other] = [(); 2].map(|()| Rig::on(Sandbox::new(path.clone(), Keyring::fixed(1))));
    assert_eq!(one.parameter("absent", None).await, None);
    assert!(!path.exists());

    let recipe = json!({"SecretStringTemplate": "{}", "GenerateStringKey": "pw", "PasswordLength": 20, "ExcludePunctuation": true});
    let mut secret = draft("AWS::SecretsManager::Secret", map(json!({"GenerateSecretString": recipe})));
    secret.properties.insert("Name".into(), Value::text("swordfish").concealed());
    let (secret, queue) = tokio::join!(
        one.send(Uuid::new_v4(), Verb::Create, secret, None),
        other.create("SQS::Queue", json!({}))
    );
    assert!(secret.unwrap().physical_id.has_secret() && queue.is_ok());

    let lookup = Lookup::Secret { id: "swordfish".into(), stage: None, version: None };
    let found = other.sandbox.look_up(&other.stack_ref, &lookup).await.unwrap().unwrap();
    let found: Json = serde_json::from_str(found.scalar().unwrap()).unwrap();
    let password = found["pw"].as_str().unwrap();
    assert_eq!(password.len(), 20);
    one.sandbox.close().await;
    other.sandbox.close().await;
    let stored = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
    assert!(stored.contains("$sealed") && !stored.contains("swordfish") && !stored.contains(password));
}
