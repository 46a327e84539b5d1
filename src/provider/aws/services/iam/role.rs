//! Roles.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::holder::Holder;
use super::links::{IamLinks, Policies};
use super::{decoded, tag_list, tags_found};
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::Map;
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::pace::despite_new_role;
use crate::provider::aws::services::policy::as_written;
use crate::provider::aws::services::values::{document, known, label, model_of, named, parsed, text};
use crate::provider::aws::services::{Account, LAG, ServiceApi, tags};
use crate::provider::controller::{ResourceHandler, Result, SubItems, WriteContext};

const TRUST: &str = "AssumeRolePolicyDocument";

#[derive(Debug)]
pub struct IamRole;

impl Rules for IamRole {}

impl ServiceApi for IamRole {
    fn handled(&self) -> &'static [&'static str] {
        &[
            "RoleName",
            "Path",
            TRUST,
            "Description",
            "MaxSessionDuration",
            "PermissionsBoundary",
            "Policies",
            "ManagedPolicyArns",
            "Tags",
        ]
    }
}

/// A template may give an empty text for no boundary.
pub fn boundary(properties: &Map) -> Result<Option<String>> {
    Ok(text(properties, "PermissionsBoundary")?.filter(|arn| !arn.is_empty()))
}

#[async_trait]
impl ResourceHandler for IamRole {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("role", record, "RoleName")
    }

    fn lag(&self) -> Duration {
        LAG
    }

    fn sub_items(&self) -> &[&dyn SubItems<Account>] {
        &[&IamLinks::PoliciesOf(Holder::Role), &Policies(Holder::Role)]
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let Some(name) = known(record, "RoleName")? else { return Ok(Vec::new()) };
        let found = account.iam().get_role().role_name(name).send().await.about("iam:GetRole", name);
        let Some(role) = found.if_found()?.and_then(|answer| answer.role) else { return Ok(Vec::new()) };
        let boundary = role.permissions_boundary().and_then(|it| it.permissions_boundary_arn());
        let mut model = model_of(json!({
            "RoleName": name,
            "Arn": role.arn(),
            "RoleId": role.role_id(),
            "Path": role.path(),
            "Description": role.description().unwrap_or_default(),
            "MaxSessionDuration": role.max_session_duration(),
            "PermissionsBoundary": boundary.unwrap_or_default(),
            "Tags": tags_found(role.tags()),
        }));
        let trust = decoded(role.assume_role_policy_document().unwrap_or_default());
        model.insert(TRUST.into(), as_written(&trust, record.properties.get(TRUST)));
        Ok(vec![model])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let (name, wanted) = (named(job.record(), "RoleName")?, &job.wanted);
        let request = (account.iam().create_role().role_name(name))
            .set_path(text(wanted, "Path")?)
            .set_assume_role_policy_document(document(wanted, TRUST)?)
            .set_description(text(wanted, "Description")?)
            .set_max_session_duration(parsed(wanted, "MaxSessionDuration")?)
            .set_permissions_boundary(boundary(wanted)?)
            .set_tags(tag_list(tags::of(wanted))?);
        despite_new_role(|| async { request.clone().send().await.about("iam:CreateRole", name) }).await?;
        Ok(Map::new())
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let (iam, name) = (account.iam(), named(job.record(), "RoleName")?);
        let is_changed = |property| job.drops(property) || job.differs(property, found);
        if job.differs(TRUST, found) {
            let request = iam.update_assume_role_policy().role_name(name);
            let request = request.set_policy_document(document(&job.wanted, TRUST)?);
            let send = || async { request.clone().send().await.about("iam:UpdateAssumeRolePolicy", name) };
            despite_new_role(send).await?;
        }
        if is_changed("Description") || is_changed("MaxSessionDuration") {
            // UpdateRole resets a duration that it is not given.
            let mut whole = found.clone();
            whole.extend(job.with_resets(model_of(json!({"Description": "", "MaxSessionDuration": 3600}))));
            let request = (iam.update_role().role_name(name))
                .set_description(text(&whole, "Description")?)
                .set_max_session_duration(parsed(&whole, "MaxSessionDuration")?);
            request.send().await.about("iam:UpdateRole", name)?;
        }
        if is_changed("PermissionsBoundary") {
            if let Some(arn) = boundary(&job.wanted)? {
                let request = iam.put_role_permissions_boundary().role_name(name).permissions_boundary(arn);
                request.send().await.about("iam:PutRolePermissionsBoundary", name)?;
            } else {
                let request = iam.delete_role_permissions_boundary().role_name(name);
                request.send().await.about("iam:DeleteRolePermissionsBoundary", name).if_found()?;
            }
        }
        let (added, dropped) = tags::changes(job, found);
        if !dropped.is_empty() {
            iam.untag_role()
                .role_name(name)
                .set_tag_keys(Some(dropped))
                .send()
                .await
                .about("iam:UntagRole", name)?;
        }
        if let added @ Some(_) = tag_list(added)? {
            iam.tag_role().role_name(name).set_tags(added).send().await.about("iam:TagRole", name)?;
        }
        Ok(())
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let name = named(record, "RoleName")?;
        account.iam().delete_role().role_name(name).send().await.about("iam:DeleteRole", name)?;
        Ok(())
    }
}
