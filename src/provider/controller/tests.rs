//! The controller's own behaviour, on a type that only notes what it is asked.

use std::sync::Mutex;

use super::*;
use crate::ledger::Committed;
use crate::model::state::{Intent, StackRef, Verb};
use crate::provider::{Subject, WriteOutcome};
use std::sync::Arc;

type Log = Arc<Mutex<Vec<String>>>;

fn note(log: &Log, line: String) -> Result<()> {
    log.lock().unwrap().push(line);
    Ok(())
}

/// Two groups have every name, one in each zone.
#[derive(Debug)]
struct ZonedGroup;

impl Rules for ZonedGroup {}

impl BuiltIn for ZonedGroup {
    fn schema(&self) -> &'static str {
        r#"{"typeName": "A::B::Group", "properties": {"Id": {}}, "primaryIdentifier": ["/properties/Id"]}"#
    }
}

#[async_trait]
impl ResourceHandler for ZonedGroup {
    type Service = Log;

    fn label(&self, _: &Record) -> String {
        "the group".into()
    }

    async fn candidates(&self, _: &Log, _: &Record) -> Result<Vec<Map>> {
        Ok(["east", "west"].map(|zone| model([("Id", Value::text(zone))])).into())
    }

    fn matches(&self, record: &Record, candidate: &Map) -> bool {
        record.properties.get("Zone") == candidate.get("Id")
    }

    async fn create(&self, log: &Log, _: &WriteContext<'_>) -> Result<Map> {
        note(log, "create".into())?;
        Ok(Map::new())
    }

    async fn modify(&self, log: &Log, _: &WriteContext<'_>, _: &Map) -> Result<()> {
        note(log, "modify".into())
    }

    async fn remove(&self, log: &Log, _: &Record) -> Result<()> {
        note(log, "remove".into())
    }

    fn sub_items(&self) -> &[&dyn SubItems<Log>] {
        &[&Words("Rules"), &Words("Targets")]
    }
}

/// Written `key=detail key=detail`. Every group has `a=1 b=1 foreign=1`.
struct Words(&'static str);

#[async_trait]
impl SubItems<Log> for Words {
    fn property(&self) -> &'static str {
        self.0
    }

    fn items(&self, value: &Value) -> Vec<Item> {
        let pairs = value.scalar().unwrap().split(' ').filter_map(|word| word.split_once('='));
        pairs.map(|(key, detail)| Item::new(key, detail)).collect()
    }

    fn value(&self, items: Vec<Item>) -> Value {
        Value::List(items.into_iter().map(|item| Value::Text(item.key)).collect())
    }

    fn go_before_parent(&self) -> bool {
        self.0 == "Targets"
    }

    async fn read(&self, _: &Log, _: &Record, _: &[Item]) -> Result<Vec<Item>> {
        Ok(self.items(&Value::text("a=1 b=1 foreign=1")))
    }

    async fn add(&self, log: &Log, _: &Record, item: &Item) -> Result<()> {
        note(log, format!("+{}.{}", self.0, item.key))
    }

    async fn modify(&self, log: &Log, _: &Record, item: &Item) -> Result<()> {
        note(log, format!("~{}.{}", self.0, item.key))
    }

    async fn remove(&self, log: &Log, _: &Record, item: &Item) -> Result<()> {
        note(log, format!("-{}.{}", self.0, item.key))
    }
}

fn group(zone: &str, words: &str) -> Record {
    let [zone, rules, targets] = [zone, words, words].map(Value::text);
    Record {
        properties: model([("Zone", zone), ("Rules", rules), ("Targets", targets)]),
        ..Record::default()
    }
}

fn served() -> (Registration, Log) {
    let log = Log::default();
    let theirs = log.clone();
    let shared =
        LazyService::new(move || std::future::ready(note(&theirs, "start".into()).map(|()| theirs.clone())));
    (offer(ZonedGroup, &shared).unwrap(), log)
}

async fn asked(verb: &str, additive: bool) -> String {
    let ((schema, provider), log) = served();
    assert!(log.lock().unwrap().is_empty());
    let record = group("east", "a=2 c=1");
    let intent = Committed::for_test(Intent {
        token: uuid::Uuid::nil(),
        verb: [Verb::Create, Verb::Update, Verb::Delete].into_iter().find(|it| it.name() == verb).unwrap(),
        record: record.into(),
        generated: Default::default(),
        displaces: None,
        snapshot: false,
        additive,
        undoing: false,
    });
    let (stack_ref, previous) = (StackRef::default(), group("east", "a=1 b=1"));
    let call = WriteCall {
        stack_ref: &stack_ref,
        schema: &schema,
        intent: &intent,
        previous: Some(&previous),
        progress: None,
        elapsed: Default::default(),
        view: &crate::provider::EmptyView,
    };
    assert!(matches!(provider.write(call).await, WriteOutcome::Done(_)));
    log.lock().unwrap().join(" ")
}

#[tokio::test]
async fn sub_items_change_in_their_declared_order_after_one_start() {
    let kept = "~Rules.a +Rules.c ~Targets.a +Targets.c";
    assert_eq!(asked("update", false).await, format!("start modify -Targets.b -Rules.b {kept}"));
    assert_eq!(asked("update", true).await, format!("start modify {kept}"));
    assert_eq!(asked("delete", false).await, "start -Targets.foreign -Targets.b -Targets.a remove");
}

#[tokio::test]
async fn the_matcher_picks_one_candidate_or_all_are_listed() {
    let ((schema, provider), stack_ref) = (served().0, StackRef::default());
    let found =
        provider.find(Subject { stack_ref: &stack_ref, schema: &schema, record: &group("west", "") }).await;
    assert_eq!(found.unwrap().unwrap().get("Id"), Some(&Value::text("west")));
    let found =
        provider.find(Subject { stack_ref: &stack_ref, schema: &schema, record: &group("north", "") }).await;
    assert_eq!(found.unwrap_err().message, "the group could be any of: east, west");
}
