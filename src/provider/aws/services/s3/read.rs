//! A bucket's settings as a template would give them.

use aws_sdk_s3::types::{CorsRule, ServerSideEncryptionRule};
use serde_json::{Value as Json, json};

use super::{BucketSetting, lifecycle, notifications};
use crate::model::value::Value;
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::services::Account;
use crate::provider::controller::Result;

fn encryption_rule(rule: &ServerSideEncryptionRule) -> Json {
    let blocked =
        rule.blocked_encryption_types().map(|it| it.encryption_type().iter().map(|kind| kind.as_str()));
    json!({
        "BucketKeyEnabled": rule.bucket_key_enabled().unwrap_or(false),
        "BlockedEncryptionTypes": blocked.map(|kinds| json!({"EncryptionType": kinds.collect::<Json>()})),
        "ServerSideEncryptionByDefault": rule.apply_server_side_encryption_by_default().map(|default| {
            json!({"SSEAlgorithm": default.sse_algorithm().as_str(), "KMSMasterKeyID": default.kms_master_key_id()})
        }),
    })
}

fn cors_rule(rule: &CorsRule) -> Json {
    json!({
        "Id": rule.id(),
        "AllowedHeaders": rule.allowed_headers,
        "AllowedMethods": rule.allowed_methods,
        "AllowedOrigins": rule.allowed_origins,
        "ExposedHeaders": rule.expose_headers,
        "MaxAge": rule.max_age_seconds(),
    })
}

/// Null if the bucket has none.
pub async fn setting(account: &Account, bucket: &str, setting: BucketSetting) -> Result<Json> {
    let s3 = account.s3();
    let found = match setting {
        BucketSetting::PublicAccess => {
            let found = s3.get_public_access_block().bucket(bucket).send().await;
            let found = found.about("s3:GetBucketPublicAccessBlock", bucket).if_found()?;
            found.and_then(|found| found.public_access_block_configuration).map(|block| {
                json!({
                    "BlockPublicAcls": block.block_public_acls.unwrap_or(false),
                    "BlockPublicPolicy": block.block_public_policy.unwrap_or(false),
                    "IgnorePublicAcls": block.ignore_public_acls.unwrap_or(false),
                    "RestrictPublicBuckets": block.restrict_public_buckets.unwrap_or(false),
                })
            })
        }
        BucketSetting::Ownership => {
            let found = s3.get_bucket_ownership_controls().bucket(bucket).send().await;
            let found = found.about("s3:GetBucketOwnershipControls", bucket).if_found()?;
            found.and_then(|found| found.ownership_controls).map(|controls| {
                let rules =
                    controls.rules.iter().map(|it| json!({"ObjectOwnership": it.object_ownership.as_str()}));
                json!({"Rules": rules.collect::<Json>()})
            })
        }
        BucketSetting::Encryption => {
            let found = s3.get_bucket_encryption().bucket(bucket).send().await;
            let found = found.about("s3:GetEncryptionConfiguration", bucket).if_found()?;
            found.and_then(|found| found.server_side_encryption_configuration).map(|encryption| {
                json!({"ServerSideEncryptionConfiguration": encryption.rules.iter().map(encryption_rule).collect::<Json>()})
            })
        }
        BucketSetting::Versioning => {
            let found = s3.get_bucket_versioning().bucket(bucket).send().await;
            let found = found.about("s3:GetBucketVersioning", bucket).if_found()?;
            found.map(|found| json!({"Status": found.status().map_or("Suspended", |status| status.as_str())}))
        }
        BucketSetting::Lifecycle => lifecycle::get(account, bucket).await?,
        BucketSetting::Cors => {
            let found = s3
                .get_bucket_cors()
                .bucket(bucket)
                .send()
                .await
                .about("s3:GetBucketCORS", bucket)
                .if_found()?;
            found
                .map(|found| json!({"CorsRules": found.cors_rules().iter().map(cors_rule).collect::<Json>()}))
        }
        BucketSetting::Website => {
            let found = s3.get_bucket_website().bucket(bucket).send().await;
            found.about("s3:GetBucketWebsite", bucket).if_found()?.map(|stack_ref| {
                json!({
                    "IndexDocument": stack_ref.index_document().map(|index| index.suffix()),
                    "ErrorDocument": stack_ref.error_document().map(|error| error.key()),
                    "RedirectAllRequestsTo": stack_ref.redirect_all_requests_to().map(|to| {
                        json!({"HostName": to.host_name(), "Protocol": to.protocol().map(|it| it.as_str())})
                    }),
                })
            })
        }
        BucketSetting::Logging => {
            let found = s3.get_bucket_logging().bucket(bucket).send().await;
            let found =
                found.about("s3:GetBucketLogging", bucket).if_found()?.and_then(|it| it.logging_enabled);
            found.map(
                |to| json!({"DestinationBucketName": to.target_bucket, "LogFilePrefix": to.target_prefix}),
            )
        }
        BucketSetting::Notifications => notifications::get(account, bucket).await?,
    };
    Ok(found.unwrap_or_default())
}

/// S3 gives some names back in another case, and dates with or without their milliseconds.
pub fn respell(found: &mut Json, key: &str, written: &Value) {
    match found {
        Json::Object(members) => {
            for (key, member) in members {
                written.get(key).into_iter().for_each(|written| respell(member, key, written));
            }
        }
        Json::Array(items) => {
            // A filter's rules come in any order, and each has a name of its own.
            let name = |item: &Value| Some(item.get("Name")?.scalar()?.to_lowercase());
            for (at, item) in items.iter_mut().enumerate() {
                let (own, all) =
                    (item["Name"].as_str().map(str::to_lowercase), written.as_list().unwrap_or_default());
                let twin = if own.is_some() { all.iter().find(|it| name(it) == own) } else { all.get(at) };
                twin.into_iter().for_each(|written| respell(item, key, written));
            }
        }
        Json::String(text) => {
            let is_same = |written: &&str| match key {
                "Name" | "StorageClass" => written.eq_ignore_ascii_case(text),
                "ExpirationDate" | "TransitionDate" => written.split('T').next() == text.split('T').next(),
                _ => false,
            };
            if let Some(written) = written.scalar().filter(is_same) {
                *text = written.to_owned();
            }
        }
        _ => {}
    }
}
