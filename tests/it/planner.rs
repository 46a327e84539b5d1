//! What the planner makes of a change, and what it refuses.

use crate::support::Space;

on_both_databases!(stacks_share_values_through_exports, a_renamed_bucket_policy_is_taken_over);

#[test]
fn a_change_of_type_is_a_replacement() {
    let space = Space::sqlite();
    for kind in ["SQS::Queue", "SNS::Topic"] {
        let template = format!(
            "Resources:
  Inbox: {{Type: AWS::{kind}}}
  Note: {{Type: AWS::SSM::Parameter, Properties: {{Type: String, Value: !Ref Inbox}}}}"
        );
        space.rehearse(template, "--allow-data-loss").exits(0);
    }
    assert_eq!(space.changes(2), ["added Inbox replacement", "modified Note", "removed Inbox replacement"]);
    assert_eq!(space.rows("SELECT resource_type FROM events WHERE kind = 'removed'"), ["AWS::SQS::Queue"]);
}

#[test]
fn a_fixed_name_is_reused_only_on_the_users_word() {
    let role = |id: &str, path: &str| {
        format!(
            "Resources: {{{id}: {{Type: AWS::IAM::Role, \
             Properties: {{RoleName: fixed, Path: {path}, AssumeRolePolicyDocument: {{}}}}}}}}"
        )
    };
    let space = Space::sqlite();
    space.rehearse(role("Old", "/a/"), "").exits(0);
    space.rehearse(role("Old", "/b/"), "").exits(2).says("`fixed`").says("--delete-before-replace Old");
    space.rehearse(role("New", "/a/"), "").exits(2).says("--move Old=New");
    space.rehearse(role("Old", "/b/"), "--delete-before-replace Typo").exits(2).says("Typo");
    assert_eq!(space.statuses(), ["succeeded"]);
    space.rehearse(role("Old", "/b/"), "--delete-before-replace Old").exits(0);
    assert_eq!(space.changes(2), ["removed Old", "added Old replacement"]);
    space.rehearse(role("New", "/b/"), "--move Old=New").exits(0);
    assert_eq!(space.changes(3), ["moved New"]);
}

#[test]
fn a_schema_can_ask_for_the_delete_to_come_first() {
    let space = Space::sqlite();
    for vpc in ["vpc-1", "vpc-2"] {
        let template = format!(
            "Resources: {{Link: {{Type: AWS::EC2::VPCGatewayAttachment, \
             Properties: {{VpcId: {vpc}, InternetGatewayId: igw-1}}}}}}"
        );
        space.rehearse(template, "").exits(0);
    }
    assert_eq!(space.changes(2), ["removed Link", "added Link replacement"]);
}

fn a_renamed_bucket_policy_is_taken_over(space: &Space) {
    let template = |id: &str, sid: &str| {
        format!(
            "Resources:
  Store: {{Type: AWS::S3::Bucket}}
  {id}: {{Type: AWS::S3::BucketPolicy, Properties: {{Bucket: !Ref Store, PolicyDocument: {{Id: {sid}}}}}}}"
        )
    };
    space.rehearse(template("Old", "a"), "").exits(0);
    space.rehearse(template("New", "a"), "").exits(0);
    assert_eq!(space.changes(2), ["added New", "discarded Old obsolete"]);
    // An update would fail if the policy had been deleted.
    space.rehearse(template("New", "b"), "").exits(0);
    assert_eq!(space.changes(3), ["modified New"]);
}

#[test]
fn a_cycle_is_refused_with_its_path_unless_a_condition_breaks_it() {
    let template = "Parameters: {Closed: {Type: String}}
Conditions: {IsClosed: !Equals [!Ref Closed, 1]}
Resources:
  Outside: {Type: AWS::SNS::Topic, DependsOn: A}
  A: {Type: AWS::SNS::Topic, DependsOn: [B]}
  B: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Sub '${C.TopicName}'}}
  C: {Type: AWS::SNS::Topic, Properties: {DisplayName: !If [IsClosed, !Ref A, open]}}";
    let space = Space::sqlite();
    space.rehearse(template, "-p Closed=1").exits(2).says("cycle: A -> B -> C -> A").says("app.yaml:7");
    space.rehearse("Resources: {A: {Type: AWS::SNS::Topic, DependsOn: A}}", "").exits(2).says("A -> A");
    space.rehearse(template, "-p Closed=0").exits(0);
    assert_eq!(space.changes(1), ["added C", "added B", "added A", "added Outside"]);
}

#[test]
fn data_is_lost_only_with_the_flag() {
    let bucket = |name: &str| {
        format!("Resources: {{Store: {{Type: AWS::S3::Bucket, Properties: {{BucketName: {name}}}}}}}")
    };
    let space = Space::sqlite();
    space.rehearse(bucket("one"), "").exits(0);
    for template in [&bucket("two"), "Resources: {Topic: {Type: AWS::SNS::Topic}}"] {
        space.rehearse(template, "").exits(2).says("Store").says("--allow-data-loss");
    }
    space.rehearse(bucket("two").replace("Type:", "UpdateReplacePolicy: Retain, Type:"), "").exits(0);
    assert_eq!(space.changes(2), ["added Store replacement", "discarded Store retained"]);
    space.rehearse(bucket("one"), "--allow-data-loss").exits(0);
    assert_eq!(
        space.changes(3),
        ["added Store imported", "modified Store restored", "removed Store replacement"]
    );
    space.rehearse(bucket("three"), "--allow-data-loss").exits(0);
    space.run("destroy app --yes").exits(0);
    assert_eq!(space.changes(5), ["removed Store"]);
}

#[test]
fn a_destroy_follows_each_policy() {
    let template = "Resources:
  Db: {Type: AWS::RDS::DBCluster, Properties: {Engine: aurora-postgresql}}
  Disk: {Type: AWS::EC2::Volume, DeletionPolicy: Snapshot, Properties: {AvailabilityZone: us-east-1a, Size: 1}}
  Kept: {Type: AWS::S3::Bucket, DeletionPolicy: Retain}
  Later: {Type: AWS::S3::Bucket, DeletionPolicy: RetainExceptOnCreate}
  Plain: {Type: AWS::S3::Bucket}";
    let space = Space::sqlite();
    space.rehearse(template, "").exits(0);
    space.run("destroy app --yes").exits(0);
    let mut changes = space.changes(2);
    changes.sort();
    assert_eq!(
        changes,
        [
            "discarded Kept retained",
            "discarded Later retained",
            "removed Db",
            "removed Disk",
            "removed Plain"
        ]
    );
    let snapshots =
        "SELECT logical_id FROM events WHERE kind = 'intent' AND payload ->> 'snapshot' ORDER BY 1";
    assert_eq!(space.rows(snapshots), ["Db", "Disk"]);
}

#[test]
fn stack_tags_reach_what_can_be_tagged_and_are_remembered() {
    let template = "Resources:
  Listed: {Type: AWS::SQS::Queue, Properties: {Tags: [{Key: Team, Value: own}]}}
  Mapped: {Type: AWS::SSM::Parameter, Properties: {Type: String, Value: v}}
  Bare: {Type: AWS::CloudFormation::WaitConditionHandle}";
    let space = Space::sqlite();
    space.rehearse(template, "--tags Team=web Cost=7").exits(0);
    space.rehearse(template, "").exits(0).says("Nothing to do");
    let held = space.json("show app")["resources"].take();
    let tags = ["Listed", "Mapped", "Bare"].map(|name| held[name]["properties"]["Tags"].to_string());
    let listed = r#"[{"Key":"Team","Value":"own"},{"Key":"Cost","Value":"7"}]"#;
    assert_eq!(tags, [listed, r#"{"Cost":"7","Team":"web"}"#, "null"]);
    space.rehearse(template, "--tags Team=api Cost=7").exits(0);
    assert_eq!(space.changes(2), ["modified Mapped"]);
}

fn stacks_share_values_through_exports(space: &Space) {
    let importer = "Resources: {Topic: {Type: AWS::SNS::Topic}}
Outputs:
  Imported: {Value: !ImportValue net-Name}
  Read: {Value: !GetStackOutput {StackName: net, OutputName: Name}}";
    space.rehearse(importer, "").exits(2).says("no export net-Name");
    space.write(
        "net.yaml",
        "Resources: {Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: !Ref AWS::StackName}}}
Outputs: {Name: {Value: !GetAtt Topic.TopicName, Export: {Name: !Join [-, [net, Name]]}}}",
    );
    space.run("deploy net net.yaml --yes --target sandbox").exits(0);
    space.rehearse(importer, "").exits(0).says("Imported = net").says("Read = net");
    space.run("deploy twin net.yaml --yes --target sandbox").exits(2).says("stack net exports it");
    space.run("deploy qa:app app.yaml --yes --target sandbox").exits(2).says("no export net-Name");
}

#[test]
fn only_the_first_of_many_cycles_are_spelt_out() {
    let link = |n| format!("  R{n}: {{Type: AWS::SNS::Topic, DependsOn: [R{}, R0]}}\n", (n + 1) % 100);
    let ran = Space::sqlite().rehearse(format!("Resources:\n{}", (0..100).map(link).collect::<String>()), "");
    assert_eq!(ran.exits(2).stderr.matches("in a cycle").count(), 20);
}
