//! Tests of binding and evaluating small templates.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::evaluator::Evaluated;
use super::*;
use crate::model::lookup::Lookup;
use crate::model::seal::Keyring;
use crate::model::template::{Diagnostic, Document, Report, SourceFile};
use crate::model::value::{Map, Value, from_stored};

const HEAD: &str = "
Transform: AWS::LanguageExtensions
Parameters:
  Env: {Type: String, Default: dev}
  Zones: {Type: CommaDelimitedList, Default: 'a, b ,c'}
  Password: {Type: String, NoEcho: true, Default: hunter2}
  Stored: {Type: 'AWS::SSM::Parameter::Value<List<String>>', Default: x}
Mappings: {Sizes: {dev: {Disk: 1.10}, prod: {Disk: 9}}}
Conditions:
  Always: !Or [!Not [!Condition Never], !Condition Open]
  Never: !Equals [!Ref Env, never]
  Open: !Equals [!Ref AWS::AccountId, 1]
Resources:
  Vpc: {Type: T}
  Absent: {Type: T, Condition: Never}
  Item:
    Type: T
    Properties:
      Value: ";

struct FixedScope;

impl Scope for FixedScope {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        Ok(match source {
            Source::Pseudo(Pseudo::Region) => Value::text("north"),
            Source::Pseudo(pseudo) => Value::Unknown(format!("${{{pseudo}}}")),
            Source::Resource(name) | Source::Parameter(name) => Value::Unknown(format!("${{{name}}}")),
            Source::Attribute { resource, name, .. } => Value::Unknown(format!("${{{resource}.{name}}}")),
            Source::Lookup(Lookup::Secret { id, .. }) => Value::Text(format!(r#"{{"id":"{id}"}}"#)),
            Source::Lookup(Lookup::ValueOf { id, attribute, .. }) => Value::Text(format!("{attribute}-{id}")),
            Source::Lookup(Lookup::AllOf { attribute, .. }) => {
                Value::List(vec![Value::text(attribute.as_deref().unwrap_or("id"))])
            }
            Source::Lookup(lookup) => Value::Text(lookup.to_string()),
        })
    }
}

fn bound(text: &str) -> (Bound, Vec<Diagnostic>) {
    let document = Document::parse(SourceFile::decode("t", text.as_bytes()).unwrap()).unwrap();
    bind(&document, &Arguments::default(), &FixedScope)
}

fn evaluated(expr: &str) -> Evaluated {
    let (bound, faults) = bound(&format!("{HEAD}{expr}"));
    let mut result = bound.evaluate(&bound.template.resources["Item"].properties[0].value, &FixedScope);
    result.faults.extend(faults);
    result
}

#[test]
fn functions_give_the_right_values() {
    let cases = [
        ("!Sub ['${!x}-${Env}-${V}-${Vpc.A.B}', {V: 1}]", "${x}-dev-1-${Vpc.A.B}"),
        ("!Join [-, [a, !If [Never, !Ref Absent, !Ref AWS::NoValue], c]]", "a-c"),
        ("!Select [1, !Ref Zones]", "b"),
        ("!Select [1, [!Ref Vpc, known]]", "known"),
        ("!Select [0, !GetAtt Vpc.Cidrs]", "${Select(0, ${Vpc.Cidrs})}"),
        ("!Split [., a..b]", r#"["a","","b"]"#),
        ("!FindInMap [Sizes, !Ref Env, Disk]", "1.10"),
        ("!FindInMap [Sizes, qa, Disk, {DefaultValue: 5}]", "5"),
        ("!Base64 abc", "YWJj"),
        ("!Cidr [10.8.0.0/16, 2, 8]", r#"["10.8.0.0/24","10.8.1.0/24"]"#),
        ("!Select [1, !Cidr ['2001:db8::/56', 2, 64]]", "2001:db8:0:1::/64"),
        ("!GetAZs", "availability zones of north"),
        ("!ImportValue shared", "export shared"),
        ("!GetStackOutput {StackName: s, OutputName: o}", "output o of stack s"),
        ("{Fn::Length: !Ref Zones}", "3"),
        ("!ToJsonString {z: !Ref AWS::NoValue, b: [1], a: !Ref Env}", r#"{"b":[1],"a":"dev"}"#),
        ("!If [Always, a, b]", "a"),
        ("!If [Open, a, b]", "${If(${Equals(${AWS::AccountId}, 1)}, a, b)}"),
        ("!Ref Stored", r#"["SSM parameter x"]"#),
        ("!Sub '<{{resolve:ssm:${Env}:2}}>'", "<SSM parameter dev:2>"),
        (
            "{Fn::ForEach::L: [X, [a.b], {'K&{X}': [!Ref X, !Sub '${X}${Env}']}]}",
            r#"{"Kab":["a.b","a.bdev"]}"#,
        ),
    ];
    for (expr, wanted) in cases {
        let result = evaluated(expr);
        assert_eq!(result.faults, [], "{expr}");
        assert_eq!(result.value.unwrap().to_string(), wanted, "{expr}");
    }
}

#[test]
fn what_comes_from_a_secret_is_concealed() {
    let cases = [
        ("!Sub '${Password}@${Vpc}'", "hunter2@${Vpc}"),
        ("!Select [0, !Split [t, !Ref Password]]", "hun"),
        ("'{{resolve:secretsmanager:arn:aws:sm:r:1:secret:n:SecretString:id}}'", "arn:aws:sm:r:1:secret:n"),
    ];
    for (expr, wanted) in cases {
        let value = evaluated(expr).value.unwrap();
        assert_eq!((&*value.to_string(), &*value.exposed().to_string()), ("****", wanted));
    }
}

#[test]
fn each_fault_is_reported_once() {
    let cases = [
        ("!Base64 {Ref: Evn}", "did you mean `Env`"),
        ("!Ref Absent", "is not created"),
        ("!GetAtt [Vpc]", "Fn::GetAtt takes"),
        ("!Select [3, !Ref Zones]", "length 3"),
        ("!FindInMap [Sizes, !Ref Password, Disk]", "no key `****`"),
        ("!Cidr [10.0.0.0/24, 3, 7]", "2 that fit"),
        ("!If [Nevr, a, b]", "`Never`"),
        ("!Join [x, [arn:aws:s3:::, b]]", "ends with `:`"),
        ("!Sub '${Zones}'", "Fn::Join or Fn::Select"),
        ("!Jion []", "Fn::Join"),
        ("!Transform {Name: Macro}", "`Macro`"),
        ("'{{resolve:vault:x}}'", "malformed"),
        ("{Fn::ForEach::L: [X, [a, a], {'${X}': 1}]}", "more than once"),
        ("x\nOutputs: {O: {Value: [a]}}", "only a string"),
        ("x\nOutputs: {O: {Value: ~}}", "needs a Value"),
        ("x\nRules: {R: {Assertions: [{Assert: !Contains [[prod], !Ref Env]}]}}", "rule `R`"),
        ("x\nRules: {R: {Assertions: [{Assert: !EachMemberIn [!Ref Zones, [a, b]]}]}}", "rule `R`"),
    ];
    for (expr, wanted) in cases {
        let faults = evaluated(expr).faults;
        assert!(faults.len() == 1 && format!("{faults:?}").contains(wanted), "{expr}: {faults:?}");
    }
}

#[test]
fn constraints_hold() {
    let cases = [
        ("Number", "5", "five"),
        ("'List<Number>', MinValue: 2", "2, 3", "2,1"),
        ("Number, MaxValue: 2", "2", "2.5"),
        ("String, MinLength: 2", "ab", "é"),
        ("String, MaxLength: 1", "é", "ab"),
        (r"String, AllowedPattern: '[\w-]+|\d'", "a-1", "a b"),
        (r"String, AllowedPattern: '[+--a~~]+\Q.*\E'", "a,-~.*", "a,-~xx"),
        ("CommaDelimitedList, AllowedValues: [a, b]", "b, a", "a,c"),
    ];
    for (kind, good, bad) in cases {
        let faults = |value| {
            bound(&format!(
                "Parameters: {{P: {{Type: {kind}, Default: '{value}'}}}}\nResources: {{R: {{Type: T}}}}"
            ))
            .1
        };
        assert_eq!((faults(good).len(), faults(bad).len()), (0, 1), "{kind}");
    }
}

#[test]
fn long_chains_and_deep_nesting_fit_the_stack() {
    let links: String = (0..5000).map(|n| format!("  C{n}: !Not [!Condition C{}]\n", n + 1)).collect();
    let chain = |last| bound(&format!("Resources: {{R: {{Type: T}}}}\nConditions:\n{links}  C5000: {last}"));
    assert_eq!(chain("!Equals [1, '1']").0.conditions["C0"], Some(true));
    assert!(chain("!Condition C0").1[0].message.contains("cycle"));
    let nested = format!("{}!Ref Vpc{}", "{Fn::Base64: ".repeat(94), "}".repeat(94));
    assert_eq!(evaluated(&nested).faults, []);
}

#[test]
fn built_values_are_bounded() {
    let bomb =
        (0..5).fold("x".to_owned(), |inner, _| format!("!Sub ['{}', {{V: {inner}}}]", "${V}".repeat(100)));
    assert!(evaluated(&bomb).faults[0].message.contains("limit"));
}

#[test]
fn feeds_are_data_and_not_names() {
    let text = format!(
        "{HEAD}[!Ref Password, !FindInMap [Sizes, !Ref Env, Disk], !Join [':', ['{{{{resolve:ssm', !Ref Env, '}}}}']]]"
    );
    let (bound, _) = bound(&text);
    let feeds = bound.feeds(&bound.template.resources["Item"].properties[0].value, &["*".into()]);
    assert_eq!(feeds.literals.iter().map(|span| &text[span.range()]).collect::<Vec<_>>(), ["1.10", "9"]);
    assert_eq!(feeds.parameters, [("Password".into(), true)]);
}

#[test]
fn rules_compare_members_and_look_objects_up() {
    let cases = [
        ("!EachMemberEquals [[a, a], a]", true),
        ("!EachMemberEquals [[a, b], a]", false),
        ("!Equals [!ValueOf [Vpc, Tags.Team], Tags.Team-v]", true),
        ("!EachMemberIn [!ValueOf [Subnets, VpcId], [VpcId-a, VpcId-b]]", true),
        ("!EachMemberEquals [!ValueOf [Subnets, VpcId], VpcId-a]", false),
        ("!EachMemberEquals [!ValueOfAll ['AWS::EC2::Subnet::Id', VpcId], VpcId]", true),
        ("!Contains [!RefAll 'AWS::EC2::VPC::Id', id]", true),
        ("!Contains [!RefAll 'AWS::EC2::VPC::Id', !Ref Vpc]", false),
    ];
    for (test, holds) in cases {
        let (_, faults) = bound(&format!(
            "Parameters:
  Vpc: {{Type: 'AWS::EC2::VPC::Id', Default: v}}
  Subnets: {{Type: 'List<AWS::EC2::Subnet::Id>', Default: 'a,b'}}
Resources: {{R: {{Type: T}}}}
Rules: {{Check: {{Assertions: [{{Assert: {test}, AssertDescription: why}}]}}}}"
        ));
        let messages: String = faults.iter().map(|fault| fault.message.as_str()).collect();
        assert_eq!(messages, if holds { "" } else { "rule `Check` is broken: why" }, "{test}");
    }
}

#[test]
fn metadata_may_name_its_own_resource() {
    let (bound, faults) = bound(&format!(
        "{HEAD}x\n    Metadata: [!Ref Item, !GetAtt Item.Arn, !Ref AWS::Other, '{{{{resolve:ssm:a}}}}', !Ref Vpc]"
    ));
    let metadata = bound.template.resources["Item"].metadata.as_ref().unwrap();
    let result = bound.evaluate_metadata("Item", metadata, &FixedScope);
    assert_eq!([faults, result.faults].concat(), []);
    let stable = ["${Item}", "${Item.Arn}", "${AWS::Other}", "{{resolve:ssm:a}}"].map(Value::text);
    assert_eq!(result.value.unwrap().as_list().unwrap()[..4], stable);
    let sources: Vec<_> = result.reads.into_iter().map(|read| read.source).collect();
    assert_eq!(sources, [Source::Resource("Vpc".into())]);
}

#[test]
fn properties_may_be_an_if() {
    for (condition, wanted) in [("Always", "A=1 B=2"), ("Never", "B=3 C=4")] {
        let (bound, faults) = bound(&format!(
            "{HEAD}x\n  R: {{Type: T, Properties: !If [{condition}, {{A: 1, B: 2}}, {{B: 3, C: 4}}]}}"
        ));
        let set = bound.template.resources["R"].properties.iter().filter_map(|entry| {
            Some(format!("{}={}", entry.key, bound.evaluate(&entry.value, &FixedScope).value?))
        });
        assert_eq!((set.collect::<Vec<_>>().join(" ").as_str(), faults), (wanted, vec![]));
    }
}

#[test]
fn an_unopened_secret_passes_through_and_is_never_computed_with() {
    let secret = Value::text("hunter2").concealed();
    Keyring::fixed(1).seal(&secret).unwrap();
    let unopened: Value = from_stored(&serde_json::to_string(&secret).unwrap()).unwrap();
    let arguments =
        Arguments { given: Map::from_iter([("Password".into(), unopened)]), ..Arguments::default() };
    for (expr, refused) in
        [("!Ref Password", false), ("!Sub 'a${Password}'", true), ("!Base64 {Ref: Password}", true)]
    {
        let file = SourceFile::decode("t", format!("{HEAD}{expr}").as_bytes()).unwrap();
        let (bound, _) = bind(&Document::parse(file).unwrap(), &arguments, &FixedScope);
        let result = bound.evaluate(&bound.template.resources["Item"].properties[0].value, &FixedScope);
        assert_eq!(
            result.faults.iter().any(|fault| fault.message.contains("sealed with key")),
            refused,
            "{expr}"
        );
        assert!(refused || result.value.unwrap().missing_key().is_some());
    }
}

#[test]
fn resources_are_counted_against_their_limit() {
    let resources: Vec<_> = (0..=100_000).map(|n| format!(r#""R{n}":0"#)).collect();
    let (_, faults) = bound(&format!(r#"{{"Resources":{{{}}}}}"#, resources.join(",")));
    assert!(faults.len() == 1 && faults[0].message.contains("limit of 100000"), "{faults:?}");
}

#[test]
fn loops_are_held_to_their_limits() {
    let nested = |levels, collection: &str| {
        let wrap = |body, n| format!("{{Fn::ForEach::L{n}: [X{n}, {collection}, {body}]}}");
        (0..levels).fold("{'R${X0}': {Type: T}}".to_owned(), wrap)
    };
    let only_fault = |text: String| {
        let faults = bound(&text).1;
        assert_eq!(faults.len(), 1, "{faults:?}");
        faults[0].message.clone()
    };
    for collection in ["[a, b, c]", "!Ref Zones", "!Split [., a.b.c]"] {
        assert!(only_fault(format!("{HEAD}{}", nested(45, collection))).contains("limit of 5000000 values"));
    }
    let resources = format!("Transform: AWS::LanguageExtensions\nResources: {}", nested(11, "[a, b, c]"));
    assert!(only_fault(resources).contains("limit of 100000 members"));
    // No forecast sees this one, since it is the items that are long.
    let (item, uses) = ("x".repeat(64_000), "!Ref X,".repeat(5001));
    let long = format!("{HEAD}{{Fn::ForEach::L: [X, [{item}], {{K: [{uses}]}}]}}");
    assert!(only_fault(long).contains("limit of 5000000 values"));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_templates_never_panic(edits in prop::collection::vec((0..700_usize, r#"[-\[\]{}:,!&*'"\\$é\t\r\n a]{0,3}"#), 1..4)) {
        let mut text = format!("{HEAD}!Join [-, [!Sub '${{Env}}', !Select [0, !Ref Zones]]]");
        for (at, inserted) in edits {
            text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + 1), &inserted);
        }
        let report = Document::parse(SourceFile::decode("t", text.as_bytes()).unwrap()).map(|document| {
            let (bound, mut faults) = bind(&document, &Arguments::default(), &FixedScope);
            for entry in bound.template.resources.values().flat_map(|resource| &resource.properties) {
                faults.extend(bound.evaluate(&entry.value, &FixedScope).faults);
            }
            Report { hidden: document.no_echo_spans(), ..Report::new(document.file, faults) }
        });
        let (Ok(report) | Err(report)) = report;
        prop_assert_eq!(report.render().is_empty(), report.diagnostics.is_empty());
    }
}
