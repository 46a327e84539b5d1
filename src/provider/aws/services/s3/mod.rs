//! S3's buckets and their policies.

mod bucket;
mod lifecycle;
mod notifications;
mod policy;
mod read;
mod write;

use super::ServiceTypes;

pub const TYPES: ServiceTypes =
    &[("AWS::S3::Bucket", &bucket::Bucket), ("AWS::S3::BucketPolicy", &policy::BucketPolicy)];

// The properties of a bucket that each have calls of their own.
const PUBLIC_ACCESS: &str = "PublicAccessBlockConfiguration";
const OWNERSHIP: &str = "OwnershipControls";
const ENCRYPTION: &str = "BucketEncryption";
const VERSIONING: &str = "VersioningConfiguration";
const LIFECYCLE: &str = "LifecycleConfiguration";
const CORS: &str = "CorsConfiguration";
const WEBSITE: &str = "WebsiteConfiguration";
const LOGGING: &str = "LoggingConfiguration";
const NOTIFICATIONS: &str = "NotificationConfiguration";

#[derive(Clone, Copy)]
enum BucketSetting {
    PublicAccess,
    Ownership,
    Encryption,
    Versioning,
    Lifecycle,
    Cors,
    Website,
    Logging,
    Notifications,
}

/// In the order in which they are written. S3 refuses two writes to a bucket at once.
const SETTINGS: [(&str, BucketSetting); 9] = [
    (PUBLIC_ACCESS, BucketSetting::PublicAccess),
    (OWNERSHIP, BucketSetting::Ownership),
    (ENCRYPTION, BucketSetting::Encryption),
    (VERSIONING, BucketSetting::Versioning),
    (LIFECYCLE, BucketSetting::Lifecycle),
    (CORS, BucketSetting::Cors),
    (WEBSITE, BucketSetting::Website),
    (LOGGING, BucketSetting::Logging),
    (NOTIFICATIONS, BucketSetting::Notifications),
];
