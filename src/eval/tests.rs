//! Tests of binding and evaluating small templates.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::evaluator::Evaluated;
use super::*;
use crate::lookup::Lookup;
use crate::template::{Diagnostic, Document, Report, SourceFile};
use crate::value::Value;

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

struct World;

impl Scope for World {
    fn read(&self, source: &Source) -> Result<Value, Stop> {
        Ok(match source {
            Source::Pseudo(Pseudo::Region) => Value::text("north"),
            Source::Pseudo(pseudo) => Value::Unknown(format!("${{{pseudo}}}")),
            Source::Resource(name) | Source::Parameter(name) => Value::Unknown(format!("${{{name}}}")),
            Source::Attribute { resource, name, .. } => Value::Unknown(format!("${{{resource}.{name}}}")),
            Source::Lookup(Lookup::Secret { id, .. }) => Value::Text(format!(r#"{{"id":"{id}"}}"#)),
            Source::Lookup(lookup) => Value::Text(lookup.to_string()),
        })
    }
}

fn bound(text: &str) -> (Bound, Vec<Diagnostic>) {
    let document = Document::parse(SourceFile::decode("t", text.as_bytes()).unwrap()).unwrap();
    bind(&document, &Arguments::default(), &World)
}

fn evaluated(expr: &str) -> Evaluated {
    let (bound, faults) = bound(&format!("{HEAD}{expr}"));
    let mut result = bound.evaluate(&bound.template.resources["Item"].properties[0].value, &World);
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
        ("!Jion []", "Fn::Join"),
        ("!Transform {Name: Macro}", "`Macro`"),
        ("'{{resolve:vault:x}}'", "malformed"),
        ("{Fn::ForEach::L: [X, [a, a], {'${X}': 1}]}", "more than once"),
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

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_templates_never_panic(edits in prop::collection::vec((0..700_usize, r#"[-\[\]{}:,!&*'"\\$é\t\r\n a]{0,3}"#), 1..4)) {
        let mut text = format!("{HEAD}!Join [-, [!Sub '${{Env}}', !Select [0, !Ref Zones]]]");
        for (at, inserted) in edits {
            text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + 1), &inserted);
        }
        let report = Document::parse(SourceFile::decode("t", text.as_bytes()).unwrap()).map(|document| {
            let (bound, mut faults) = bind(&document, &Arguments::default(), &World);
            for entry in bound.template.resources.values().flat_map(|resource| &resource.properties) {
                faults.extend(bound.evaluate(&entry.value, &World).faults);
            }
            Report { hidden: document.no_echo_spans(), ..Report::new(document.file, faults) }
        });
        let (Ok(report) | Err(report)) = report;
        prop_assert_eq!(report.render().is_empty(), report.diagnostics.is_empty());
    }
}
