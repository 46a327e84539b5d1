//! Instance profiles.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::links::IamLinks;
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::Map;
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::services::values::{known, label, model_of, named, text};
use crate::provider::aws::services::{Account, LAG, ServiceApi};
use crate::provider::controller::{ResourceHandler, Result, SubItems, WriteContext};

const NAME: &str = "InstanceProfileName";

#[derive(Debug)]
pub struct InstanceProfile;

impl Rules for InstanceProfile {}

impl ServiceApi for InstanceProfile {
    fn handled(&self) -> &'static [&'static str] {
        &[NAME, "Path", "Roles"]
    }
}

#[async_trait]
impl ResourceHandler for InstanceProfile {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("instance profile", record, NAME)
    }

    fn lag(&self) -> Duration {
        LAG
    }

    fn sub_items(&self) -> &[&dyn SubItems<Account>] {
        &[&IamLinks::RolesOfProfile]
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let Some(name) = known(record, NAME)? else { return Ok(Vec::new()) };
        let found = account.iam().get_instance_profile().instance_profile_name(name).send().await;
        let found =
            found.about("iam:GetInstanceProfile", name).if_found()?.and_then(|it| it.instance_profile);
        Ok(found
            .into_iter()
            .map(|it| model_of(json!({NAME: name, "Arn": it.arn, "Path": it.path})))
            .collect())
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let name = named(job.record(), NAME)?;
        let request = account.iam().create_instance_profile().instance_profile_name(name);
        request.set_path(text(&job.wanted, "Path")?).send().await.about("iam:CreateInstanceProfile", name)?;
        Ok(Map::new())
    }

    /// Only its role can change.
    async fn modify(&self, _: &Account, _: &WriteContext<'_>, _: &Map) -> Result<()> {
        Ok(())
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let name = named(record, NAME)?;
        let request = account.iam().delete_instance_profile().instance_profile_name(name);
        request.send().await.about("iam:DeleteInstanceProfile", name)?;
        Ok(())
    }
}
