//! Users, with their console passwords.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;

use super::holder::Holder;
use super::links::{IamLinks, Policies};
use super::role::boundary;
use super::{tag_list, tags_found};
use crate::model::schema::Rules;
use crate::model::state::Record;
use crate::model::value::Map;
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::services::values::{
    known, label, model_of, named, other_key, other_key_in, parsed, part, text,
};
use crate::provider::aws::services::{Account, LAG, ServiceApi, tags};
use crate::provider::controller::{ResourceHandler, Result, SubItems, WriteContext};

const LOGIN: &str = "LoginProfile";
const MUST_RESET: &str = "PasswordResetRequired";

#[derive(Debug)]
pub struct User;

impl Rules for User {
    fn defaults(&self) -> Map {
        model_of(json!({"Path": "/"}))
    }
}

impl ServiceApi for User {
    fn handled(&self) -> &'static [&'static str] {
        &["UserName", "Path", "PermissionsBoundary", LOGIN, "Groups", "Policies", "ManagedPolicyArns", "Tags"]
    }

    fn unhandled(&self, properties: &Map) -> Option<String> {
        other_key(properties, self.handled())
            .or_else(|| other_key_in(properties, LOGIN, &["Password", MUST_RESET]))
    }
}

async fn delete_login(account: &Account, name: &str) -> Result<()> {
    let request = account.iam().delete_login_profile().user_name(name);
    request.send().await.about("iam:DeleteLoginProfile", name).if_found()?;
    Ok(())
}

async fn set_login(account: &Account, name: &str, job: &WriteContext<'_>, found: &Map) -> Result<()> {
    let Some(login) = part(&job.wanted, LOGIN) else {
        return if job.drops(LOGIN) { delete_login(account, name).await } else { Ok(()) };
    };
    let (password, must_reset) = (text(login, "Password")?, parsed(login, MUST_RESET)?.unwrap_or(false));
    if !found.contains_key(LOGIN) {
        let request = account.iam().create_login_profile().user_name(name).set_password(password);
        request.password_reset_required(must_reset).send().await.about("iam:CreateLoginProfile", name)?;
    } else if job.changes(LOGIN, found) {
        let request = account.iam().update_login_profile().user_name(name).set_password(password);
        request.password_reset_required(must_reset).send().await.about("iam:UpdateLoginProfile", name)?;
    }
    Ok(())
}

#[async_trait]
impl ResourceHandler for User {
    type Service = Account;

    fn label(&self, record: &Record) -> String {
        label("user", record, "UserName")
    }

    fn lag(&self) -> Duration {
        LAG
    }

    fn is_made_in_parts(&self) -> bool {
        true
    }

    fn withdrawn(&self) -> &'static [&'static str] {
        &[LOGIN]
    }

    fn sub_items(&self) -> &[&dyn SubItems<Account>] {
        &[&IamLinks::PoliciesOf(Holder::User), &Policies(Holder::User), &IamLinks::GroupsOfUser]
    }

    async fn candidates(&self, account: &Account, record: &Record) -> Result<Vec<Map>> {
        let Some(name) = known(record, "UserName")? else { return Ok(Vec::new()) };
        let found = account.iam().get_user().user_name(name).send().await.about("iam:GetUser", name);
        let Some(user) = found.if_found()?.and_then(|answer| answer.user) else { return Ok(Vec::new()) };
        let mut login = None;
        if let Some(recorded) = part(&record.properties, LOGIN) {
            let found = account.iam().get_login_profile().user_name(name).send().await;
            let found = found.about("iam:GetLoginProfile", name).if_found()?.and_then(|it| it.login_profile);
            // A user who has chosen a password, as asked, has not drifted.
            let was_asked = parsed(recorded, MUST_RESET)?.unwrap_or(false);
            login = found.map(|it| json!({MUST_RESET: was_asked || it.password_reset_required}));
        }
        let boundary = user.permissions_boundary().and_then(|it| it.permissions_boundary_arn());
        Ok(vec![model_of(json!({
            "UserName": name,
            "Arn": user.arn(),
            "Path": user.path(),
            "PermissionsBoundary": boundary.unwrap_or_default(),
            LOGIN: login,
            "Tags": tags_found(user.tags()),
        }))])
    }

    async fn create(&self, account: &Account, job: &WriteContext<'_>) -> Result<Map> {
        let name = named(job.record(), "UserName")?;
        let request = (account.iam().create_user().user_name(name))
            .set_path(text(&job.wanted, "Path")?)
            .set_permissions_boundary(boundary(&job.wanted)?)
            .set_tags(tag_list(tags::of(&job.wanted))?);
        request.send().await.about("iam:CreateUser", name)?;
        Ok(Map::new())
    }

    async fn modify(&self, account: &Account, job: &WriteContext<'_>, found: &Map) -> Result<()> {
        let (iam, name) = (account.iam(), named(job.record(), "UserName")?);
        if job.differs("Path", found) {
            let request = iam.update_user().user_name(name).set_new_path(text(&job.wanted, "Path")?);
            request.send().await.about("iam:UpdateUser", name)?;
        }
        if job.drops("PermissionsBoundary") || job.differs("PermissionsBoundary", found) {
            if let Some(arn) = boundary(&job.wanted)? {
                let request = iam.put_user_permissions_boundary().user_name(name).permissions_boundary(arn);
                request.send().await.about("iam:PutUserPermissionsBoundary", name)?;
            } else {
                let request = iam.delete_user_permissions_boundary().user_name(name);
                request.send().await.about("iam:DeleteUserPermissionsBoundary", name).if_found()?;
            }
        }
        let (added, dropped) = tags::changes(job, found);
        if !dropped.is_empty() {
            iam.untag_user()
                .user_name(name)
                .set_tag_keys(Some(dropped))
                .send()
                .await
                .about("iam:UntagUser", name)?;
        }
        if let added @ Some(_) = tag_list(added)? {
            iam.tag_user().user_name(name).set_tags(added).send().await.about("iam:TagUser", name)?;
        }
        set_login(account, name, job, found).await
    }

    async fn remove(&self, account: &Account, record: &Record) -> Result<()> {
        let name = named(record, "UserName")?;
        if record.properties.contains_key(LOGIN) {
            delete_login(account, name).await?;
        }
        account.iam().delete_user().user_name(name).send().await.about("iam:DeleteUser", name)?;
        Ok(())
    }
}
