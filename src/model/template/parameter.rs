//! A parameter's declaration: its type, default and constraints.

use indexmap::IndexMap;

use super::{Diagnostic, Node, NodeKind, Pair, Reader, Span, did_you_mean};

const AWS_TYPES: &[&str] = &[
    "AWS::EC2::AvailabilityZone::Name",
    "AWS::EC2::Image::Id",
    "AWS::EC2::Instance::Id",
    "AWS::EC2::KeyPair::KeyName",
    "AWS::EC2::SecurityGroup::GroupName",
    "AWS::EC2::SecurityGroup::Id",
    "AWS::EC2::Subnet::Id",
    "AWS::EC2::Volume::Id",
    "AWS::EC2::VPC::Id",
    "AWS::Route53::HostedZone::Id",
    "AWS::SSM::Parameter::Name",
];

#[derive(Clone, Debug)]
pub struct Parameter {
    pub span: Span,
    pub parameter_type: ParameterType,
    pub no_echo: bool,
    pub default: Option<(String, Span)>,
    /// The scalars of Default and AllowedValues.
    pub default_spans: Vec<Span>,
    pub constraints: ParameterConstraints,
}

impl Parameter {
    /// Whether its argument names an SSM parameter, which holds the value.
    pub fn is_ssm(&self) -> bool {
        self.parameter_type.from_ssm
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ParameterType {
    pub item: ItemType,
    pub is_list: bool,
    pub from_ssm: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ItemType {
    #[default]
    Text,
    Number,
    Aws(&'static str),
}

#[derive(Clone, Debug, Default)]
pub struct ParameterConstraints {
    pub allowed_values: Option<Vec<String>>,
    pub allowed_pattern: Option<(String, Span)>,
    pub min_length: Option<usize>,
    pub max_length: Option<usize>,
    pub min_value: Option<f64>,
    pub max_value: Option<f64>,
    pub description: Option<String>,
}

impl ParameterType {
    fn parse(name: &str) -> Option<Self> {
        fn inside<'a>(name: &'a str, opening: &str) -> Option<&'a str> {
            name.strip_prefix(opening)?.strip_suffix('>')
        }
        let stored = inside(name, "AWS::SSM::Parameter::Value<");
        let name = stored.unwrap_or(name);
        let listed = if name == "CommaDelimitedList" { Some("String") } else { inside(name, "List<") };
        let item = match listed.unwrap_or(name) {
            "String" => ItemType::Text,
            "Number" => ItemType::Number,
            other => ItemType::Aws(AWS_TYPES.iter().find(|known| **known == other)?),
        };
        Some(Self { item, is_list: listed.is_some(), from_ssm: stored.is_some() })
    }
}

const KEYS: [&str; 11] = [
    "Type",
    "Default",
    "NoEcho",
    "Description",
    "ConstraintDescription",
    "AllowedValues",
    "AllowedPattern",
    "MinLength",
    "MaxLength",
    "MinValue",
    "MaxValue",
];

/// Whether a declaration is no map, or holds one, which none can.
pub(super) fn is_misshapen(declaration: &Node) -> bool {
    declaration.as_map().is_none_or(|pairs| pairs.iter().any(|pair| pair.value.as_map().is_some()))
}

/// Whether a declaration's argument names an SSM parameter.
pub fn is_from_ssm(declaration: &Node) -> bool {
    declaration
        .get("Type")
        .and_then(Node::scalar)
        .and_then(ParameterType::parse)
        .is_some_and(|it| it.from_ssm)
}

/// Anything but a plain `false` counts, so that a mistyped flag does not expose a secret.
pub(super) fn is_no_echo(declaration: &Node) -> bool {
    let is_false = |flag: &Node| flag.scalar().is_some_and(|flag| flag.eq_ignore_ascii_case("false"));
    let pairs = declaration.as_map().unwrap_or_default();
    pairs.iter().any(|pair| pair.key.eq_ignore_ascii_case("NoEcho") && !is_false(&pair.value))
}

/// An unknown key may be a misspelt Default, so its value counts too.
pub(super) fn value_spans(declaration: &Node) -> Vec<Span> {
    let holds_values = |key: &str| matches!(key, "Default" | "AllowedValues") || !KEYS.contains(&key);
    let mut spans = Vec::new();
    for pair in declaration.as_map().unwrap_or_default().iter().filter(|pair| holds_values(&pair.key)) {
        pair.value.each_leaf(&mut |leaf| {
            spans.extend(leaf.scalar().filter(|text| !text.is_empty()).map(|_| leaf.span))
        });
    }
    spans
}

impl Reader<'_> {
    pub fn parameters(&mut self, section: Option<&Node>) -> IndexMap<String, Parameter> {
        let pairs = section.map_or(&[][..], |section| self.pairs(section, "Parameters"));
        pairs.iter().map(|pair| (pair.key.to_string(), self.parameter(pair))).collect()
    }

    fn parameter(&mut self, pair: &Pair) -> Parameter {
        self.check_logical_id(pair, "parameter");
        let [kind, default, no_echo, about, explanation, allowed, pattern, shortest, longest, least, most] =
            self.fields(&pair.value, "a parameter", KEYS);
        if let Some(flag) = no_echo
            && !flag.scalar().is_some_and(|flag| matches!(&*flag.to_lowercase(), "true" | "false"))
        {
            self.fault(flag.span, "NoEcho must be true or false");
        }
        self.description(about);
        let constraints = ParameterConstraints {
            allowed_values: allowed.and_then(|node| self.allowed_values(node)),
            allowed_pattern: pattern.and_then(|node| Some((self.text(node, "AllowedPattern")?, node.span))),
            min_length: self.number(shortest, "MinLength must be a whole number"),
            max_length: self.number(longest, "MaxLength must be a whole number"),
            min_value: self.number(least, "MinValue must be a number"),
            max_value: self.number(most, "MaxValue must be a number"),
            description: explanation.and_then(|node| self.text(node, "ConstraintDescription")),
        };
        Parameter {
            span: pair.key_span,
            parameter_type: self.parameter_type(pair, kind).unwrap_or_default(),
            no_echo: is_no_echo(&pair.value),
            default: default.and_then(|node| Some((self.default(node)?, node.span))),
            default_spans: value_spans(&pair.value),
            constraints,
        }
    }

    /// A list is refused and still read, so that the parameter does not seem to lack a value as well.
    fn default(&mut self, node: &Node) -> Option<String> {
        if let Some(text) = node.scalar() {
            return Some(text.to_owned());
        }
        let help = match node.kind {
            NodeKind::List(_) => "write a list as one string with commas, such as \"a,b\"",
            NodeKind::Null => "write \"\" for an empty string",
            _ => "a function cannot be used here; choose the value with a condition where it is used",
        };
        self.faults.push(Diagnostic::error(node.span, "Default must be a string").with_help(help));
        Some(node.as_list()?.iter().filter_map(Node::scalar).collect::<Vec<_>>().join(","))
    }

    fn parameter_type(&mut self, pair: &Pair, node: Option<&Node>) -> Option<ParameterType> {
        let Some(node) = node else {
            self.fault(pair.key_span, format!("parameter `{}` has no Type", pair.key));
            return None;
        };
        let name = self.text(node, "Type")?;
        let parsed = ParameterType::parse(&name);
        if parsed.is_none() {
            let common = ["String", "Number", "List<Number>", "CommaDelimitedList"];
            let plain =
                common.iter().chain(AWS_TYPES).flat_map(|item| [item.to_string(), format!("List<{item}>")]);
            let all = plain.flat_map(|kind| [format!("AWS::SSM::Parameter::Value<{kind}>"), kind]);
            let help = did_you_mean(&name, all.filter(|kind| ParameterType::parse(kind).is_some()))
                .unwrap_or_else(|| format!("the common types are {}", common.join(", ")));
            self.faults.push(
                Diagnostic::error(node.span, format!("unknown parameter type `{name}`")).with_help(help),
            );
        }
        parsed
    }

    fn allowed_values(&mut self, node: &Node) -> Option<Vec<String>> {
        if node.as_list().is_none() {
            self.fault(node.span, "AllowedValues must be a list");
        }
        node.as_list()?.iter().map(|item| self.text(item, "each of AllowedValues")).collect()
    }

    fn number<T: std::str::FromStr>(&mut self, node: Option<&Node>, complaint: &str) -> Option<T> {
        let node = node?;
        let number = node.scalar().and_then(|digits| digits.parse().ok());
        if number.is_none() {
            self.fault(node.span, complaint);
        }
        number
    }
}
