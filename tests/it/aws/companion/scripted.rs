//! What no emulator does: instances, update policies, stack policies, stuck stacks and registry types.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::aws::cloudformation_double::{Form, Quirk, allows, template_of};
use crate::aws::double::{Double, Ending, with_each_kill};
use crate::aws::life::template;
use crate::support::{Json, json, wait_until};

const SCRIPT: &str = "cfn-init -s ${AWS::StackId} -r Server; cfn-signal --stack ${AWS::StackName}";

fn server(image: &str) -> Json {
    json!({"Type": "AWS::EC2::Instance", "CreationPolicy": {"ResourceSignal": {"Count": 1}},
        "Metadata": {"AWS::CloudFormation::Init": {"config": {}}},
        "Properties": {"ImageId": image, "UserData": {"Fn::Base64": {"Fn::Sub": SCRIPT}}}})
}

fn key(description: Json) -> Json {
    json!({"Type": "AWS::KMS::Key", "Properties": {"Description": description}})
}

/// A type that only CloudFormation serves.
fn campaign(name: &str) -> Json {
    json!({"Type": "AWS::Pinpoint::App", "Properties": {"Name": name}})
}

fn site(image: &str) -> Json {
    template(&json!({"Server": server(image), "After": key(json!({"Fn::GetAtt": "Server.PrivateIp"}))}))
}

fn group(policy: Json, subnet: &str) -> Json {
    json!({"Type": "AWS::AutoScaling::AutoScalingGroup", "UpdatePolicy": policy,
        "Properties": {"MinSize": "1", "MaxSize": "2", "VPCZoneIdentifier": [subnet]}})
}

impl Double {
    fn objects(&self) -> Vec<String> {
        self.world().cloudformation.object_ids().into_iter().map(str::to_owned).collect()
    }

    fn updates(&self) -> Vec<Form> {
        self.world().cloudformation.sent("UpdateStack").into_iter().cloned().collect()
    }

    fn set(&self, logical_id: &'static str, quirk: Quirk) {
        self.world().cloudformation.quirks.insert(logical_id, quirk);
    }

    fn has_companion(&self) -> bool {
        !self.world().cloudformation.live().is_empty()
    }

    fn description(&self) -> Json {
        self.world().objects.values().next().unwrap().1["Description"].clone()
    }

    fn fail_next_request(&self) {
        let ending = Ending::Fails { code: "InvalidRequest", message: "no", has_effect: false };
        self.world().endings.push_back(Some(ending));
    }
}

#[test]
fn an_instance_is_awaited_under_the_names_that_its_scripts_use() {
    let double = Double::new();
    double.world().cloudformation.withholds_signals = true;
    double.space.write("app.yaml", site("ami-1").to_string());
    double.space.run("plan app app.yaml").exits(0).says("route: aws cloudformation, in the companion stack");
    let running = double.space.start("deploy app app.yaml --yes");
    wait_until("the wait", || double.world().cloudformation.is_waiting());
    assert!(double.world().effects.is_empty());
    double.world().cloudformation.withholds_signals = false;
    running.wait().exits(0);
    assert_eq!(double.description(), "PrivateIp-of-Server-1");

    let stack = double.world().cloudformation.live()[0].clone();
    let sent = &stack.template["Resources"]["Server"];
    let script = STANDARD.decode(sent["Properties"]["UserData"].as_str().unwrap()).unwrap();
    assert_eq!(script, format!("cfn-init -s {} -r Server; cfn-signal --stack app", stack.id).as_bytes());
    assert_eq!(sent["CreationPolicy"], server("")["CreationPolicy"]);
    assert_eq!(sent["Metadata"]["AWS::CloudFormation::Init"], json!({"config": {}}));
    assert!(stack.id.contains(":stack/app/") && stack.template["Resources"]["After"].is_null());
    double.space.run("plan app app.yaml --exit-code").exits(0);
    double.space.run("drift app --exit-code").exits(0).says("CloudFormation cannot detect its drift");

    // cfn-hup reads the Metadata, so a change of that alone is sent.
    let mut app = site("ami-1");
    app["Resources"]["Server"]["Metadata"]["AWS::CloudFormation::Init"]["config"] = json!({"files": {}});
    double.space.deploy(app, "").exits(0);
    let metadata = double.world().cloudformation.objects["Server-1"]["Metadata"].clone();
    assert_eq!(metadata["AWS::CloudFormation::Init"]["config"], json!({"files": {}}));
    double.space.run("destroy app --yes --allow-data-loss").exits(0);
    assert_eq!((double.objects(), double.has_companion()), (vec![], false));
}

#[test]
fn cloudformation_replaces_an_instance_only_with_consent_and_an_undo_makes_another() {
    let double = Double::new();
    double.space.deploy(site("ami-1"), "").exits(0);
    assert!(!allows(&double.updates()[0], "Update:Replace", "Server"));
    double.space.deploy(site("ami-2"), "").exits(2).says("IRREVERSIBLE: CloudFormation deletes");
    assert_eq!(double.updates().len(), 1);
    double.space.deploy(site("ami-2"), "--allow-data-loss").exits(0);
    assert_eq!(
        (double.objects(), double.description()),
        (vec!["Server-2".into()], json!("PrivateIp-of-Server-2"))
    );
    assert_eq!(
        double.space.changes(2),
        ["added Server replacement", "removed Server replacement", "modified After"]
    );

    double.fail_next_request();
    double.space.deploy(site("ami-3"), "--allow-data-loss").exits(1);
    assert_eq!(double.space.statuses()[2], "rolled_back");
    assert_eq!(
        (double.objects(), double.description()),
        (vec!["Server-4".into()], json!("PrivateIp-of-Server-4"))
    );
    assert_eq!(double.world().cloudformation.objects["Server-4"]["Properties"]["ImageId"], "ami-2");
    double.space.run("verify").exits(0);
}

#[test]
fn a_group_rolls_with_its_launch_template() {
    let double = Double::new();
    let policy = json!({"AutoScalingRollingUpdate": {"WaitOnResourceSignals": true, "MaxBatchSize": 1}});
    let app = |subnet: &str| {
        let mut group = group(policy.clone(), subnet);
        group["Properties"]["LaunchTemplate"] = json!({"LaunchTemplateId": {"Ref": "Launch"}, "Version": {"Fn::GetAtt": "Launch.LatestVersionNumber"}});
        let data = json!({"LaunchTemplateData": {"UserData": {"Fn::Base64": "cfn-signal --resource Group"}}});
        template(&json!({"Group": group, "Launch": {"Type": "AWS::EC2::LaunchTemplate", "Properties": data}}))
    };
    double.space.deploy(app("subnet-1"), "").exits(0);
    double.space.deploy(app("subnet-2"), "").exits(0);
    let sent = double.world().cloudformation.objects["Group-2"].clone();
    assert_eq!(
        (&sent["UpdatePolicy"], &sent["Properties"]["VPCZoneIdentifier"]),
        (&policy, &json!(["subnet-2"]))
    );
    assert_eq!(
        (double.objects(), double.space.changes(2)),
        (vec!["Group-2".into(), "Launch-1".into()], vec!["modified Group".into()])
    );
    double.space.deploy(app("subnet-3"), "--skip-signals").exits(0);
    let skipping = json!({"AutoScalingRollingUpdate": {"MaxBatchSize": 1}});
    assert_eq!(double.world().cloudformation.objects["Group-2"]["UpdatePolicy"], skipping);
}

fn replacing_group(subnet: &str) -> Json {
    let policy = json!({"AutoScalingReplacingUpdate": {"WillReplace": true}});
    template(&json!({"Group": group(policy, subnet), "After": key(json!({"Ref": "Group"}))}))
}

#[test]
fn a_replacing_update_is_recorded_as_a_replacement_whenever_it_is_killed() {
    let set_up = |double: &Double| {
        double.space.deploy(replacing_group("subnet-1"), "").exits(0);
        double.space.write("app.yaml", replacing_group("subnet-2").to_string());
    };
    with_each_kill(set_up, "deploy app app.yaml --yes", |double, _| {
        double.space.run("deploy app app.yaml --yes").exits(0);
        assert_eq!((double.objects(), double.description()), (vec!["Group-2".into()], json!("Group-2")));
        let held = double.world().cloudformation.live()[0].template["Resources"]["Group"]["Metadata"].clone();
        let tracked =
            double.space.rows("SELECT object_id FROM versions WHERE logical_id = 'Group' AND to_seq IS NULL");
        assert_eq!(tracked, [held["Stackledger::Companion"].as_str().unwrap()]);
    });
}

#[test]
fn a_kill_at_any_call_of_a_create_leaves_no_twin() {
    let app = template(&json!({"One": campaign("one"), "Two": campaign("two")}));
    with_each_kill(
        |double| double.space.write("app.yaml", app.to_string()),
        "deploy app app.yaml --yes",
        |double, _| {
            double.space.run("deploy app app.yaml --yes").exits(0);
            let world = double.world();
            assert_eq!((world.cloudformation.made, world.cloudformation.stacks.len()), (2, 1));
        },
    );
}

#[test]
fn a_kill_at_any_call_of_a_destroy_leaves_only_what_is_retained() {
    let mut app = template(&json!({"Gone": campaign("gone"), "Kept": campaign("kept")}));
    app["Resources"]["Kept"]["DeletionPolicy"] = json!("Retain");
    with_each_kill(
        |double| _ = double.space.deploy(&app, "").exits(0),
        "destroy app --yes --allow-data-loss",
        |double, ran| {
            ran.exits(0);
            let left = double.objects();
            assert!(left.len() == 1 && left[0].starts_with("Kept-") && !double.has_companion(), "{left:?}");
        },
    );
}

#[test]
fn steps_that_are_ready_together_share_an_update_and_its_failure() {
    let double = Double::new();
    let properties = json!({"Engine": "mysql", "MasterUserPassword": "open-sesame"});
    let app = template(
        &json!({"Good": campaign("good"), "Bad": {"Type": "AWS::RDS::DBInstance", "Properties": properties}}),
    );
    double.set("Bad", Quirk::Fails);
    double
        .space
        .deploy(&app, "--aws-route cloudformation")
        .exits(1)
        .says("as Bad failed: it did not come up");
    assert!(!double.space.rows("SELECT payload FROM events").concat().contains("sesame"));
    assert_eq!(
        (double.space.statuses(), double.objects(), double.has_companion()),
        (vec!["rolled_back".into()], vec![], false)
    );
}

#[test]
fn the_stack_policy_stops_a_replacement_that_the_plan_did_not_list() {
    let double = Double::new();
    let app = |definition: &str| {
        let properties = json!({"ApiId": "api", "Definition": definition});
        template(&json!({"It": {"Type": "AWS::AppSync::GraphQLSchema", "Properties": properties}}))
    };
    double.space.deploy(app("one"), "").exits(0);
    double.set("It", Quirk::IsReplaced);
    double.space.deploy(app("two"), "--allow-data-loss").exits(1).says("which the plan did not list");
    assert_eq!((double.objects(), double.space.statuses()[1].as_str()), (vec!["It-1".into()], "rolled_back"));
}

#[test]
fn a_conditional_replacement_takes_a_second_logical_id_and_the_old_object_goes_last() {
    let double = Double::new();
    let app = |version: &str| {
        let domain = json!({"Type": "AWS::Elasticsearch::Domain", "UpdatePolicy": {"EnableVersionUpgrade": true},
            "Properties": {"ElasticsearchVersion": version}});
        template(&json!({"It": domain, "After": key(json!({"Ref": "It"}))}))
    };
    double.space.deploy(app("7.9"), "").exits(0);
    double.set("It", Quirk::IsReplaced);
    double.fail_next_request();
    double.space.deploy(app("6.8"), "--allow-data-loss").exits(1);
    assert_eq!((double.objects(), double.description()), (vec!["It-1".into()], json!("It-1")));
    double.space.deploy(app("6.8"), "--allow-data-loss").exits(0);
    let now = double.objects();
    assert!(now.len() == 1 && now[0].ends_with("-3") && double.description() == now[0], "{now:?}");
    assert!(double.updates().iter().all(|update| !allows(update, "Update:Replace", "It")));
}

#[test]
fn a_secret_is_in_no_template_and_no_output_that_stays() {
    let double = Double::new();
    let app = |other: &str| {
        let channel = json!({"ApplicationId": "a", "ApiKey": {"Fn::Sub": "key-${Key}"}});
        json!({"Parameters": {"Key": {"Type": "String", "NoEcho": true}},
            "Resources": {"It": {"Type": "AWS::Pinpoint::GCMChannel", "Properties": channel}, "Other": campaign(other)},
            "Outputs": {"Id": {"Value": {"Fn::GetAtt": "It.Id"}}}})
    };
    double.space.deploy(app("one"), "-p Key=sesame").exits(0);
    assert!(double.world().cloudformation.live()[0].template["Outputs"].is_null());
    double.space.deploy(app("two"), "--allow-data-loss").exits(0);
    let id = double.world().cloudformation.live()[0].physical_ids["It"].clone();
    assert_eq!(double.world().cloudformation.objects[&id]["Properties"]["ApiKey"], "key-sesame");
    for update in double.updates() {
        let declared = template_of(&update)["Parameters"].as_object().cloned().unwrap_or_default();
        assert!(
            !update["TemplateBody"].contains("sesame") && declared.values().all(|it| it["NoEcho"] == true)
        );
    }
    assert!(!double.space.rows("SELECT payload FROM events").concat().contains("sesame"));
}

#[test]
fn a_stuck_rollback_is_continued_or_the_error_says_what_to_do() {
    let double = Double::new();
    let app =
        |subnet: &str| template(&json!({"Group": group(json!({"AutoScalingRollingUpdate": {}}), subnet)}));
    double.space.deploy(app("subnet-1"), "").exits(0);
    double.set("Group", Quirk::BreaksRollback(1));
    double.space.deploy(app("subnet-2"), "").exits(1).says("it did not come up");
    assert_eq!(double.space.statuses()[1], "rolled_back");

    double.set("Group", Quirk::BreaksRollback(2));
    let advice = "continue-update-rollback --stack-name app --resources-to-skip Group";
    double.space.deploy(app("subnet-2"), "").exits(1).says("is UPDATE_ROLLBACK_FAILED").says(advice);
    double.space.deploy(app("subnet-1"), "").exits(0);
    assert_eq!(double.world().cloudformation.live()[0].status, "UPDATE_ROLLBACK_COMPLETE");

    double.world().cloudformation.stacks[0].status = "DELETE_FAILED".into();
    double.space.run("destroy app --yes").exits(1).says("delete-stack --stack-name app --retain-resources");
    assert!(double.world().cloudformation.sent("DeleteStack").is_empty());
}

#[test]
fn what_cloudformation_cannot_delete_stays_tracked() {
    let mut double = Double::new();
    double.space.env.insert("STACKLEDGER_AWS_ROUTE".into(), " CloudFormation ".into());
    double.space.deploy(template(&json!({"Old": campaign("old"), "Key": key(json!("k"))})), "").exits(0);
    ["Old", "Key"].into_iter().for_each(|id| double.set(id, Quirk::CannotBeDeleted));
    let destroy = "destroy app --yes --allow-data-loss";
    double.space.run(destroy).exits(1).says("could not delete it: it is in use");
    assert_eq!(double.space.statuses()[1], "cleanup_failed");
    // The companion has dropped both. Cloud Control can still delete one.
    double.space.run(destroy).exits(1).says("delete it by hand");
    assert!(double.world().effects.concat().starts_with("Delete Key-"));
    double.space.run("discard app Old --yes").exits(0);
    assert!(!double.has_companion());
}

#[test]
fn an_object_keeps_its_route_until_an_update_needs_the_companion() {
    let double = Double::new();
    let app = |policy: Json, description: &str| {
        let properties = json!({"ReplicationGroupId": "cache", "ReplicationGroupDescription": description});
        let mut cache = json!({"Type": "AWS::ElastiCache::ReplicationGroup", "Properties": properties});
        cache["UpdatePolicy"] = json!({"UseOnlineResharding": policy});
        template(&json!({"It": cache}))
    };
    double.space.deploy(app(json!(false), "one"), "").exits(0);
    double.space.deploy(app(json!(true), "one"), "").exits(0);
    assert!(!double.has_companion());

    // The failed update leaves it outside.
    double.set("It", Quirk::Fails);
    double.space.deploy(app(json!(true), "two"), "").exits(1).says("aws cloud control → aws cloudformation");
    assert_eq!((double.objects(), double.has_companion()), (vec!["cache".into()], false));
    double.world().cloudformation.quirks.clear();
    double.space.deploy(app(json!(true), "two"), "").exits(0);
    let sent = double.world().cloudformation.objects["cache"].clone();
    assert_eq!(
        (&sent["Properties"]["ReplicationGroupDescription"], &sent["UpdatePolicy"]["UseOnlineResharding"]),
        (&json!("two"), &json!(true))
    );
    double.space.run("rollback app --yes").exits(0);
    double.space.run("destroy app --yes --allow-data-loss").exits(0);
    let made = double.world().cloudformation.made;
    assert_eq!((double.objects(), made, double.world().effects.len()), (vec![], 0, 1));
}

fn signalled_wait() -> Json {
    let script = json!({"Fn::Base64": {"Fn::Sub": "cfn-signal '${Handle}' ${Slow}"}});
    template(&json!({
        "Handle": {"Type": "AWS::CloudFormation::WaitConditionHandle"},
        "Ready": {"Type": "AWS::CloudFormation::WaitCondition", "Properties": {"Handle": {"Ref": "Handle"}, "Timeout": "60"}},
        "Slow": key(json!("slow")),
        "Server": {"Type": "AWS::EC2::Instance", "Properties": {"ImageId": "ami-1", "UserData": script}},
    }))
}

#[test]
fn a_wait_condition_does_not_block_the_instance_that_signals_it() {
    let double = Double::new();
    double.world().slowness = 5;
    double.space.deploy(signalled_wait(), "").exits(0);
    assert_eq!(double.objects(), ["Ready-3", "Server-2", "signal://Handle-1"]);
}

#[test]
fn an_instance_does_not_wait_for_signals_before_the_others_can_boot() {
    let double = Double::new();
    double.world().slowness = 5;
    let mut late = server("ami-1");
    late["DependsOn"] = json!("Slow");
    double
        .space
        .deploy(template(&json!({"Early": server("ami-1"), "Late": late, "Slow": key(json!("slow"))})), "")
        .exits(0);
    assert_eq!(double.space.changes(1)[0], "added Slow");
}

#[test]
fn an_alias_is_given_the_values_that_its_update_policy_reads() {
    let double = Double::new();
    let policy = |name: Json| json!({"CodeDeployLambdaAliasUpdate": {"ApplicationName": name, "DeploymentGroupName": "group"}});
    let app = |version: &str| {
        let alias = json!({"Type": "AWS::Lambda::Alias", "UpdatePolicy": policy(json!({"Ref": "Application"})),
            "Properties": {"FunctionName": "function", "FunctionVersion": version, "Name": "live"}});
        template(&json!({"Live": alias, "Application": key(json!("stands for CodeDeploy's"))}))
    };
    for version in ["1", "2"] {
        double.space.deploy(app(version), "").exits(0);
        let sent = double.world().cloudformation.objects["Live-1"].clone();
        assert_eq!(
            (&sent["UpdatePolicy"], &sent["Properties"]["FunctionVersion"]),
            (&policy(json!("KeyId-0")), &json!(version))
        );
    }
    double.space.run("plan app app.yaml --exit-code").exits(0);
}

#[test]
fn a_deployment_that_has_failed_stops_waiting_for_signals() {
    let double = Double::new();
    (double.world().slowness, double.world().cloudformation.withholds_signals) = (8, true);
    double.fail_next_request();
    double.space.deploy(template(&json!({"Server": server("ami-1"), "Bad": key(json!("bad"))})), "").exits(1);
    assert_eq!((double.space.statuses(), double.has_companion()), (vec!["rolled_back".into()], false));
}

#[test]
fn a_registry_type_is_described_by_the_account_and_acts_as_the_service_role() {
    let (double, role) = (Double::new(), "arn:aws:iam::111122223333:role/service");
    let app = |size: Json| {
        let cluster = json!({"Type": "Vendor::Db::Cluster", "Properties": {"Size": size}});
        template(
            &json!({"It": cluster, "After": key(json!({"Fn::Select": [1, {"Fn::GetAtt": "It.Hosts"}]}))}),
        )
    };
    double.space.deploy(app(json!(1)), "").exits(2).says("unknown resource type `Vendor::Db::Cluster`");
    let schema = json!({"typeName": "Vendor::Db::Cluster", "primaryIdentifier": ["/properties/Id"],
        "readOnlyProperties": ["/properties/Id", "/properties/Hosts"], "properties": {
        "Id": {"type": "string"}, "Size": {"type": "integer"}, "Hosts": {"type": "array", "items": {"type": "string"}}}});
    double.world().cloudformation.types.insert("Vendor::Db::Cluster", schema);
    double.space.deploy(app(json!("many")), "").exits(2).says("Size");
    double.space.deploy(app(json!(1)), &format!("--service-role-arn {role}")).exits(0);
    assert_eq!((double.objects(), double.description()), (vec!["It-1".into()], json!("second")));
    assert!(
        double.updates()[0]["RoleARN"] == role
            && double.world().bodies("CreateResource")[0]["RoleArn"] == role
    );
    double.space.run("destroy app --yes --allow-data-loss").exits(0);
    assert_eq!((double.objects(), double.has_companion()), (vec![], false));
}

#[test]
fn what_a_companion_cannot_do_is_refused_before_any_change() {
    let double = Double::new();
    double.space.write("site.yaml", site("ami-1").to_string());
    double.space.run("deploy my_site site.yaml --yes").exits(2).says("takes no stack called my_site");
    double.space.run("deploy app site.yaml --yes --aws-route direct").exits(2).says("not a route");
    double.space.deploy(site("ami-1"), "").exits(0);
    double.space.run("move app/Server other/Server --create-stack --yes").exits(2).says("companion stack");
    let mut renamed = template(&json!({"Web": server("ami-1")}));
    renamed["Resources"]["Web"]["Properties"]["Monitoring"] = json!(true);
    double.space.deploy(renamed, "--move Server=Web --allow-data-loss").exits(2).says("by its logical id");
    assert_eq!(double.updates().len(), 1);
}

#[test]
fn a_project_chooses_the_route_and_a_nested_stack_has_a_companion_of_its_own() {
    let double = Double::new();
    double
        .space
        .write("child.yaml", template(&json!({"Key": key(json!({"Ref": "AWS::StackName"}))})).to_string());
    let nested = json!({"Type": "AWS::CloudFormation::Stack", "Properties": {"TemplateURL": "child.yaml"}});
    double.space.write("app.yaml", template(&json!({"Child": nested})).to_string());
    double.space.write(
        "stackledger.yaml",
        "name: shop\nstacks: {app: {template: app.yaml, aws_route: cloudformation}}",
    );
    double.space.run("deploy --all --yes").exits(0);
    let stack = double.world().cloudformation.live()[0].clone();
    let name = stack.template["Resources"]["Key"]["Properties"]["Description"].as_str().unwrap();
    assert!(name.starts_with("app-Child-") && stack.id.contains(&format!(":stack/{name}/")), "{name}");
    double.space.run("destroy app --yes --allow-data-loss").exits(0);
    assert_eq!((double.objects(), double.has_companion()), (vec![], false));
}
