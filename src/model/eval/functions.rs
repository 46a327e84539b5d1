//! The functions that compute or look up data.

use base64::Engine;

use super::evaluator::{Evaluator, derived, invalid, is_unknown, pending, spelling};
use super::{Pseudo, Source, cidr};
use crate::model::lookup::Lookup;
use crate::model::template::{Diagnostic, Expr, ExprKind, MapEntry, Span, Sub, SubPart, did_you_mean};
use crate::model::value::Value;

const MOST_CANDIDATES: usize = 200;

impl Evaluator<'_> {
    /// Joins scalars. An unknown one is spelt in its place, and makes the whole unknown.
    pub fn concatenate(&mut self, pieces: &[&Value], span: Span) -> Value {
        let texts = pieces.iter().filter_map(|piece| spelling(piece));
        if !self.afford(texts.clone().map(str::len).sum(), span) {
            return invalid();
        }
        let text = texts.collect();
        let known = !pieces.iter().any(|piece| is_unknown(piece));
        derived(if known { Value::Text(text) } else { Value::Unknown(text) }, pieces)
    }

    pub fn sub(&mut self, sub: &Sub, span: Span) -> Value {
        const WHAT: &str = "a variable of Fn::Sub";
        let variable = |evaluator: &mut Self, expr: &Expr| {
            let value = evaluator.optional(expr).unwrap_or_else(|| Value::text(""));
            evaluator.require_scalar(value, expr.span, WHAT)
        };
        let variables: Vec<_> = sub.variables.iter().map(|entry| variable(self, &entry.value)).collect();
        let own = |part: &SubPart| match part {
            SubPart::Text(text) => Value::text(text),
            SubPart::Reference(reference) => variable(self, reference),
            SubPart::Variable(_) => Value::Null,
        };
        let values: Vec<_> = sub.parts.iter().map(own).collect();
        let pieces = sub.parts.iter().zip(&values).map(|(part, value)| match part {
            SubPart::Variable(at) => &variables[*at],
            _ => value,
        });
        self.concatenate(&pieces.collect::<Vec<_>>(), span)
    }

    pub fn join(&mut self, [delimiter, list]: &[Expr; 2], span: Span) -> Value {
        let delimiter = self.scalar(delimiter, "the delimiter of Fn::Join");
        let items = match self.list(list, "the second argument of Fn::Join") {
            Value::List(items) => items,
            unknown => return pending("Join", &[&delimiter, &unknown]),
        };
        let items: Vec<_> = items
            .into_iter()
            .map(|item| self.require_scalar(item, list.span, "each value in Fn::Join"))
            .collect();
        let pieces: Vec<_> = items.iter().flat_map(|item| [&delimiter, item]).skip(1).collect();
        self.concatenate(&pieces, span)
    }

    pub fn split(&mut self, [delimiter, text]: &[Expr; 2], span: Span) -> Value {
        let inputs = [
            &self.scalar(delimiter, "the delimiter of Fn::Split"),
            &self.scalar(text, "what Fn::Split splits"),
        ];
        match inputs.map(Value::scalar) {
            [Some(""), _] => self.fault(delimiter.span, "the delimiter of Fn::Split cannot be empty"),
            [Some(delimiter), Some(text)] => {
                if !self.afford(text.len() + text.split(delimiter).count() * size_of::<Value>(), span) {
                    return invalid();
                }
                derived(Value::List(text.split(delimiter).map(Value::text).collect()), &inputs)
            }
            _ => pending("Split", &inputs),
        }
    }

    pub fn select(&mut self, [index, list]: &[Expr; 2], span: Span) -> Option<Value> {
        let position = self.scalar(index, "the index of Fn::Select");
        let at = position.scalar().map(|digits| digits.trim().parse::<usize>());
        // A written list keeps its positions: NoValue can be selected, and does not shift the rest.
        let mut items: Vec<_> = match &list.kind {
            ExprKind::List(items) => items.iter().map(|item| self.optional(item)).collect(),
            _ => match self.list(list, "the second argument of Fn::Select") {
                Value::List(items) => items.into_iter().map(Some).collect(),
                _ if matches!(at, Some(Err(_))) => Vec::new(),
                unknown => return Some(pending("Select", &[&position, &unknown])),
            },
        };
        Some(match at {
            None => {
                let items = Value::List(items.into_iter().map(Option::unwrap_or_default).collect());
                pending("Select", &[&position, &items])
            }
            Some(Err(_)) => {
                self.fault(index.span, "the index of Fn::Select must be a whole number, 0 or more")
            }
            Some(Ok(at)) if at < items.len() => derived(items.swap_remove(at)?, &[&position]),
            Some(Ok(_)) => self.fault(
                span,
                format!("Fn::Select has index {position}, but a list of length {}", items.len()),
            ),
        })
    }

    pub fn find_in_map(&mut self, keys: &[Expr; 3], default: Option<&Expr>, span: Span) -> Option<Value> {
        let bound = self.bound;
        let names = keys.each_ref().map(|key| self.scalar(key, "each key of Fn::FindInMap"));
        let inputs = names.each_ref();
        let fallback = default.map(|default| self.optional(default));
        let mut level = &bound.tables;
        for (depth, name) in names.iter().enumerate() {
            let Some(key) = name.scalar() else {
                let candidates = self.candidates(&names);
                let spelt = inputs.into_iter().chain([&candidates]).chain(fallback.iter().flatten());
                return Some(pending("FindInMap", &spelt.collect::<Vec<_>>()));
            };
            match (level.get(key), &fallback) {
                (Some(Value::Map(inner)), _) => level = inner,
                (Some(found), _) => return Some(derived(self.copy(found, span), &inputs)),
                // Binding has reported a written name that is not defined.
                (None, _) if depth == 0 && keys[0].literal().is_some() => break,
                (None, Some(fallback)) if depth > 0 => return Some(derived(fallback.clone()?, &inputs)),
                (None, _) => {
                    let message = match depth {
                        0 => format!("there is no mapping `{name}`"),
                        1 => format!("mapping `{}` has no key `{name}`", names[0]),
                        _ => format!("mapping `{}` has no key `{name}` under `{}`", names[0], names[1]),
                    };
                    let help =
                        did_you_mean(key, level.keys().take(MOST_CANDIDATES)).filter(|_| !name.has_secret());
                    return Some(
                        self.report(Diagnostic::error(keys[depth].span, message).with_optional_help(help)),
                    );
                }
            }
        }
        Some(invalid())
    }

    /// A digest of the values that unknown keys could select, so that a change to them changes the spelling.
    fn candidates(&self, names: &[Value; 3]) -> Value {
        use sha2::{Digest, Sha256};
        fn narrowed<'v>(level: &'v crate::model::value::Map, name: &Value) -> Vec<(&'v String, &'v Value)> {
            name.scalar()
                .map_or_else(|| level.iter().collect(), |key| level.get_key_value(key).into_iter().collect())
        }
        let mut digest = Sha256::new();
        for (table, rows) in narrowed(&self.bound.tables, &names[0]) {
            for (row, cells) in rows.as_map().map(|rows| narrowed(rows, &names[1])).unwrap_or_default() {
                for (cell, value) in
                    cells.as_map().map(|cells| narrowed(cells, &names[2])).unwrap_or_default()
                {
                    digest.update(format!("{table}\0{row}\0{cell}\0{value}\0"));
                }
            }
        }
        Value::Text(format!("#{}", const_hex::encode(&digest.finalize()[..4])))
    }

    pub fn base64(&mut self, text: &Expr, span: Span) -> Value {
        let input = self.scalar(text, "what Fn::Base64 encodes");
        match input.scalar() {
            Some(text) if !self.afford(text.len() / 3 * 4, span) => invalid(),
            Some(text) => {
                derived(Value::Text(base64::engine::general_purpose::STANDARD.encode(text)), &[&input])
            }
            None => pending("Base64", &[&input]),
        }
    }

    pub fn cidr(&mut self, arguments: &[Expr; 3], span: Span) -> Value {
        let values = arguments.each_ref().map(|argument| self.scalar(argument, "each argument of Fn::Cidr"));
        let inputs = values.each_ref();
        let [Some(block), Some(count), Some(bits)] = inputs.map(Value::scalar) else {
            return pending("Cidr", &inputs);
        };
        match cidr::subnets(block, count, bits) {
            Ok(subnets) => derived(
                self.copy(&Value::List(subnets.into_iter().map(Value::Text).collect()), span),
                &inputs,
            ),
            Err(reason) => self.fault(span, format!("Fn::Cidr {reason}")),
        }
    }

    pub fn length(&mut self, list: &Expr) -> Value {
        let list = self.list(list, "the argument of Fn::Length");
        match list.as_list() {
            Some(items) => Value::Number(items.len().to_string()),
            None => pending("Length", &[&list]),
        }
    }

    pub fn json_string(&mut self, content: &Expr) -> Value {
        let mut pieces = Vec::new();
        if !self.write_json(content, &mut pieces) {
            return self.fault(content.span, "Fn::ToJsonString takes a map or a list");
        }
        self.concatenate(&pieces.iter().collect::<Vec<_>>(), content.span)
    }

    /// Follows the expression and not its value, to keep keys in the template's order.
    /// Says whether there was anything to write.
    fn write_json(&mut self, expr: &Expr, pieces: &mut Vec<Value>) -> bool {
        let (members, [open, close]): (Vec<_>, _) = match &expr.kind {
            ExprKind::List(items) => (items.iter().map(|item| (None, item)).collect(), ["[", "]"]),
            ExprKind::Map(entries) => {
                (entries.iter().map(|entry| (Some(&entry.key), &entry.value)).collect(), ["{", "}"])
            }
            ExprKind::If(branches) if let Some(taken) = self.bound.condition(&branches.condition) => {
                return self.write_json(if taken { &branches.then } else { &branches.otherwise }, pieces);
            }
            _ => {
                let Some(value) = self.optional(expr) else { return false };
                let value = self.opened(value, expr.span);
                let json = value.clone().exposed().json_text();
                let piece = if value.has_unknown() { Value::Unknown(json) } else { Value::Text(json) };
                pieces.push(derived(piece, &[&value]));
                return true;
            }
        };
        pieces.push(Value::text(open));
        let first = pieces.len();
        for (key, member) in members {
            let before = pieces.len();
            let comma = if before == first { "" } else { "," };
            let key =
                key.map(|key| format!("{}:", serde_json::Value::from(key.as_str()))).unwrap_or_default();
            pieces.push(Value::Text(format!("{comma}{key}")));
            if !self.write_json(member, pieces) {
                pieces.truncate(before);
            }
        }
        pieces.push(Value::text(close));
        true
    }

    /// Lookups are recorded in the clear, so what names one cannot be a secret.
    pub fn lookup_name(&mut self, expr: &Expr, what: &str) -> Value {
        let name = self.scalar(expr, what);
        if name.has_secret() {
            self.fault(expr.span, format!("{what} cannot come from a sensitive value"))
        } else {
            name
        }
    }

    pub fn zones(&mut self, region: &Expr, span: Span) -> Value {
        let mut region = self.lookup_name(region, "the region of Fn::GetAZs");
        if region.scalar() == Some("") {
            region = self.read(Source::Pseudo(Pseudo::Region), span);
        }
        match region.scalar() {
            Some(region) => self.read(Source::Lookup(Lookup::Zones { region: region.to_owned() }), span),
            None => pending("GetAZs", &[&region]),
        }
    }

    pub fn import(&mut self, name: &Expr, span: Span) -> Value {
        let name = self.lookup_name(name, "the name in Fn::ImportValue");
        match name.scalar() {
            Some(name) => self.read(Source::Lookup(Lookup::Export { name: name.to_owned() }), span),
            None => pending("ImportValue", &[&name]),
        }
    }

    pub fn stack_output(&mut self, entries: &[MapEntry], span: Span) -> Value {
        let values = ["StackName", "OutputName", "Region", "RoleArn"].map(|key| {
            let expr = &entries.iter().find(|entry| entry.key == key)?.value;
            let value = self.optional(expr)?;
            Some(match self.require_scalar(value, expr.span, key) {
                Value::Secret(_) => {
                    self.fault(expr.span, format!("{key} cannot come from a sensitive value"))
                }
                value => value,
            })
        });
        if values.iter().flatten().any(is_unknown) {
            return pending("GetStackOutput", &values.iter().flatten().collect::<Vec<_>>());
        }
        let [Some(stack), Some(output), region, role_arn] = values.map(|value| Some(value?.to_string()))
        else {
            return self.fault(span, "Fn::GetStackOutput needs a StackName and an OutputName");
        };
        self.read(Source::Lookup(Lookup::StackOutput { stack, output, region, role_arn }), span)
    }
}
