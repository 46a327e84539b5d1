//! The snapshot that comes before a delete. Its name follows from the intent, so a recovery finds it.

use super::account::Account;
use super::errors::{IfFound, invalid};
use super::query::{EC2, ELASTICACHE, RDS, REDSHIFT, Service};
use crate::model::state::{Intent, Policy, Record};
use crate::model::value::Value;
use crate::provider::controller::Result;
use crate::provider::{ErrorCode, random};

/// A volume's snapshot has no name but this tag.
const TAG: &str = "stackledger:snapshot";
/// It leaves room for the ending in the 63 characters that a cluster's snapshot may have.
const LONGEST_STEM: usize = 44;

struct Api {
    service: Service,
    create: &'static str,
    describe: &'static str,
    /// The parameters that name the object and the snapshot.
    source: &'static str,
    name: &'static str,
    /// The element that holds the snapshot's status.
    status: &'static str,
    /// The code for an object that does not exist.
    gone: &'static str,
}

const DB_CLUSTER: Api = Api {
    service: RDS,
    create: "rds:CreateDBClusterSnapshot",
    describe: "rds:DescribeDBClusterSnapshots",
    source: "DBClusterIdentifier",
    name: "DBClusterSnapshotIdentifier",
    status: "Status",
    gone: "DBClusterNotFoundFault",
};
const DB_INSTANCE: Api = Api {
    service: RDS,
    create: "rds:CreateDBSnapshot",
    describe: "rds:DescribeDBSnapshots",
    source: "DBInstanceIdentifier",
    name: "DBSnapshotIdentifier",
    status: "Status",
    gone: "DBInstanceNotFound",
};
const CACHE: Api = Api {
    service: ELASTICACHE,
    create: "elasticache:CreateSnapshot",
    describe: "elasticache:DescribeSnapshots",
    source: "CacheClusterId",
    name: "SnapshotName",
    status: "SnapshotStatus",
    gone: "CacheClusterNotFound",
};
const CACHE_GROUP: Api = Api { source: "ReplicationGroupId", gone: "ReplicationGroupNotFoundFault", ..CACHE };
const WAREHOUSE: Api = Api {
    service: REDSHIFT,
    create: "redshift:CreateClusterSnapshot",
    describe: "redshift:DescribeClusterSnapshots",
    source: "ClusterIdentifier",
    name: "SnapshotIdentifier",
    status: "Status",
    gone: "ClusterNotFound",
};
const VOLUME: Api = Api {
    service: EC2,
    create: "ec2:CreateSnapshot",
    describe: "ec2:DescribeSnapshots",
    source: "VolumeId",
    name: "TagSpecification.1.Tag.1.Value",
    status: "status",
    gone: "InvalidVolume.NotFound",
};

/// An error says why the object can have no snapshot.
fn api_for(record: &Record) -> Result<&'static Api, String> {
    let (kind, property) = (record.resource_type.as_str(), |name| record.properties.get(name));
    let engine = property("Engine").and_then(Value::scalar).unwrap_or_default();
    let why = match kind {
        "AWS::RDS::DBInstance" if property("DBClusterIdentifier").is_some() => ": its data is its cluster's",
        "AWS::ElastiCache::CacheCluster" if engine.eq_ignore_ascii_case("memcached") => {
            ": Memcached has none"
        }
        "AWS::RDS::DBInstance" => return Ok(&DB_INSTANCE),
        "AWS::RDS::DBCluster" | "AWS::DocDB::DBCluster" | "AWS::Neptune::DBCluster" => {
            return Ok(&DB_CLUSTER);
        }
        "AWS::ElastiCache::CacheCluster" => return Ok(&CACHE),
        "AWS::ElastiCache::ReplicationGroup" => return Ok(&CACHE_GROUP),
        "AWS::Redshift::Cluster" => return Ok(&WAREHOUSE),
        "AWS::EC2::Volume" => return Ok(&VOLUME),
        _ => "",
    };
    Err(format!("no snapshot can be taken of {} ({kind}){why}", record.address))
}

/// Why a resource's policies cannot be honoured, and the way round that.
pub fn check(wanted: &Record) -> Result<(), (String, String)> {
    if [wanted.deletion_policy, wanted.replace_policy].contains(&Policy::Snapshot) {
        api_for(wanted).map_err(|why| (why, "give it the policy Retain or Delete".to_owned()))?;
    }
    Ok(())
}

pub fn name(intent: &Intent, source: &str) -> String {
    let source = source[..source.floor_char_boundary(LONGEST_STEM)].trim_end_matches('-');
    format!("{source}-final-{}", random::text(intent.token, "snapshot", random::LOWER, 12))
}

/// Asks for the snapshot unless it has been, and says whether it is complete. The error `NotFound` says
/// that the object is gone.
pub async fn take(account: &Account, intent: &Intent, source: &str, was_asked_for: bool) -> Result<bool> {
    let (api, name) = (api_for(&intent.record).map_err(invalid)?, name(intent, source));
    let (describe, create) =
        (account.query(&api.service, api.describe), account.query(&api.service, api.create));
    let (describe, create) = if api.source == VOLUME.source {
        (
            describe.with("Owner.1", "self").filter(&format!("tag:{TAG}"), &name),
            (create.with("Description", &name).with("TagSpecification.1.ResourceType", "snapshot"))
                .with("TagSpecification.1.Tag.1.Key", TAG),
        )
    } else {
        (describe.with(api.name, &name), create)
    };
    let found = describe.send(&name).await.if_found()?;
    match found.as_ref().and_then(|found| found.search(api.status)) {
        Some("available" | "completed") => Ok(true),
        Some(status @ ("failed" | "error" | "cancelled" | "deleting" | "deleted")) => {
            Err(invalid(format!("the snapshot {name} has the status {status}, so {source} is not deleted")))
        }
        None if !was_asked_for => {
            let Err(failure) = create.with(api.source, source).with(api.name, &name).send(source).await
            else {
                return Ok(false);
            };
            match failure.error.code {
                ErrorCode::AlreadyExists => Ok(false),
                ErrorCode::NotFound if failure.code != api.gone => Err(invalid(failure.error.message)),
                _ => Err(failure.error),
            }
        }
        _ => Ok(false),
    }
}
