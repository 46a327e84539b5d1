//! Tests of reading files and of showing their faults.

use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::model::value::Value;

fn file(text: &str) -> Arc<SourceFile> {
    SourceFile::decode("t.yaml", text.as_bytes()).unwrap()
}

fn tree(text: &str) -> serde_json::Value {
    value_of(&parse_tree(&file(text)).unwrap()).to_masked_json()
}

fn refusal(text: &str) -> String {
    parse_tree(&file(text)).unwrap_err().to_string()
}

#[test]
fn encodings_and_line_ends_read_alike() {
    let utf16: Vec<u8> = "\u{feff}a: é\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in
        [&utf16, "\u{feff}a: é".as_bytes(), "---\r\na: é\r\n".as_bytes(), "{\n\t\"a\":\t\"é\"}".as_bytes()]
    {
        let root = parse_tree(&SourceFile::decode("t", bytes).unwrap()).unwrap();
        assert_eq!(root.get("a").unwrap().scalar(), Some("é"));
    }
    assert!(SourceFile::decode("latin.yaml", b"a: \xe9").unwrap_err().to_string().contains("latin.yaml"));
}

#[test]
fn scalars_tags_and_merges() {
    assert_eq!(
        tree("[2012-10-17, YES, 'no', !!str 5, ~, {1: a}]"),
        json!(["2012-10-17", true, "no", "5", null, {"1": "a"}])
    );
    assert_eq!(parse_tree(&file("0644")).unwrap().scalar(), Some("0644"));
    assert_eq!(tree(r#"["\ud83d\ude00"]"#), json!(["😀"]));
    assert_eq!(
        tree("a: !GetAZs\nb: !Not [!Condition C]"),
        json!({"a": {"Fn::GetAZs": ""}, "b": {"Fn::Not": [{"Condition": "C"}]}})
    );
    assert_eq!(
        tree("é: !Join [-, ['[-,', a-, _, -]]"),
        json!({"é": {"Fn::Join": ["-", ["[-,", "a-", "_", "-"]]}})
    );
    assert_eq!(tree("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}")["b"], json!({"x": 1, "y": 3}));
}

#[test]
fn bad_files_are_refused() {
    let duplicate = refusal("a: 1\nb: 2\na: 3");
    assert!(duplicate.contains("t.yaml:3:1") && duplicate.contains("line 1"), "{duplicate}");
    assert!(refusal("a: 1\n---\nb: 2").contains("more than one"));
    assert!(refusal("{\"a\": [1}").contains("invalid JSON"));
    assert!(refusal("a: &a [*a]").contains("alias"));
    let bomb: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let tower: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    let deep = "[".repeat(100_000);
    for text in [format!("a0: &a0 x\n{bomb}"), format!("a0: &a0 x\n{tower}"), format!("a: {deep}"), deep] {
        let message = refusal(&text);
        assert!(message.contains("limit") && message.len() < 600, "{message}");
    }
}

#[test]
fn secrets_stay_out_of_excerpts_and_copies() {
    let text = "Parameters:\n  P: {NoEcho: true, Default: &p hunter2, Typo: 1}\nA: *p\nB: x-hunter2\nC: 1.10";
    let document = Document::parse(file(text)).unwrap();
    let hidden = document.no_echo_spans();
    let copy = document.masked_copy(&hidden);
    assert!(!copy.contains("hunter2") && copy.contains("\"C\": 1.10"), "{copy}");
    let at = text.find("Typo").unwrap();
    let fault = Diagnostic::error(Span::new(at, at + 4), "bad \x1b[2J");
    let report = Report { hidden, ..Report::new(document.file, vec![fault.clone(), fault]) };
    let shown = report.to_string();
    assert!(shown.contains("&p ****, Typo") && !shown.contains('\x1b'), "{shown}");
    assert!(shown.contains("t.yaml:2:42") && !shown.contains(":::"), "{shown}");
    assert_eq!(report.to_json().as_array().unwrap().len(), 1);
    assert_eq!(report.to_json()[0]["column"], 42);
}

fn parameters(text: &str) -> ParameterValues {
    parse_parameter_file(&file(text)).unwrap().0
}

#[test]
fn parameter_files_in_every_form() {
    let forms = [
        r#"{"Env": "a=b"}"#,
        r#"{"Parameters": {"Env": "a=b"}}"#,
        r#"[{"ParameterKey": "Env", "ParameterValue": "a=b"}]"#,
        r#"["Env=a=b"]"#,
        "Env: a=b",
        "# note\rEnv\t=\ta=b\r",
        "Env=\"a=b\"",
        "Env='a=b' # note",
        "# note\r\nEnv=a=b\r\n",
    ];
    for form in forms {
        assert_eq!(parameters(form), [("Env".into(), Some("a=b".into()))]);
    }
    let previous = parameters("- {ParameterKey: A, UsePreviousValue: true}");
    assert_eq!(previous, [("A".into(), None)]);
    assert_eq!(parameters("A: [x, 1.10]")[0].1.as_deref(), Some("x,1.10"));
    for bad in ["A=hunter2\nA=hunter2", "A=1\nhunter2", "A=hunter2 # note", "{\"A\": \"hunter2"] {
        assert!(!parse_parameter_file(&file(bad)).unwrap_err().to_string().contains("hunter2"));
    }
}

#[test]
fn quotes_and_hashes_inside_a_line_are_kept() {
    for (line, wanted) in
        [("A=a#b", "a#b"), ("A='a #b'", "a #b"), (r#"A="a","b""#, r#""a","b""#), ("A=\"", "\"")]
    {
        assert_eq!(parameters(line)[0].1.as_deref(), Some(wanted));
    }
}

#[test]
fn common_slips_get_advice() {
    let slips = [
        ("a: !Base64 !Sub x", "Fn::Base64: !Sub"),
        ("Resource: *", "in quotes"),
        ("{\n // note\n \"a\": 1}", "JSON has no comments"),
        ("// note\n{}", "JSON has no comments"),
        ("```yaml\na: 1\n```", "Markdown"),
        ("a: 1\nb:\u{a0}2\nc: 3", "no-break space"),
        ("a\0:\0", "UTF-16"),
        ("a: 1\rb: 2\ra: 3", "t.yaml:3:1"),
    ];
    for (text, advice) in slips {
        assert!(refusal(text).contains(advice), "{}", refusal(text));
    }
    assert_eq!(tree("a: [ - , [x - , '- ,']]"), json!({"a": ["-", ["x -", "- ,"]]}));
}

#[test]
fn a_file_may_be_as_large_as_the_limit_and_no_larger() {
    let bytes = vec![0; MAX_FILE_BYTES + 1];
    let message = SourceFile::decode("big", &bytes).unwrap_err().to_string();
    assert!(message.contains("limit of 128 MiB") && message.contains("big"), "{message}");
    assert_eq!(SourceFile::decode("big", &bytes[1..]).unwrap().text.len(), MAX_FILE_BYTES);
}

fn parse_tree(file: &Arc<SourceFile>) -> Result<Node, Report> {
    super::tree::parse_tree(file).map(|(root, _)| root)
}

fn value_of(node: &Node) -> Value {
    match &node.kind {
        NodeKind::Null => Value::Null,
        NodeKind::Bool(flag) => Value::Bool(*flag),
        NodeKind::Number(digits) => Value::Number(digits.to_string()),
        NodeKind::Text(text) => Value::text(&**text),
        NodeKind::List(items) => Value::List(items.iter().map(value_of).collect()),
        NodeKind::Map(pairs) => {
            Value::Map(pairs.iter().map(|pair| (pair.key.to_string(), value_of(&pair.value))).collect())
        }
    }
}
