//! A bucket's lifecycle rules, which a template spells quite unlike the API.

use aws_sdk_s3::types::{
    AbortIncompleteMultipartUpload, BucketLifecycleConfiguration, LifecycleExpiration, LifecycleRule,
    LifecycleRuleAndOperator, LifecycleRuleFilter, NoncurrentVersionExpiration, NoncurrentVersionTransition,
    Tag, Transition, TransitionStorageClass,
};
use aws_smithy_types::date_time::{DateTime, Format};
use serde_json::{Value as Json, json};

use super::write::rules;
use crate::model::value::Map;
use crate::provider::aws::errors::{About, IfFound};
use crate::provider::aws::services::Account;
use crate::provider::aws::services::values::{invalid, parsed, part, parts, text};
use crate::provider::controller::{Result, optional, required};

const SMALLEST: &str = "TransitionDefaultMinimumObjectSize";

pub const KEYS: &[&str] = &[
    "AbortIncompleteMultipartUpload",
    "DaysAfterInitiation",
    "ExpirationDate",
    "ExpirationInDays",
    "ExpiredObjectDeleteMarker",
    "Id",
    "Key",
    "NewerNoncurrentVersions",
    "NoncurrentDays",
    "NoncurrentVersionExpiration",
    "NoncurrentVersionExpirationInDays",
    "NoncurrentVersionTransition",
    "NoncurrentVersionTransitions",
    "ObjectSizeGreaterThan",
    "ObjectSizeLessThan",
    "Prefix",
    "Rules",
    "Status",
    "StorageClass",
    "TagFilters",
    "Transition",
    "TransitionDate",
    "TransitionInDays",
    "Transitions",
    "Value",
    SMALLEST,
];

fn date(map: &Map, name: &str) -> Result<Option<DateTime>> {
    let parse = |text| {
        DateTime::from_str(text, Format::DateTime).map_err(|_| invalid(format!("{name} is not a date")))
    };
    optional(map, name)?.map(parse).transpose()
}

fn class(transition: &Map) -> Result<TransitionStorageClass> {
    Ok(required(transition, "StorageClass")?.to_uppercase().as_str().into())
}

/// One condition stands alone, and several go under `And`.
fn filter(rule: &Map) -> Result<LifecycleRuleFilter> {
    let tag = |tag| Ok(Tag::builder().key(required(tag, "Key")?).value(required(tag, "Value")?).build()?);
    let mut tags = parts(rule, "TagFilters").map(tag).collect::<Result<Vec<_>>>()?;
    let prefix = text(rule, "Prefix")?.filter(|prefix| !prefix.is_empty());
    let (least, most) = (parsed(rule, "ObjectSizeGreaterThan")?, parsed(rule, "ObjectSizeLessThan")?);
    let filter = LifecycleRuleFilter::builder();
    let filter = match tags.len() + prefix.iter().len() + least.iter().chain(&most).count() {
        0 => filter.prefix(""),
        1 => filter
            .set_prefix(prefix)
            .set_tag(tags.pop())
            .set_object_size_greater_than(least)
            .set_object_size_less_than(most),
        _ => {
            let all = (LifecycleRuleAndOperator::builder().set_prefix(prefix).set_tags(Some(tags)))
                .set_object_size_greater_than(least)
                .set_object_size_less_than(most);
            filter.and(all.build())
        }
    };
    Ok(filter.build())
}

fn rule(rule: &Map) -> Result<LifecycleRule> {
    let (days, on) = (parsed(rule, "ExpirationInDays")?, date(rule, "ExpirationDate")?);
    let markers = parsed::<bool>(rule, "ExpiredObjectDeleteMarker")?
        .filter(|on_too| *on_too || (days, on) == (None, None));
    let expiration =
        LifecycleExpiration::builder().set_days(days).set_date(on).set_expired_object_delete_marker(markers);
    let mut built = (LifecycleRule::builder().set_id(text(rule, "Id")?))
        .status(required(rule, "Status")?.into())
        .filter(filter(rule)?)
        .set_expiration((days.is_some() || on.is_some() || markers.is_some()).then(|| expiration.build()));
    for it in parts(rule, "Transitions").chain(part(rule, "Transition")) {
        let when = Transition::builder()
            .set_days(parsed(it, "TransitionInDays")?)
            .set_date(date(it, "TransitionDate")?);
        built = built.transitions(when.storage_class(class(it)?).build());
    }
    for it in parts(rule, "NoncurrentVersionTransitions").chain(part(rule, "NoncurrentVersionTransition")) {
        let transition = (NoncurrentVersionTransition::builder().storage_class(class(it)?))
            .set_noncurrent_days(parsed(it, "TransitionInDays")?)
            .set_newer_noncurrent_versions(parsed(it, "NewerNoncurrentVersions")?);
        built = built.noncurrent_version_transitions(transition.build());
    }
    let (days, kept) = match part(rule, "NoncurrentVersionExpiration") {
        Some(it) => (parsed(it, "NoncurrentDays")?, parsed(it, "NewerNoncurrentVersions")?),
        None => (parsed(rule, "NoncurrentVersionExpirationInDays")?, None),
    };
    if let Some(days) = days {
        let expiration = NoncurrentVersionExpiration::builder().noncurrent_days(days);
        built = built.noncurrent_version_expiration(expiration.set_newer_noncurrent_versions(kept).build());
    }
    if let Some(it) = part(rule, "AbortIncompleteMultipartUpload") {
        let abort = AbortIncompleteMultipartUpload::builder()
            .set_days_after_initiation(parsed(it, "DaysAfterInitiation")?);
        built = built.abort_incomplete_multipart_upload(abort.build());
    }
    Ok(built.build()?)
}

pub async fn put(account: &Account, bucket: &str, wanted: Option<&Map>) -> Result<()> {
    let Some((wanted, rules)) = wanted.zip(rules(wanted, "Rules", rule)?) else {
        let request = account.s3().delete_bucket_lifecycle().bucket(bucket);
        return Ok(request.send().await.about("s3:PutLifecycleConfiguration", bucket).map(drop)?);
    };
    let request = (account.s3().put_bucket_lifecycle_configuration().bucket(bucket))
        .lifecycle_configuration(BucketLifecycleConfiguration::builder().set_rules(Some(rules)).build()?)
        .set_transition_default_minimum_object_size(optional(wanted, SMALLEST)?.map(Into::into));
    Ok(request.send().await.about("s3:PutLifecycleConfiguration", bucket).map(drop)?)
}

fn found_rule(rule: &LifecycleRule) -> Json {
    let day = |date: Option<&DateTime>| date?.fmt(Format::DateTime).ok();
    let (one, expiration) = (rule.filter(), rule.expiration());
    let all = one.and_then(LifecycleRuleFilter::and);
    #[allow(deprecated, reason = "rules that were made before filters still have a prefix of their own")]
    let prefix = all.and_then(|it| it.prefix()).or(one.and_then(|it| it.prefix())).or(rule.prefix());
    let tags = all.into_iter().flat_map(|it| it.tags()).chain(one.and_then(|it| it.tag()));
    let least =
        all.and_then(|it| it.object_size_greater_than).or(one.and_then(|it| it.object_size_greater_than));
    let most = all.and_then(|it| it.object_size_less_than).or(one.and_then(|it| it.object_size_less_than));
    let transitions = rule.transitions().iter().map(|it| {
        let class = it.storage_class().map(TransitionStorageClass::as_str);
        json!({"StorageClass": class, "TransitionInDays": it.days(), "TransitionDate": day(it.date())})
    });
    let noncurrent = rule.noncurrent_version_transitions().iter().map(|it| {
        json!({
            "StorageClass": it.storage_class().map(TransitionStorageClass::as_str),
            "TransitionInDays": it.noncurrent_days(),
            "NewerNoncurrentVersions": it.newer_noncurrent_versions(),
        })
    });
    json!({
        "Id": rule.id(),
        "Status": rule.status().as_str(),
        "Prefix": prefix.unwrap_or_default(),
        "TagFilters": tags.map(|tag| json!({"Key": tag.key(), "Value": tag.value()})).collect::<Json>(),
        "ObjectSizeGreaterThan": least.map(|size| size.to_string()),
        "ObjectSizeLessThan": most.map(|size| size.to_string()),
        "ExpirationInDays": expiration.and_then(|it| it.days()),
        "ExpirationDate": day(expiration.and_then(|it| it.date())),
        "ExpiredObjectDeleteMarker": expiration.and_then(|it| it.expired_object_delete_marker()),
        "Transitions": transitions.collect::<Json>(),
        "NoncurrentVersionTransitions": noncurrent.collect::<Json>(),
        "NoncurrentVersionExpiration": rule.noncurrent_version_expiration().map(|it| {
            json!({"NoncurrentDays": it.noncurrent_days(), "NewerNoncurrentVersions": it.newer_noncurrent_versions()})
        }),
        "AbortIncompleteMultipartUpload":
            rule.abort_incomplete_multipart_upload().map(|it| json!({"DaysAfterInitiation": it.days_after_initiation()})),
    })
}

pub async fn get(account: &Account, bucket: &str) -> Result<Option<Json>> {
    let found = account.s3().get_bucket_lifecycle_configuration().bucket(bucket).send().await;
    Ok(found.about("s3:GetLifecycleConfiguration", bucket).if_found()?.map(|found| {
        json!({
            "Rules": found.rules().iter().map(found_rule).collect::<Json>(),
            SMALLEST: found.transition_default_minimum_object_size().map(|size| size.as_str()),
        })
    }))
}
