//! Snapshot policies. The double plays Cloud Control, and moto the services that take the snapshots.

use super::cloud_control::it;
use super::double::{Double, with_each_kill};
use super::emulator::{MOTO, unique};
use super::http::answer;
use crate::support::{Json, json};

/// A stack that has taken over an object which both the double and moto know.
fn holding(double: &Double, kind: &str, id: &str, properties: Json) {
    let port = MOTO.port;
    double.interfere(move |request| request.action().contains("Snapshot").then(|| request.forward(port)));
    double.world().objects.insert(id.into(), (format!("AWS::{kind}"), properties.clone()));
    let mut app = it(kind, properties);
    app["Resources"]["It"]["DeletionPolicy"] = json!("Snapshot");
    double.space.write("app.yaml", app.to_string());
    double.space.run(&format!("import app app.yaml --resource It={id} --yes")).exits(0);
}

fn count(operation: &str, parameters: Json, list: &str) -> usize {
    MOTO.call(operation, parameters)[list].as_array().unwrap().len()
}

#[test]
fn a_volume_gets_one_snapshot_before_its_delete_despite_kills() {
    let set_up = |double: &Double| {
        let properties = json!({"AvailabilityZone": "us-east-1a", "Size": 1});
        let volume = MOTO.call("ec2 create_volume", properties.clone());
        holding(double, "EC2::Volume", volume["VolumeId"].as_str().unwrap(), properties);
    };
    with_each_kill(set_up, "destroy app --yes", |double, ran| {
        ran.exits(0);
        let volume = double.world().bodies("DeleteResource")[0]["Identifier"].take();
        let filters = json!({"Filters": [{"Name": "volume-id", "Values": [volume]}]});
        assert_eq!(count("ec2 describe_snapshots", filters, "Snapshots"), 1);
        assert!(double.world().objects.is_empty());
    });
}

#[test]
fn databases_get_a_snapshot_before_their_delete() {
    let id = unique("data");
    let destroy = |kind, create, mut made: Json, name: &str| {
        let double = Double::new();
        (made[name], made["MasterUsername"], made["MasterUserPassword"]) =
            (json!(id), json!("boss"), json!("long-enough-1A"));
        MOTO.call(create, made.clone());
        if kind == "Redshift::Cluster" {
            made["DBName"] = json!("db");
        }
        holding(&double, kind, &id, made);
        double.space.run("destroy app --yes").exits(0);
        assert!(double.world().objects.is_empty());
        json!({name: id, "SnapshotType": "manual"})
    };
    let instance = json!({"Engine": "postgres", "DBInstanceClass": "db.t3.micro"});
    let own = destroy("RDS::DBInstance", "rds create_db_instance", instance, "DBInstanceIdentifier");
    assert_eq!(count("rds describe_db_snapshots", own, "DBSnapshots"), 1);
    let own = destroy(
        "RDS::DBCluster",
        "rds create_db_cluster",
        json!({"Engine": "aurora-mysql"}),
        "DBClusterIdentifier",
    );
    assert_eq!(count("rds describe_db_cluster_snapshots", own, "DBClusterSnapshots"), 1);
    let warehouse = json!({"NodeType": "dc2.large", "ClusterType": "single-node"});
    let own = destroy("Redshift::Cluster", "redshift create_cluster", warehouse, "ClusterIdentifier");
    assert_eq!(count("redshift describe_cluster_snapshots", own, "Snapshots"), 1);
}

#[test]
fn a_replaced_cache_stays_until_its_snapshot_is_complete() {
    let double = Double::new();
    let deploy = |id: &str| {
        let mut app = it(
            "ElastiCache::ReplicationGroup",
            json!({"ReplicationGroupId": id, "ReplicationGroupDescription": "d"}),
        );
        app["Resources"]["It"]["UpdateReplacePolicy"] = json!("Snapshot");
        double.space.deploy(app, "--allow-data-loss")
    };
    let mut statuses = ["", "creating", "failed", "", "", "creating", "available"].into_iter();
    double.interfere(move |request| match request.action().as_str() {
        "CreateSnapshot"
            if String::from_utf8_lossy(&request.body)
                .contains("ReplicationGroupId=old&SnapshotName=old-final-") =>
        {
            Some(answer(200, "<CreateSnapshotResponse/>"))
        }
        "DescribeSnapshots" => Some(match statuses.next()? {
            "" => answer(
                404,
                "<ErrorResponse><Error><Code>SnapshotNotFoundFault</Code></Error></ErrorResponse>",
            ),
            status => {
                answer(200, format!("<R><Snapshot><SnapshotStatus>{status}</SnapshotStatus></Snapshot></R>"))
            }
        }),
        _ => None,
    });
    deploy("old").exits(0);
    deploy("new").exits(1).says("has the status failed, so old is not deleted");
    assert_eq!(double.world().effects, ["Create old", "Create new"]);
    deploy("new").exits(0);
    let world = double.world();
    assert_eq!(world.effects, ["Create old", "Create new", "Delete old"]);
    assert_eq!([world.bodies("CreateSnapshot").len(), world.bodies("DescribeSnapshots").len()], [2, 7]);
}

#[test]
fn what_can_have_no_snapshot_is_refused_at_plan_time() {
    let double = Double::new();
    let app = json!({"Resources": {
        "Member": {"Type": "AWS::RDS::DBInstance", "DeletionPolicy": "Snapshot", "Properties": {"DBClusterIdentifier": "c"}},
        "Cache": {"Type": "AWS::ElastiCache::CacheCluster", "UpdateReplacePolicy": "Snapshot",
            "Properties": {"Engine": "memcached", "CacheNodeType": "cache.t3.micro", "NumCacheNodes": 1}},
        "Backed": {"Type": "AWS::RDS::DBInstance", "Properties": {"DeleteAutomatedBackups": false}},
        "Stream": {"Type": "AWS::Kinesis::Stream", "DeletionPolicy": "Snapshot"},
    }});
    let refused = double.space.deploy(app, "").exits(2).says("no snapshot can be taken of Member");
    let refused = refused.says("ignores `DeleteAutomatedBackups: false`");
    refused.says("Memcached has none").says("AWS::Kinesis::Stream cannot take a snapshot");
    assert!(double.world().effects.is_empty());
}

#[test]
fn a_setting_that_a_delete_ignores_is_warned_of_unless_nothing_is_deleted() {
    let double = Double::new();
    let app = json!({"Resources": {
        "Images": {"Type": "AWS::ECR::Repository", "Properties": {"EmptyOnDelete": true}},
        "Key": {"Type": "AWS::KMS::Key", "Properties": {"PendingWindowInDays": 7}},
        "Usual": {"Type": "AWS::KMS::Key", "Properties": {"PendingWindowInDays": 30}},
        "Kept": {"Type": "AWS::KMS::Key", "DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain",
            "Properties": {"PendingWindowInDays": 8}},
    }});
    double.space.write("app.yaml", app.to_string());
    let warnings = |flags: &str| {
        let ran = double.space.run(&format!("plan app app.yaml {flags}")).exits(0);
        let lines = ran.stderr.lines().chain(ran.stdout.lines());
        lines.filter(|line| line.starts_with("warning")).map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(
        warnings(""),
        [
            "warning: Images: a delete through Cloud Control ignores `EmptyOnDelete: true`",
            "warning: Key: a delete through Cloud Control ignores `PendingWindowInDays: 7`",
        ]
    );
    assert_eq!(warnings("--target sandbox"), [""; 0]);
}

#[test]
fn a_cluster_with_the_longest_name_has_a_snapshot_that_rds_can_name() {
    let (double, name) = (Double::new(), format!("{}-{}", "a".repeat(43), "b".repeat(19)));
    let asked = std::sync::Arc::new(std::sync::Mutex::new(String::new()));
    let noted = asked.clone();
    double.interfere(move |request| {
        let mut form = url::form_urlencoded::parse(&request.body);
        *noted.lock().unwrap() = form.find(|(name, _)| name == "DBClusterSnapshotIdentifier")?.1.into();
        Some(super::http::answer(200, "<Found><Status>available</Status></Found>"))
    });
    let cluster = json!({"Type": "AWS::RDS::DBCluster", "Properties": {"DBClusterIdentifier": name}});
    double.space.deploy(json!({"Resources": {"It": cluster}}), "").exits(0);
    double.space.run("destroy app --yes --allow-data-loss").exits(0);
    let asked = asked.lock().unwrap();
    assert!(asked.len() <= 63 && asked.starts_with(&format!("{}-final-", "a".repeat(43))), "{asked}");
}
