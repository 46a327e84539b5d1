//! Gives a bucket one setting, or takes it back to what a new bucket has.

use aws_sdk_s3::types::{
    BlockedEncryptionTypes, BucketLoggingStatus, CorsConfiguration, CorsRule, ErrorDocument, IndexDocument,
    LoggingEnabled, OwnershipControls, OwnershipControlsRule, PublicAccessBlockConfiguration,
    RedirectAllRequestsTo, ServerSideEncryptionByDefault, ServerSideEncryptionConfiguration,
    ServerSideEncryptionRule, VersioningConfiguration, WebsiteConfiguration,
};

use super::{BucketSetting, lifecycle, notifications};
use crate::model::value::Map;
use crate::provider::aws::errors::About;
use crate::provider::aws::services::Account;
use crate::provider::aws::services::values::{parsed, part, parts, text, texts};
use crate::provider::controller::{Result, optional, required};

/// The keys that are honoured, at any depth.
pub fn keys(setting: BucketSetting) -> &'static [&'static str] {
    match setting {
        BucketSetting::PublicAccess => {
            &["BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets"]
        }
        BucketSetting::Ownership => &["Rules", "ObjectOwnership"],
        BucketSetting::Encryption => &[
            "ServerSideEncryptionConfiguration",
            "ServerSideEncryptionByDefault",
            "SSEAlgorithm",
            "KMSMasterKeyID",
            "BucketKeyEnabled",
            "BlockedEncryptionTypes",
            "EncryptionType",
        ],
        BucketSetting::Versioning => &["Status"],
        BucketSetting::Lifecycle => lifecycle::KEYS,
        BucketSetting::Cors => &[
            "CorsRules",
            "Id",
            "AllowedHeaders",
            "AllowedMethods",
            "AllowedOrigins",
            "ExposedHeaders",
            "MaxAge",
        ],
        BucketSetting::Website => {
            &["IndexDocument", "ErrorDocument", "RedirectAllRequestsTo", "HostName", "Protocol"]
        }
        BucketSetting::Logging => &["DestinationBucketName", "LogFilePrefix"],
        BucketSetting::Notifications => notifications::KEYS,
    }
}

fn public_access(wanted: Option<&Map>) -> Result<PublicAccessBlockConfiguration> {
    let blocks = |name| wanted.map_or(Ok(true), |wanted| parsed(wanted, name).map(|on| on.unwrap_or(false)));
    let block = PublicAccessBlockConfiguration::builder()
        .block_public_acls(blocks("BlockPublicAcls")?)
        .block_public_policy(blocks("BlockPublicPolicy")?)
        .ignore_public_acls(blocks("IgnorePublicAcls")?)
        .restrict_public_buckets(blocks("RestrictPublicBuckets")?);
    Ok(block.build())
}

fn ownership(wanted: Option<&Map>) -> Result<OwnershipControls> {
    let given = wanted.into_iter().flat_map(|wanted| parts(wanted, "Rules"));
    let mut owners = given.map(|rule| required(rule, "ObjectOwnership")).collect::<Result<Vec<_>>>()?;
    owners.extend(owners.is_empty().then_some("BucketOwnerEnforced"));
    let rules = owners
        .into_iter()
        .map(|owner| OwnershipControlsRule::builder().object_ownership(owner.into()).build());
    Ok(OwnershipControls::builder().set_rules(Some(rules.collect::<Result<_, _>>()?)).build()?)
}

fn encryption_rule(rule: &Map) -> Result<ServerSideEncryptionRule> {
    let mut built =
        ServerSideEncryptionRule::builder().set_bucket_key_enabled(parsed(rule, "BucketKeyEnabled")?);
    if let Some(default) = part(rule, "ServerSideEncryptionByDefault") {
        let default = (ServerSideEncryptionByDefault::builder()
            .sse_algorithm(required(default, "SSEAlgorithm")?.into()))
        .set_kms_master_key_id(text(default, "KMSMasterKeyID")?);
        built = built.apply_server_side_encryption_by_default(default.build()?);
    }
    if let Some(kinds) = part(rule, "BlockedEncryptionTypes").and_then(|it| texts(it, "EncryptionType")) {
        let kinds = kinds.iter().map(|kind| kind.as_str().into()).collect();
        built = built.blocked_encryption_types(
            BlockedEncryptionTypes::builder().set_encryption_type(Some(kinds)).build(),
        );
    }
    Ok(built.build())
}

fn cors_rule(rule: &Map) -> Result<CorsRule> {
    let rule = (CorsRule::builder().set_id(text(rule, "Id")?))
        .set_allowed_headers(texts(rule, "AllowedHeaders"))
        .set_allowed_methods(texts(rule, "AllowedMethods"))
        .set_allowed_origins(texts(rule, "AllowedOrigins"))
        .set_expose_headers(texts(rule, "ExposedHeaders"))
        .set_max_age_seconds(parsed(rule, "MaxAge")?);
    Ok(rule.build()?)
}

fn website(wanted: &Map) -> Result<WebsiteConfiguration> {
    let mut stack_ref = WebsiteConfiguration::builder();
    if let Some(suffix) = optional(wanted, "IndexDocument")? {
        stack_ref = stack_ref.index_document(IndexDocument::builder().suffix(suffix).build()?);
    }
    if let Some(key) = optional(wanted, "ErrorDocument")? {
        stack_ref = stack_ref.error_document(ErrorDocument::builder().key(key).build()?);
    }
    if let Some(to) = part(wanted, "RedirectAllRequestsTo") {
        let host = RedirectAllRequestsTo::builder().host_name(required(to, "HostName")?);
        stack_ref = stack_ref
            .redirect_all_requests_to(host.set_protocol(optional(to, "Protocol")?.map(Into::into)).build()?);
    }
    Ok(stack_ref.build())
}

/// With no destination, a bucket keeps its own logs.
fn logging(bucket: &str, wanted: &Map) -> Result<LoggingEnabled> {
    let to =
        LoggingEnabled::builder().target_bucket(optional(wanted, "DestinationBucketName")?.unwrap_or(bucket));
    Ok(to.target_prefix(optional(wanted, "LogFilePrefix")?.unwrap_or_default()).build()?)
}

/// Each rule of a list, as the API's type. None if there is none, as S3 refuses an empty list.
pub fn rules<T>(
    wanted: Option<&Map>,
    list: &str,
    rule: impl Fn(&Map) -> Result<T>,
) -> Result<Option<Vec<T>>> {
    let rules =
        wanted.into_iter().flat_map(|wanted| parts(wanted, list)).map(rule).collect::<Result<Vec<_>>>()?;
    Ok(Some(rules).filter(|rules| !rules.is_empty()))
}

pub async fn setting(
    account: &Account,
    bucket: &str,
    setting: BucketSetting,
    wanted: Option<&Map>,
) -> Result<()> {
    let s3 = account.s3();
    let written = match setting {
        BucketSetting::PublicAccess => {
            let request =
                s3.put_public_access_block().public_access_block_configuration(public_access(wanted)?);
            request.bucket(bucket).send().await.about("s3:PutBucketPublicAccessBlock", bucket).map(drop)
        }
        BucketSetting::Ownership => {
            let request = s3.put_bucket_ownership_controls().ownership_controls(ownership(wanted)?);
            request.bucket(bucket).send().await.about("s3:PutBucketOwnershipControls", bucket).map(drop)
        }
        BucketSetting::Encryption => {
            match rules(wanted, "ServerSideEncryptionConfiguration", encryption_rule)? {
                None => {
                    let request = s3.delete_bucket_encryption().bucket(bucket);
                    request.send().await.about("s3:PutEncryptionConfiguration", bucket).map(drop)
                }
                rules => {
                    let rules = ServerSideEncryptionConfiguration::builder().set_rules(rules).build()?;
                    let request = s3.put_bucket_encryption().server_side_encryption_configuration(rules);
                    request
                        .bucket(bucket)
                        .send()
                        .await
                        .about("s3:PutEncryptionConfiguration", bucket)
                        .map(drop)
                }
            }
        }
        BucketSetting::Versioning => {
            let status = wanted.map_or(Ok("Suspended"), |wanted| required(wanted, "Status"))?;
            let versioning = VersioningConfiguration::builder().status(status.into()).build();
            let request = s3.put_bucket_versioning().versioning_configuration(versioning);
            request.bucket(bucket).send().await.about("s3:PutBucketVersioning", bucket).map(drop)
        }
        BucketSetting::Lifecycle => return lifecycle::put(account, bucket, wanted).await,
        BucketSetting::Cors => match rules(wanted, "CorsRules", cors_rule)? {
            None => s3
                .delete_bucket_cors()
                .bucket(bucket)
                .send()
                .await
                .about("s3:PutBucketCORS", bucket)
                .map(drop),
            rules => {
                let request = s3
                    .put_bucket_cors()
                    .cors_configuration(CorsConfiguration::builder().set_cors_rules(rules).build()?);
                request.bucket(bucket).send().await.about("s3:PutBucketCORS", bucket).map(drop)
            }
        },
        BucketSetting::Website => match wanted {
            None => s3
                .delete_bucket_website()
                .bucket(bucket)
                .send()
                .await
                .about("s3:DeleteBucketWebsite", bucket)
                .map(drop),
            Some(wanted) => {
                let request = s3.put_bucket_website().website_configuration(website(wanted)?);
                request.bucket(bucket).send().await.about("s3:PutBucketWebsite", bucket).map(drop)
            }
        },
        BucketSetting::Logging => {
            let to = wanted.map(|wanted| logging(bucket, wanted)).transpose()?;
            let status = BucketLoggingStatus::builder().set_logging_enabled(to).build();
            let request = s3.put_bucket_logging().bucket_logging_status(status);
            request.bucket(bucket).send().await.about("s3:PutBucketLogging", bucket).map(drop)
        }
        BucketSetting::Notifications => return notifications::put(account, bucket, wanted).await,
    };
    Ok(written?)
}
