//! Reads expressions, and checks the shape of each function's arguments.

use std::collections::HashMap;

use super::diagnostic::nearest;
use super::reader::{ExprContext, Lowering};
use super::{Branches, Diagnostic, Expr, ExprKind, MapEntry, Node, NodeKind, Pair, Span, Sub, SubPart};

/// Each function, with what it takes.
const FUNCTIONS: &[(&str, &str)] = &[
    ("Ref", "the name of a parameter or a resource"),
    ("Condition", "the name of a condition"),
    ("Fn::GetAtt", "a resource's name and an attribute's name, neither of them empty"),
    ("Fn::Sub", "a string, or a list of a string and a map of variables"),
    ("Fn::Join", "a list of a delimiter and a list of values"),
    ("Fn::Split", "a list of a delimiter and a string"),
    ("Fn::Select", "a list of an index and a list of values"),
    ("Fn::FindInMap", "a list of a mapping's name, two keys and optionally a map with a DefaultValue"),
    ("Fn::Base64", "a string"),
    ("Fn::Cidr", "a list of an address block, a count and a number of host bits"),
    ("Fn::GetAZs", "a region"),
    ("Fn::ImportValue", "the name of an export"),
    ("Fn::GetStackOutput", "a map with a StackName and an OutputName"),
    ("Fn::Length", "a list"),
    ("Fn::ToJsonString", "a map or a list"),
    ("Fn::If", "a list of a condition's name and two values"),
    ("Fn::Equals", "a list of two values"),
    ("Fn::And", "a list of 2 to 10 conditions"),
    ("Fn::Or", "a list of 2 to 10 conditions"),
    ("Fn::Not", "a list of one condition"),
    ("Fn::Contains", "a list of a list of strings and a string"),
    ("Fn::EachMemberEquals", "a list of a list of strings and a string"),
    ("Fn::EachMemberIn", "a list of two lists of strings"),
    ("Fn::RefAll", "a parameter type"),
    ("Fn::ValueOf", "a list of a parameter's name and an attribute"),
    ("Fn::ValueOfAll", "a list of a parameter type and an attribute"),
];

/// The function that a key such as `Fn::Sbu` names, or nearly names.
pub(super) fn nearest_function(key: &str) -> Option<&'static str> {
    let names = || FUNCTIONS.iter().map(|(name, _)| *name).chain(["Fn::Transform"]);
    // The prefix would make any short word seem close.
    fn bare(name: &str) -> &str {
        name.trim_start_matches("Fn::")
    }
    names().find(|name| *name == key).or_else(|| {
        let nearest = nearest(bare(key), names().map(bare))?;
        names().find(|name| bare(name) == nearest)
    })
}

impl Lowering<'_, '_> {
    pub fn expr(&mut self, node: &Node) -> Expr {
        let kind = match &node.kind {
            NodeKind::Null => ExprKind::Null,
            NodeKind::Bool(flag) => ExprKind::Bool(*flag),
            NodeKind::Number(digits) => ExprKind::Number(digits.clone()),
            NodeKind::Text(text) => ExprKind::Text(text.clone()),
            NodeKind::List(items) => ExprKind::List(items.iter().map(|item| self.expr(item)).collect()),
            NodeKind::Map(pairs) => match &**pairs {
                [pair] if self.is_function(&pair.key) => self.function(pair),
                _ => ExprKind::Map(self.entries(pairs)),
            },
        };
        Expr { span: node.span, kind }
    }

    /// An expression that must be true or false.
    pub fn test(&mut self, node: &Node) -> Expr {
        use ExprKind::*;
        let expr = self.expr(node);
        match expr.kind {
            Bool(_) | Invalid | If(_) | Condition(_) | Equals(_) | And(_) | Or(_) | Not(_) => expr,
            Contains(_) | EachMemberEquals(_) | EachMemberIn(_) => expr,
            _ => {
                let fault = Diagnostic::error(node.span, "expected a condition");
                let help = "use Fn::Equals, Fn::And, Fn::Or or Fn::Not, or name another with `Condition`";
                self.reader.faults.push(fault.with_help(help));
                Expr { kind: Invalid, ..expr }
            }
        }
    }

    fn is_function(&self, key: &str) -> bool {
        key == "Ref"
            || key.starts_with("Fn::")
            || (key == "Condition" && self.reader.place != ExprContext::Data)
    }

    fn entries(&mut self, pairs: &[Pair]) -> Vec<MapEntry> {
        let mut entries = Vec::with_capacity(pairs.len());
        for pair in pairs {
            if self.reader.refuse_macro(pair) {
                continue;
            }
            if pair.key.starts_with("Fn::") {
                let message =
                    format!("`{}` has other keys beside it, so it is data and not a function", pair.key);
                self.reader.faults.push(Diagnostic::warning(pair.key_span, message));
            }
            entries.push(MapEntry {
                key: pair.key.to_string(),
                key_span: pair.key_span,
                value: self.expr(&pair.value),
            });
        }
        entries
    }

    /// A tag that resembles no function is not named, as it may be a password that starts with `!`.
    fn unknown_function(&self, pair: &Pair) -> Diagnostic {
        let written = self.reader.source.get(pair.key_span.range()).unwrap_or_default();
        let named = || Diagnostic::error(pair.key_span, format!("unknown function `{}`", pair.key));
        match nearest_function(&pair.key) {
            Some(name) => named().with_help(format!("did you mean `{name}`?")),
            // A transform writes each tag out in full.
            None if written.starts_with('!') || self.reader.is_transformed => {
                Diagnostic::error(pair.key_span, "unknown function or tag")
                    .with_help("put text that starts with `!` in quotes")
            }
            None => named(),
        }
    }

    fn function(&mut self, pair: &Pair) -> ExprKind {
        let Some((name, takes)) = FUNCTIONS.iter().find(|(name, _)| **name == *pair.key) else {
            if !self.reader.refuse_macro(pair) {
                let fault = self.unknown_function(pair);
                self.reader.faults.push(fault);
            }
            return ExprKind::Invalid;
        };
        let name = name.trim_start_matches("Fn::");
        if !self.is_allowed_here(name, pair.key_span) {
            return ExprKind::Invalid;
        }
        self.call(name, &pair.value).unwrap_or_else(|| {
            self.reader.fault(pair.key_span, format!("{} takes {takes}", pair.key));
            ExprKind::Invalid
        })
    }

    fn is_allowed_here(&mut self, name: &str, span: Span) -> bool {
        let refusal = match name {
            "Length" | "ToJsonString" => {
                self.reader.require_extensions(span, &format!("Fn::{name}"));
                return true;
            }
            "Contains" | "EachMemberEquals" | "EachMemberIn" | "RefAll" | "ValueOf" | "ValueOfAll"
                if self.reader.place != ExprContext::Rule =>
            {
                "can only be used in Rules"
            }
            "GetAtt" | "ImportValue" | "GetStackOutput" if self.reader.place != ExprContext::Data => {
                "cannot be used in Conditions or Rules"
            }
            _ => return true,
        };
        self.reader.fault(span, format!("Fn::{name} {refusal}"));
        false
    }

    /// `None` if the argument has the wrong shape.
    fn call(&mut self, name: &str, argument: &Node) -> Option<ExprKind> {
        use ExprKind::*;
        let of_two: Option<fn(_) -> _> = match name {
            "Join" => Some(Join),
            "Split" => Some(Split),
            "Select" => Some(Select),
            "Equals" => Some(Equals),
            "Contains" => Some(Contains),
            "EachMemberEquals" => Some(EachMemberEquals),
            "EachMemberIn" => Some(EachMemberIn),
            "ValueOf" => Some(ValueOf),
            "ValueOfAll" => Some(ValueOfAll),
            _ => None,
        };
        if let Some(function) = of_two {
            return self.arguments(argument.as_list()?).map(function);
        }
        match name {
            "Ref" => Some(self.name(argument, "the name in a Ref").map_or(Invalid, reference)),
            "Condition" => Some(self.name(argument, "a condition's name").map_or(Invalid, Condition)),
            "GetAtt" => self.get_att(argument),
            "Sub" => self.sub(argument),
            "FindInMap" => self.find_in_map(argument.as_list()?),
            "Cidr" => self.arguments(argument.as_list()?).map(Cidr),
            "GetStackOutput" => self.get_stack_output(argument),
            "If" => self.branches(argument.as_list()?),
            "And" => self.tests(argument, 2..=10).map(And),
            "Or" => self.tests(argument, 2..=10).map(Or),
            "Not" => self.tests(argument, 1..=1)?.pop().map(Box::new).map(Not),
            "GetAZs" if argument.is_null() => {
                Some(GetAzs(Box::new(Expr { span: argument.span, kind: Text("".into()) })))
            }
            "GetAZs" => self.single(argument).map(GetAzs),
            "Base64" => self.single(argument).map(Base64),
            "ImportValue" => self.single(argument).map(ImportValue),
            "RefAll" => self.single(argument).map(RefAll),
            _ if argument.as_list().is_none() && argument.as_map().is_none() => None,
            "Length" => Some(Length(Box::new(self.expr(argument)))),
            _ => Some(ToJsonString(Box::new(self.expr(argument)))),
        }
    }

    fn single(&mut self, argument: &Node) -> Option<Box<Expr>> {
        (argument.as_list().is_none() && !argument.is_null()).then(|| Box::new(self.expr(argument)))
    }

    fn arguments<const N: usize>(&mut self, items: &[Node]) -> Option<Box<[Expr; N]>> {
        if items.iter().any(Node::is_null) {
            return None;
        }
        items.iter().map(|item| self.expr(item)).collect::<Box<[_]>>().try_into().ok()
    }

    fn tests(&mut self, argument: &Node, count: std::ops::RangeInclusive<usize>) -> Option<Vec<Expr>> {
        let items = argument.as_list().filter(|items| count.contains(&items.len()))?;
        Some(items.iter().map(|item| self.test(item)).collect())
    }

    fn branches(&mut self, items: &[Node]) -> Option<ExprKind> {
        let [name, then, otherwise] = items else { return None };
        let (then, otherwise) = (self.expr(then), self.expr(otherwise));
        Some(self.name(name, "the condition's name in Fn::If").map_or(ExprKind::Invalid, |condition| {
            ExprKind::If(Box::new(Branches { condition, condition_span: name.span, then, otherwise }))
        }))
    }

    fn get_att(&mut self, argument: &Node) -> Option<ExprKind> {
        const WHAT: &str = "the resource's name in Fn::GetAtt";
        let (resource, attribute) = match argument.as_list() {
            None if argument.as_map().is_some() && self.reader.extensions => {
                let Some(dotted) = self.name(argument, WHAT) else { return Some(ExprKind::Invalid) };
                return dotted_attribute(&dotted, argument.span);
            }
            None => return dotted_attribute(argument.scalar()?, argument.span),
            Some([dotted]) => return dotted_attribute(dotted.scalar()?, dotted.span),
            Some([resource, attribute]) => (resource, self.single(attribute)?),
            Some(parts) => {
                let parts: Vec<_> = parts.iter().map(Node::scalar).collect::<Option<_>>()?;
                return dotted_attribute(&parts.join("."), argument.span);
            }
        };
        let Some(resource) = self.name(resource, WHAT) else { return Some(ExprKind::Invalid) };
        (!resource.is_empty() && attribute.literal() != Some(""))
            .then_some(ExprKind::GetAtt { resource, attribute })
    }

    fn find_in_map(&mut self, items: &[Node]) -> Option<ExprKind> {
        let default = match items.split_at_checked(3)?.1 {
            [] => None,
            [options] if options.as_map()?.len() == 1 => {
                Some(Box::new(self.expr(options.get("DefaultValue")?)))
            }
            _ => return None,
        };
        Some(ExprKind::FindInMap { keys: self.arguments(&items[..3])?, default })
    }

    fn get_stack_output(&mut self, argument: &Node) -> Option<ExprKind> {
        let pairs = argument.as_map()?;
        let keys = ["StackName", "OutputName", "Region", "RoleArn"];
        let [stack, output, ..] = self.reader.fields(argument, "Fn::GetStackOutput", keys);
        stack.and(output).map(|_| ExprKind::GetStackOutput(self.entries(pairs)))
    }

    fn sub(&mut self, argument: &Node) -> Option<ExprKind> {
        let (text, variables) = match argument.as_list() {
            None => (argument, Vec::new()),
            Some([text]) => (text, Vec::new()),
            Some([text, variables]) => (text, self.entries(variables.as_map()?)),
            Some(_) => return None,
        };
        let parts = self.sub_parts(text.scalar()?, text.span, &variables);
        Some(ExprKind::Sub(Box::new(Sub { text_span: text.span, parts, variables })))
    }

    fn sub_parts(&mut self, mut rest: &str, whole: Span, variables: &[MapEntry]) -> Vec<SubPart> {
        let indices: HashMap<_, _> =
            variables.iter().enumerate().map(|(at, entry)| (&*entry.key, at)).collect();
        let (mut parts, mut text, mut unsearched) = (Vec::new(), String::new(), whole);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(escaped) = after.strip_prefix('!') {
                text.extend([before, "${"]);
                rest = escaped;
                continue;
            }
            let Some((written, after)) = after.split_once('}') else { break };
            text.push_str(before);
            if !text.is_empty() {
                parts.push(SubPart::Text(std::mem::take(&mut text)));
            }
            let placeholder = &rest[before.len()..rest.len() - after.len()];
            let span = self.find_in_source(placeholder, &mut unsearched).unwrap_or(whole);
            parts.push(match indices.get(written.trim()) {
                Some(&at) => SubPart::Variable(at),
                None => SubPart::Reference(Expr { span, kind: self.placeholder(written.trim(), span) }),
            });
            rest = after;
        }
        text.push_str(rest);
        parts.extend((!text.is_empty()).then_some(SubPart::Text(text)));
        parts
    }

    fn placeholder(&mut self, name: &str, span: Span) -> ExprKind {
        let well_formed =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.:-".contains(c));
        let kind = match well_formed {
            true if name.contains('.') => dotted_attribute(name, span),
            true => Some(reference(name.into())),
            false => None,
        };
        kind.unwrap_or_else(|| {
            let fault = Diagnostic::error(span, "this is not a valid variable of Fn::Sub");
            self.reader.faults.push(fault.with_help("write `${!…}` to get the text `${…}`"));
            ExprKind::Invalid
        })
    }

    /// A string's escapes and indentation are gone, so a placeholder is looked for in the source.
    /// One miss ends the search, which keeps it linear.
    fn find_in_source(&self, placeholder: &str, unsearched: &mut Span) -> Option<Span> {
        let range = std::mem::take(unsearched).range();
        let start = range.start + self.reader.source.get(range.clone())?.find(placeholder)?;
        *unsearched = Span::new(start + placeholder.len(), range.end);
        Some(Span::new(start, start + placeholder.len()))
    }
}

fn reference(name: std::sync::Arc<str>) -> ExprKind {
    if &*name == "AWS::NoValue" { ExprKind::NoValue } else { ExprKind::Ref(name) }
}

fn dotted_attribute(dotted: &str, span: Span) -> Option<ExprKind> {
    let (resource, attribute) = dotted.split_once('.').filter(|(a, b)| !a.is_empty() && !b.is_empty())?;
    let attribute = Box::new(Expr { span, kind: ExprKind::Text(attribute.into()) });
    Some(ExprKind::GetAtt { resource: resource.into(), attribute })
}
