//! Offline diffs: impacts, reasons, security tables, renames and their renderings.

use crate::support::cloud::things;
use crate::support::{Json, Ran, Space, json};

pub fn diff(space: &Space, old: impl ToString, new: impl ToString, flags: &str) -> Ran {
    space.write("old.yaml", old.to_string());
    space.write("new.yaml", new.to_string());
    space.run(&format!("diff old.yaml new.yaml {flags}"))
}

fn compared(old: impl ToString, new: impl ToString) -> Json {
    diff(&Space::sqlite(), old, new, "--format json").exits(0).json()
}

/// One field of each listed resource, as `LogicalId value`, sorted.
pub fn each(review: &Json, field: &str) -> Vec<String> {
    let line = |it: &Json| format!("{} {}", it["logical_id"], it[field]).replace('"', "");
    let mut lines: Vec<_> = review["resources"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

fn one(kind: &str, properties: Json) -> Json {
    json!({"Resources": {"R": {"Type": kind, "Properties": properties}}})
}

#[test]
fn a_diff_in_each_format() {
    let space = Space::sqlite();
    let (old, new) =
        (include_str!("../templates/review/old.yaml"), include_str!("../templates/review/new.yaml"));
    for format in ["text", "markdown", "json"] {
        let printed = diff(&space, old, new, &format!("--exit-code --format {format}")).exits(3).stdout;
        assert!(!printed.contains("-secret"));
        insta::assert_snapshot!(format!("diff_{format}"), printed);
    }
    diff(&space, new, new, "--exit-code").exits(0).says("No changes.");
    assert!(!space.path(".stackledger").exists());
}

#[test]
fn only_the_create_only_part_of_a_property_replaces() {
    let space = Space::sqlite();
    let mut schema: Json = serde_json::from_str(include_str!("../plugins/thing/schema.json")).unwrap();
    schema["properties"]["Disks"] = json!({"type": "array", "items": {"type": "object"}});
    schema["createOnlyProperties"] = json!(["/properties/Disks/*/Kind"]);
    space.write("providers/thing/schema.json", schema.to_string());
    let disk =
        |kind, size| one("Test::Fake::Thing", json!({"Label": "R", "Disks": [{"Kind": kind, "Size": size}]}));
    let impact = |new| each(&diff(&space, disk("ssd", 1), new, "--format json").exits(0).json(), "impact");
    assert_eq!(impact(disk("ssd", 2)), ["R update"]);
    assert_eq!(impact(disk("hdd", 1)), ["R will_replace"]);
}

#[test]
fn conditional_replacement_spreads_as_a_possibility() {
    let review = compared(things(&["A Size=1", "B Uses=A"]), things(&["A Size=2", "B Uses=A"]));
    assert_eq!(each(&review, "impact"), ["A may_replace", "B update"]);
    assert_eq!(review["resources"][1]["properties"][0]["certain"], false);
}

#[test]
fn order_counts_only_where_the_schema_says_and_digits_always_do() {
    let impacts = |old, new| each(&compared(things(&["A", "B", old]), things(&["A", "B", new])), "impact");
    assert!(impacts("C Colours=red,blue", "C Colours=blue,red").is_empty());
    assert_eq!(impacts("C Uses=A,B", "C Uses=B,A"), ["C update"]);
    assert_eq!(impacts("C Value=1.10", "C Value=1.1"), ["C update"]);
}

#[test]
fn a_long_chain_keeps_its_reasons_short() {
    let chain = |zone: &str| {
        let zone_of = |n: usize| match n % 3 {
            _ if n == 0 => json!({"Ref": "Zone"}),
            0 => json!({"Fn::Sub": format!("z${{R{}}}", n - 1)}),
            1 => json!({"Fn::Join": ["", ["z", {"Ref": format!("R{}", n - 1)}]]}),
            _ => json!({"Fn::If": ["Yes", {"Ref": format!("R{}", n - 1)}, "z"]}),
        };
        let link = |n| {
            (
                format!("R{n}"),
                json!({"Type": "Test::Fake::Thing", "Properties": {"Label": "x", "Zone": zone_of(n)}}),
            )
        };
        json!({
            "Parameters": {"Zone": {"Type": "String", "Default": zone}},
            "Conditions": {"Yes": {"Fn::Equals": ["a", "a"]}},
            "Resources": (0..5000).map(link).collect::<Json>(),
        })
    };
    diff(&Space::sqlite(), chain("a"), chain("b"), "")
        .exits(0)
        .says("because R4998 is replaced, … 4997 more …, because R0 is replaced, because parameter Zone changed")
        .says("5000 replaced");
}

#[test]
fn a_condition_with_no_value_is_not_passed_over() {
    let mut old = things(&["A"]);
    old["Parameters"] = json!({"Env": {"Type": "String"}});
    old["Conditions"] = json!({"IsProd": {"Fn::Equals": [{"Ref": "Env"}, "prod"]}});
    let mut new = old.clone();
    new["Resources"]["A"]["Condition"] = json!("IsProd");
    assert_eq!(each(&compared(&old, &new), "action"), ["A undecided"]);
    let space = Space::sqlite();
    diff(&space, &old, &new, "-p Env=prod --exit-code").exits(0);
    diff(&space, &old, &new, "-p Env=test").says("1 deleted");
    diff(&space, &old, &new, "-p Nope=1").exits(2).says("Nope");
}

#[test]
fn what_broadens_access() {
    let policy = |statements: Json| {
        one("AWS::S3::BucketPolicy", json!({"Bucket": "b", "PolicyDocument": {"Statement": statements}}))
    };
    let statement =
        |effect, key: &str, actions: Json| json!({"Effect": effect, key: actions, "Principal": "*"});
    let allow = statement("Allow", "Action", json!(["s3:A", "s3:B"]));
    let deny = statement("Deny", "Action", json!("s3:C"));
    let security = |old: Json, new: Json| compared(policy(old), policy(new))["security"].take();
    assert_eq!(security(json!([deny]), json!([deny, allow]))["broadened"], true);
    assert_eq!(security(json!([deny, allow]), json!([allow]))["broadened"], true);
    assert_eq!(security(json!([deny, allow]), json!([deny]))["broadened"], false);
    assert_eq!(security(json!([allow]), json!([deny, allow]))["broadened"], false);
    let reordered = statement("Allow", "Action", json!(["s3:B", "s3:A"]));
    assert_eq!(security(json!([allow]), reordered)["statements"], json!([]));
    let negated = security(json!([]), statement("Allow", "NotAction", json!("s3:C")));
    assert_eq!(
        (&negated["broadened"], &negated["statements"][0]["action"]),
        (&json!(true), &json!(["NOT s3:C"]))
    );
}

#[test]
fn access_is_found_in_each_kind_of_resource() {
    let document = json!({"Statement": [{"Effect": "Allow", "Action": "a:B", "Resource": "arn"}]});
    let cases = [
        (
            "AWS::IAM::Policy",
            json!({"PolicyName": "p", "Roles": ["r"], "PolicyDocument": document}),
            "statements",
        ),
        (
            "AWS::IAM::RolePolicy",
            json!({"PolicyName": "p", "RoleName": "r", "PolicyDocument": document}),
            "statements",
        ),
        ("AWS::IAM::ManagedPolicy", json!({"PolicyDocument": document.to_string()}), "statements"),
        ("AWS::IAM::User", json!({"ManagedPolicyArns": ["arn"]}), "managed_policies"),
        ("AWS::KMS::Key", json!({"KeyPolicy": document}), "statements"),
        ("AWS::SQS::QueuePolicy", json!({"Queues": ["q"], "PolicyDocument": document}), "statements"),
        ("AWS::SNS::TopicInlinePolicy", json!({"TopicArn": "t", "PolicyDocument": document}), "statements"),
        (
            "AWS::Lambda::Permission",
            json!({"FunctionName": "f", "Action": "lambda:*", "Principal": "*"}),
            "statements",
        ),
        (
            "AWS::EC2::SecurityGroupEgress",
            json!({"GroupId": "g", "IpProtocol": "-1", "CidrIpv6": "::/0"}),
            "security_group_rules",
        ),
    ];
    for (kind, properties, table) in cases {
        let security = compared(things(&["A"]), one(kind, properties))["security"].take();
        assert_eq!(security[table][0]["broadens"], true, "{kind}");
    }
}

#[test]
fn only_one_to_one_matches_are_renames() {
    let topics = |names: &[&str]| json!({"Resources": names.iter().map(|name| (*name, json!({"Type": "AWS::SNS::Topic"}))).collect::<Json>()});
    let moves = |old: Json, new: Json| compared(old, new)["suggested_moves"].take();
    assert_eq!(moves(topics(&["A"]), topics(&["B"])), json!([{"from": "A", "to": "B"}]));
    assert_eq!(moves(topics(&["A"]), topics(&["B", "C"])), json!([]));
    assert_eq!(moves(topics(&["A", "B"]), topics(&["C"])), json!([]));
    let version = |id: &str| json!({"Resources": {id: {"Type": "AWS::Lambda::Version", "Properties": {"FunctionName": "f"}}}});
    assert_eq!(moves(version("V1"), version("V2")), json!([]));
}

#[test]
fn users_text_stays_text() {
    let hostile = "\u{1b}[2J | ``` <b>@team</b>\n```\n# title";
    let rule = json!({"GroupId": hostile, "IpProtocol": "tcp", "CidrIp": "a|b"});
    let (space, new) = (Space::sqlite(), one("AWS::EC2::SecurityGroupIngress", rule));
    for format in ["text", "json", "markdown"] {
        let printed = diff(&space, things(&["A"]), &new, &format!("--format {format}")).exits(0).stdout;
        assert!(printed.contains("[2J") && !printed.contains('\u{1b}'), "{printed}");
    }
    let comment =
        diff(&space, things(&["A"]), &new, "--format markdown").says("<code>a&#124;b</code>").stdout;
    let (tables, _) = comment.split_once("\n````diff\n").unwrap();
    assert!(!tables.contains("<b>") && !tables.contains("@team") && !tables.contains("```"), "{tables}");
}

#[test]
fn a_long_comment_is_folded_and_fits() {
    let labels: Vec<String> = (0..1500).map(|n| format!("Thing{n} Value=some-value-{n}")).collect();
    let new = things(&labels.iter().map(String::as_str).collect::<Vec<_>>());
    let comment = diff(&Space::sqlite(), things(&["A"]), new, "--format markdown").exits(0);
    let comment = comment.says("<details>").says("Left out for lack of room").says("**delete** | `A`");
    assert!(comment.stdout.len() < 65_536);
}
