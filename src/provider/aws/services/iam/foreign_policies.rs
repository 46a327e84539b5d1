//! Finds the policies of a role, user or group that no resource of the ledger gives it.

use std::sync::Arc;

use super::holder::Holder;
use crate::model::state::{Record, StackRef};
use crate::model::value::{Map, Value};
use crate::provider::aws::Aws;
use crate::provider::aws::routes::SERVICE_API;
use crate::provider::aws::services::values::{from_document, named, texts};
use crate::provider::controller::{Result, model};

const MANAGED: &str = "ManagedPolicyArns";
const INLINE: &str = "Policies";

/// The holder that a record is, with the types that can give it a policy.
fn holder_of(record: &Record) -> Option<(Holder, &'static [&'static str])> {
    const POLICY: &str = "AWS::IAM::Policy";
    const MANAGED_POLICY: &str = "AWS::IAM::ManagedPolicy";
    match record.resource_type.as_str() {
        _ if record.provider != SERVICE_API => None,
        "AWS::IAM::Role" => Some((Holder::Role, &[POLICY, MANAGED_POLICY, "AWS::IAM::RolePolicy"])),
        "AWS::IAM::User" => Some((Holder::User, &[POLICY, MANAGED_POLICY, "AWS::IAM::UserPolicy"])),
        "AWS::IAM::Group" => Some((Holder::Group, &[POLICY, MANAGED_POLICY, "AWS::IAM::GroupPolicy"])),
        _ => None,
    }
}

/// The name or the ARN of the policy that a resource gives this holder, if it gives one.
fn given_by<'r>(giver: &'r Record, holder: Holder, name: &str) -> Option<&'r str> {
    let mut holders = texts(&giver.properties, holder.list_property()).unwrap_or_default();
    holders.extend(giver.properties.get(holder.name_property()).and_then(Value::scalar).map(str::to_owned));
    let policy = giver.properties.get("PolicyName").unwrap_or(&giver.physical_id).scalar();
    policy.filter(|_| holders.iter().any(|it| it.eq_ignore_ascii_case(name)))
}

impl Aws {
    /// The types whose resources can give this object a policy. There are none for most objects.
    pub fn policy_givers(record: &Record) -> &'static [&'static str] {
        holder_of(record).map_or(&[], |(_, givers)| givers)
    }

    /// The policies that neither the record nor one of `givers` accounts for, as its properties would list them.
    pub async fn foreign_policies(
        &self,
        stack_ref: &StackRef,
        record: &Record,
        givers: &[Arc<Record>],
    ) -> Result<Map> {
        let Some((holder, _)) = holder_of(record) else { return Ok(Map::new()) };
        let (account, name) = (self.account(stack_ref).await?, named(record, holder.name_property())?);
        let listed = |property| record.properties.get(property).and_then(Value::as_list).unwrap_or_default();
        let own = listed(MANAGED).iter().chain(listed(INLINE).iter().filter_map(|it| it.get("PolicyName")));
        let given = givers.iter().filter_map(|giver| given_by(giver, holder, name));
        let known: Vec<&str> = own.filter_map(Value::scalar).chain(given).collect();
        let is_foreign = |policy: &String| !known.iter().any(|it| it.eq_ignore_ascii_case(policy));

        let managed = holder.attached(account, name).await?.into_iter().filter(is_foreign).map(Value::Text);
        let (managed, mut inline) = (managed.collect(), Vec::new());
        for policy in holder.inline_names(account, name).await?.into_iter().filter(is_foreign) {
            let Some(document) = holder.inline(account, name, &policy).await? else { continue };
            let document = from_document(&document).concealed();
            inline
                .push(Value::Map(model([("PolicyName", Value::Text(policy)), ("PolicyDocument", document)])));
        }
        Ok(model([(MANAGED, Value::List(managed)), (INLINE, Value::List(inline))]))
    }
}
