//! `AWS::IAM::Policy`: one inline policy, put on several roles, users and groups.

use std::time::Duration;

use async_trait::async_trait;

use super::holder::Holder;
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::{Map, Value};
use crate::provider::aws::services::policy::{as_written, same_policy};
use crate::provider::aws::services::values::{document, label, texts};
use crate::provider::aws::services::{Account, LAG, ServiceApi};
use crate::provider::controller::scattered::Scattered;
use crate::provider::controller::{ResourceHandler, Result, WriteContext, model, required, scattered};
use crate::provider::{ErrorCode, HandlerError};

const DOCUMENT: &str = "PolicyDocument";

#[derive(Debug)]
pub struct InlinePolicy;

impl Rules for InlinePolicy {}

impl ServiceApi for InlinePolicy {
    fn handled(&self) -> &'static [&'static str] {
        &["PolicyName", DOCUMENT, "Roles", "Users", "Groups"]
    }
}

/// The policy on one holder.
pub struct HeldPolicy {
    holder: Holder,
    name: String,
    policy: String,
    document: String,
}

#[async_trait]
impl Scattered<Account> for InlinePolicy {
    type Part = HeldPolicy;

    fn parts(&self, properties: &Map) -> Result<Vec<HeldPolicy>> {
        let policy = required(properties, "PolicyName")?;
        // Reading and deleting need no document, so they work without the key to a sealed one.
        let document = document(properties, DOCUMENT).ok().flatten().unwrap_or_default();
        let place =
            |holder, name| HeldPolicy { holder, name, policy: policy.into(), document: document.clone() };
        let names = |holder: Holder| texts(properties, holder.list_property()).into_iter().flatten();
        Ok(Holder::ALL
            .into_iter()
            .flat_map(|holder| names(holder).map(move |name| place(holder, name)))
            .collect())
    }

    fn is_same_place(&self, one: &HeldPolicy, other: &HeldPolicy) -> bool {
        one.holder == other.holder
            && one.name.eq_ignore_ascii_case(&other.name)
            && one.policy.eq_ignore_ascii_case(&other.policy)
    }

    /// The same document there is what an interrupted update leaves.
    async fn check_place(
        &self,
        account: &Account,
        HeldPolicy { holder, name, policy, document }: &HeldPolicy,
    ) -> Result<()> {
        match holder.inline(account, name, policy).await? {
            Some(found) if !same_policy(&Value::text(&found), &Value::text(document)) => {
                let why = format!("{name} already has another inline policy called {policy}");
                Err(HandlerError::new(ErrorCode::AlreadyExists, why))
            }
            _ => Ok(()),
        }
    }

    async fn put(&self, account: &Account, part: &HeldPolicy) -> Result<()> {
        part.holder.put_inline(account, &part.name, &part.policy, &part.document).await
    }

    async fn take(&self, account: &Account, part: &HeldPolicy) -> Result<()> {
        part.holder.delete_inline(account, &part.name, &part.policy).await
    }
}

#[async_trait]
impl ResourceHandler for InlinePolicy {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("inline policy", record, "PolicyName")
    }

    fn lag(&self) -> Duration {
        LAG
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let (listed, recorded) = (self.parts(&record.properties)?, record.properties.get(DOCUMENT));
        let mut found = Vec::new();
        for part in &listed {
            let held = part.holder.inline(account, &part.name, &part.policy).await?;
            found.extend(held.map(|held| (part, as_written(&held, recorded))));
        }
        let mut model = model([("PolicyName", Value::text(required(&record.properties, "PolicyName")?))]);
        for holder in Holder::ALL.into_iter().filter(|it| record.properties.contains_key(it.list_property()))
        {
            let names = found.iter().filter(|(part, _)| part.holder == holder);
            let names = names.map(|(part, _)| Value::text(&part.name)).collect();
            model.insert(holder.list_property().into(), Value::List(names));
        }
        // One edited copy is enough for the policy to have drifted.
        let edited = found.iter().map(|(_, held)| held).find(|held| Some(*held) != recorded);
        model.extend(edited.or(recorded).map(|document| (DOCUMENT.to_owned(), document.clone())));
        Ok(scattered::candidate(record, listed.len(), found.len(), model))
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        document(&job.wanted, DOCUMENT)?;
        scattered::begin(self, account, job).await
    }

    fn is_made_by(&self, job: &WriteContext<'_>, found: &Map) -> bool {
        !job.differs(DOCUMENT, found)
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, _: &Map) -> Result<()> {
        document(&job.wanted, DOCUMENT)?;
        scattered::converge(self, account, job).await
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        scattered::remove(self, account, record).await
    }
}
