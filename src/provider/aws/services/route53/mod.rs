//! Route 53's record sets, alone or in a group. Each change of a resource is one atomic batch.

mod sets;

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_route53::types::{Change, ChangeAction, ChangeBatch, ChangeStatus, ResourceRecordSet};

use super::values::{invalid, other_key, other_key_in, parts, text};
use super::{Account, LAG, ServiceApi, ServiceTypes};
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::controller::{
    ResourceHandler, Result, WriteContext, already_exists, optional, scattered,
};
use crate::provider::{ErrorCode, HandlerError};
use sets::{has_same_content, is_same_place, plain};

pub const TYPES: ServiceTypes =
    &[("AWS::Route53::RecordSet", &Records::One), ("AWS::Route53::RecordSetGroup", &Records::Group)];

const ZONE_ID: &str = "HostedZoneId";
const ZONE_NAME: &str = "HostedZoneName";
const SET: &[&str] = &[
    ZONE_ID,
    ZONE_NAME,
    "Comment",
    "Name",
    "Type",
    "SetIdentifier",
    "TTL",
    "ResourceRecords",
    "AliasTarget",
    "Weight",
    "Region",
    "Failover",
    "GeoLocation",
    "MultiValueAnswer",
    "HealthCheckId",
];

#[derive(Debug)]
enum Records {
    One,
    Group,
}

impl Rules for Records {}

impl ServiceApi for Records {
    fn handled(&self) -> &'static [&'static str] {
        match self {
            Self::One => SET,
            Self::Group => &[ZONE_ID, ZONE_NAME, "Comment", "RecordSets"],
        }
    }

    fn unhandled(&self, properties: &Map) -> Option<String> {
        // A batch goes to one zone, so a group's sets may only repeat the group's.
        let is_another = |zone: &&str| {
            parts(properties, "RecordSets")
                .any(|set| set.get(*zone).is_some_and(|it| Some(it) != properties.get(*zone)))
        };
        other_key(properties, self.handled()).or_else(|| other_key_in(properties, "RecordSets", SET)).or_else(
            || [ZONE_ID, ZONE_NAME].into_iter().find(is_another).map(|zone| format!("RecordSets.{zone}")),
        )
    }
}

fn bare(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

fn described(set: &ResourceRecordSet) -> String {
    format!("the {} record {}", set.r#type.as_str(), set.name)
}

struct Zone<'a> {
    account: &'a Account,
    id: String,
}

impl<'a> Zone<'a> {
    /// A zone that is given by name is looked up once; its id is among the attributes from then on.
    async fn of(account: &'a Account, record: &Record) -> Result<Option<Self>> {
        if let Some(id) = optional(&record.properties, ZONE_ID)?.or(optional(&record.attributes, ZONE_ID)?) {
            return Ok(Some(Self { account, id: bare(id).to_owned() }));
        }
        let Some(name) = &optional(&record.properties, ZONE_NAME)?.map(plain) else { return Ok(None) };
        let (mut ids, mut next) = (Vec::new(), None);
        loop {
            let request =
                account.route53().list_hosted_zones_by_name().dns_name(name).set_hosted_zone_id(next);
            let page = request.send().await.about("route53:ListHostedZonesByName", name)?;
            let named = page.hosted_zones().iter().filter(|zone| plain(zone.name()) == *name);
            ids.extend(named.map(|zone| bare(zone.id()).to_owned()));
            let goes_on = page.next_dns_name().is_some_and(|next| plain(next) == *name);
            next = page.next_hosted_zone_id.filter(|_| goes_on);
            if next.is_none() {
                break;
            }
        }
        if ids.len() > 1 {
            return Err(invalid(format!(
                "{name} could be any of the hosted zones {}; give {ZONE_ID}",
                ids.join(", ")
            )));
        }
        Ok(ids.pop().map(|id| Self { account, id }))
    }

    async fn existing(account: &'a Account, record: &Record) -> Result<Self> {
        let name = optional(&record.properties, ZONE_NAME)?.unwrap_or_default();
        Self::of(account, record).await?.ok_or_else(|| invalid(format!("there is no hosted zone {name}")))
    }

    /// What the zone holds in this set's place. A listing starts there, and is in order.
    async fn find(&self, set: &ResourceRecordSet) -> Result<Option<ResourceRecordSet>> {
        let mut next = None;
        loop {
            let request = (self.account.route53().list_resource_record_sets().hosted_zone_id(&self.id))
                .start_record_name(&set.name)
                .start_record_type(set.r#type.clone())
                .set_start_record_identifier(next);
            let page = request.send().await.about("route53:ListResourceRecordSets", &self.id).if_found()?;
            let Some(page) = page else { return Ok(None) };
            let goes_on = page.next_record_name().is_some_and(|next| plain(next) == set.name)
                && page.next_record_type() == Some(&set.r#type);
            next = page.next_record_identifier.filter(|_| goes_on);
            let found = page.resource_record_sets.into_iter().find(|it| is_same_place(it, set));
            if found.is_some() || next.is_none() {
                return Ok(found);
            }
        }
    }

    /// Returns once all of Route 53's servers have the changes.
    async fn change(
        &self,
        changes: Vec<(ChangeAction, ResourceRecordSet)>,
        comment: Option<String>,
    ) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let (route53, mut batch) = (self.account.route53(), ChangeBatch::builder().set_comment(comment));
        for (action, set) in changes {
            batch = batch.changes(Change::builder().action(action).resource_record_set(set).build()?);
        }
        let request =
            route53.change_resource_record_sets().hosted_zone_id(&self.id).change_batch(batch.build()?);
        let sent = request.send().await.about("route53:ChangeResourceRecordSets", &self.id)?.change_info;
        let Some(sent) = sent.filter(|it| it.status != ChangeStatus::Insync) else { return Ok(()) };
        let poll = || async {
            let now =
                route53.get_change().id(bare(&sent.id)).send().await.about("route53:GetChange", &sent.id)?;
            Ok(now.change_info.filter(|it| it.status == ChangeStatus::Insync).map(drop))
        };
        // The batch has had its effect, whatever becomes of the wait.
        let waited = self.account.pace.until(&format!("the change {}", sent.id), poll).await;
        waited.map_err(|error| HandlerError { code: ErrorCode::NetworkFailure, ..error })
    }
}

impl Records {
    fn written<'p>(&self, properties: &'p Map) -> Vec<&'p Map> {
        match self {
            Self::One => vec![properties],
            Self::Group => parts(properties, "RecordSets").collect(),
        }
    }

    fn sets(&self, properties: &Map) -> Result<Vec<ResourceRecordSet>> {
        self.written(properties).into_iter().map(sets::built).collect()
    }
}

#[async_trait]
impl ResourceHandler for Records {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        match self.sets(&record.properties).as_deref() {
            Ok([only]) => described(only),
            _ => format!("a record of {}", record.address),
        }
    }

    fn lag(&self) -> Duration {
        LAG
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let Some(zone) = Zone::of(account, record).await? else { return Ok(Vec::new()) };
        let (mut models, mut found) = (Vec::new(), 0);
        for written in self.written(&record.properties) {
            let held = zone.find(&sets::built(written)?).await?;
            found += usize::from(held.is_some());
            models.push(sets::model(written, held.as_ref())?);
        }
        let mut model = record.properties.clone();
        model.retain(|name, _| [ZONE_ID, ZONE_NAME, "Comment"].contains(&name.as_str()));
        model.entry(ZONE_ID.into()).or_insert(Value::Text(zone.id));
        if matches!(self, Self::One) {
            model.extend(models.into_iter().flatten());
            return Ok((found > 0).then_some(model).into_iter().collect());
        }
        let listed = models.len();
        model.insert("RecordSets".into(), Value::List(models.into_iter().map(Value::Map).collect()));
        Ok(scattered::candidate(record, listed, found, model))
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let (zone, sets) = (Zone::existing(account, job.record()).await?, self.sets(&job.wanted)?);
        let model = if sets.is_empty() { scattered::id(job.record()) } else { Map::new() };
        let changes = sets.into_iter().map(|set| (ChangeAction::Create, set)).collect();
        zone.change(changes, text(&job.wanted, "Comment")?).await.map(|()| model)
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, _: &Map) -> Result<()> {
        // A create is a single batch, so one that is found is whole.
        let Some(previous) = job.call.previous else { return Ok(()) };
        let zone = Zone::existing(account, job.record()).await?;
        let (wanted, earlier) = (self.sets(&job.wanted)?, self.sets(&previous.properties)?);
        let is_among = |sets: &[ResourceRecordSet], set: &ResourceRecordSet| {
            sets.iter().any(|it| is_same_place(it, set))
        };
        let mut changes = Vec::new();
        for set in earlier.iter().filter(|set| !job.call.intent.additive && !is_among(&wanted, set)) {
            changes.extend(zone.find(set).await?.map(|found| (ChangeAction::Delete, found)));
        }
        for set in wanted {
            let is_ours = is_among(&earlier, &set);
            match zone.find(&set).await? {
                None => changes.push((ChangeAction::Create, set)),
                Some(found) if has_same_content(&found, &set) && (is_ours || job.may_have_acted) => {}
                Some(_) if is_ours => changes.push((ChangeAction::Upsert, set)),
                Some(_) => return Err(already_exists(&described(&set))),
            }
        }
        zone.change(changes, text(&job.wanted, "Comment")?).await
    }

    /// A delete has to quote a set exactly as it is now.
    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let Some(zone) = Zone::of(account, record).await? else { return Ok(()) };
        let mut changes = Vec::new();
        for set in self.sets(&record.properties)? {
            changes.extend(zone.find(&set).await?.map(|found| (ChangeAction::Delete, found)));
        }
        zone.change(changes, None).await
    }
}
