//! S3's buckets and their policies.

mod bucket;
mod lifecycle;
mod notifications;
mod policy;
mod read;
mod write;

use super::Types;

pub const TYPES: Types =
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
enum Setting {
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
const SETTINGS: [(&str, Setting); 9] = [
    (PUBLIC_ACCESS, Setting::PublicAccess),
    (OWNERSHIP, Setting::Ownership),
    (ENCRYPTION, Setting::Encryption),
    (VERSIONING, Setting::Versioning),
    (LIFECYCLE, Setting::Lifecycle),
    (CORS, Setting::Cors),
    (WEBSITE, Setting::Website),
    (LOGGING, Setting::Logging),
    (NOTIFICATIONS, Setting::Notifications),
];
