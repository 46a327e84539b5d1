//! Expands `Fn::ForEach`, from tree to tree.

use std::collections::HashMap;
use std::sync::Arc;

use super::reader::Lowering;
use super::sections::MAX_MEMBERS;
use super::tree::weight;
use super::{Diagnostic, Node, NodeKind, Pair, Span};

pub(super) const MAX_EXPANDED_VALUES: usize = 5_000_000;
const LOOP_PREFIX: &str = "Fn::ForEach";

/// The identifiers of the enclosing loops with their current items, outermost first.
type Bindings = Vec<(String, Arc<str>)>;

/// What a string is for, which decides whether identifiers in it are replaced.
#[derive(Clone, Copy, PartialEq)]
enum StringRole {
    Data,
    Name,
}

/// What one pair of a map expands to.
struct Size {
    keys: usize,
    values: usize,
}

/// Unwinds an expansion that has passed the limit.
struct OverLimit;

impl Lowering<'_, '_> {
    pub fn expand_loops(&mut self, section: &Node) -> Node {
        if !has_loop(section) {
            return section.clone();
        }
        let within = self.forecast(section);
        within.and_then(|()| self.expand(section, StringRole::Data, &mut Vec::new())).unwrap_or_else(
            |OverLimit| {
                self.reader.incomplete = true;
                Node { span: section.span, kind: NodeKind::Null }
            },
        )
    }

    /// Refuses, without building anything, what is certain to pass a limit.
    fn forecast(&mut self, section: &Node) -> Result<(), OverLimit> {
        let mut members = 0_usize;
        let mut values = self.reader.expanded_values;
        for pair in section.as_map().unwrap_or_default() {
            let least = self.least_size(pair, &mut Vec::new());
            (members, values) = (members.saturating_add(least.keys), values.saturating_add(least.values));
            if values > MAX_EXPANDED_VALUES {
                return self.charge(MAX_EXPANDED_VALUES + 1, pair.key_span);
            }
            self.count_members(members, pair.key_span)?;
        }
        Ok(())
    }

    fn count_members(&mut self, members: usize, span: Span) -> Result<(), OverLimit> {
        if members <= MAX_MEMBERS {
            return Ok(());
        }
        self.reader.fault(span, format!("Fn::ForEach takes a map past the limit of {MAX_MEMBERS} members"));
        Err(OverLimit)
    }

    fn least_size<'n>(&mut self, pair: &'n Pair, identifiers: &mut Vec<&'n str>) -> Size {
        let Some((identifier, collection, body)) = loop_parts(pair) else {
            return Size { keys: 1, values: self.least_values(&pair.value, identifiers) };
        };
        let turns = self.least_turns(collection, identifiers);
        identifiers.push(identifier);
        let turn = body.iter().fold(Size { keys: 0, values: 1 }, |sum, pair| {
            let size = self.least_size(pair, identifiers);
            Size { keys: sum.keys.saturating_add(size.keys), values: sum.values.saturating_add(size.values) }
        });
        identifiers.pop();
        Size { keys: turn.keys.saturating_mul(turns), values: turn.values.saturating_mul(turns) }
    }

    fn least_values<'n>(&mut self, node: &'n Node, identifiers: &mut Vec<&'n str>) -> usize {
        let own = if identifiers.is_empty() { 0 } else { node.scalar().map_or(1, weight) };
        match &node.kind {
            NodeKind::List(items) => {
                items.iter().map(|item| self.least_values(item, identifiers)).fold(own, usize::saturating_add)
            }
            // It may turn into one item.
            NodeKind::Map(_) if node.get("Ref").is_some() => own,
            NodeKind::Map(pairs) => pairs
                .iter()
                .map(|pair| self.least_size(pair, identifiers).values)
                .fold(own, usize::saturating_add),
            _ => own,
        }
    }

    /// A collection that an outer loop's item decides may be empty, unless it is written as a list.
    fn least_turns(&mut self, collection: &Node, identifiers: &[&str]) -> usize {
        let mut varies = false;
        collection.each_leaf(&mut |leaf| {
            let mut words = leaf.scalar().unwrap_or_default().split(['{', '}']);
            varies |= words.any(|word| identifiers.contains(&word));
        });
        if varies {
            let is_certain = |item: &&Node| item.scalar().is_some() || item.get("Fn::Sub").is_some();
            return collection.as_list().unwrap_or_default().iter().filter(is_certain).count();
        }
        // The expansion reports any fault in it.
        let faults = self.reader.faults.len();
        let items = self.items(collection);
        self.reader.faults.truncate(faults);
        items.map_or(0, |items| items.len())
    }

    fn charge(&mut self, values: usize, span: Span) -> Result<(), OverLimit> {
        let was_within = self.reader.expanded_values <= MAX_EXPANDED_VALUES;
        self.reader.expanded_values += values;
        if self.reader.expanded_values <= MAX_EXPANDED_VALUES {
            return Ok(());
        }
        if was_within {
            self.reader
                .fault(span, format!("Fn::ForEach expands past the limit of {MAX_EXPANDED_VALUES} values"));
        }
        Err(OverLimit)
    }

    fn expand(&mut self, node: &Node, role: StringRole, bindings: &mut Bindings) -> Result<Node, OverLimit> {
        if !bindings.is_empty() {
            self.charge(node.scalar().map_or(1, weight), node.span)?;
        }
        let kind = match &node.kind {
            NodeKind::Text(text) if role == StringRole::Name => {
                NodeKind::Text(self.fill(text, node.span, bindings)?)
            }
            NodeKind::List(items) => NodeKind::List(
                items.iter().map(|item| self.expand(item, role, bindings)).collect::<Result<_, _>>()?,
            ),
            NodeKind::Map(pairs) => match referenced_item(pairs, bindings) {
                Some(item) => {
                    self.charge(weight(item), node.span)?;
                    NodeKind::Text(item.clone())
                }
                None => {
                    let mut expanded = Vec::with_capacity(pairs.len());
                    self.expand_pairs(pairs, bindings, &mut expanded)?;
                    self.drop_collisions(&mut expanded);
                    NodeKind::Map(expanded.into())
                }
            },
            other => other.clone(),
        };
        Ok(Node { span: node.span, kind })
    }

    fn expand_pairs(
        &mut self,
        pairs: &[Pair],
        bindings: &mut Bindings,
        out: &mut Vec<Pair>,
    ) -> Result<(), OverLimit> {
        for pair in pairs {
            if pair.key.starts_with(LOOP_PREFIX) {
                self.expand_loop(pair, bindings, out)?;
                continue;
            }
            let value = match &*pair.key {
                "Fn::Sub" | "Fn::If" => self.expand_with_leading_name(&pair.value, bindings)?,
                "Ref" | "Fn::GetAtt" | "Fn::FindInMap" | "Condition" | "DependsOn" => {
                    self.expand(&pair.value, StringRole::Name, bindings)?
                }
                _ => self.expand(&pair.value, StringRole::Data, bindings)?,
            };
            out.push(Pair {
                key: self.fill(&pair.key, pair.key_span, bindings)?,
                key_span: pair.key_span,
                value,
            });
        }
        Ok(())
    }

    fn expand_with_leading_name(
        &mut self,
        argument: &Node,
        bindings: &mut Bindings,
    ) -> Result<Node, OverLimit> {
        let Some(items) = argument.as_list() else {
            return self.expand(argument, StringRole::Name, bindings);
        };
        let roles = std::iter::once(StringRole::Name).chain(std::iter::repeat(StringRole::Data));
        let items = items.iter().zip(roles).map(|(item, role)| self.expand(item, role, bindings));
        Ok(Node { span: argument.span, kind: NodeKind::List(items.collect::<Result<_, _>>()?) })
    }

    fn expand_loop(
        &mut self,
        pair: &Pair,
        bindings: &mut Bindings,
        out: &mut Vec<Pair>,
    ) -> Result<(), OverLimit> {
        self.reader.require_extensions(pair.key_span, LOOP_PREFIX);
        let Some((identifier, collection, body)) = loop_parts(pair) else {
            let message = "a loop is written `Fn::ForEach::Name: [identifier, collection, map]`";
            self.reader.fault(pair.key_span, message);
            self.reader.incomplete = true;
            return self.charge(FAULT_WEIGHT, pair.key_span);
        };
        let collection = self.expand(collection, StringRole::Data, bindings)?;
        let Some(items) = self.items(&collection) else {
            self.reader.incomplete = true;
            return self.charge(FAULT_WEIGHT, pair.key_span);
        };
        for item in items {
            self.charge(weight(&item), pair.key_span)?;
            bindings.push((identifier.to_owned(), item));
            self.expand_pairs(body, bindings, out)?;
            bindings.pop();
            self.count_members(out.len(), pair.key_span)?;
        }
        Ok(())
    }

    fn items(&mut self, collection: &Node) -> Option<Vec<Arc<str>>> {
        const WHAT: &str = "the collection of Fn::ForEach";
        let value = self.constant(collection, WHAT)?;
        let items =
            value.as_list().and_then(|items| items.iter().map(|item| item.scalar().map(Arc::from)).collect());
        if items.is_none() {
            self.reader.fault(collection.span, format!("{WHAT} must be a list of strings"));
        }
        items
    }

    /// Replaces `${identifier}` by its item, and `&{identifier}` by the item's letters and digits.
    fn fill(&mut self, text: &Arc<str>, span: Span, bindings: &Bindings) -> Result<Arc<str>, OverLimit> {
        if bindings.is_empty() {
            return Ok(text.clone());
        }
        self.charge(text.len() / 64, span)?;
        if !text.contains('{') {
            return Ok(text.clone());
        }
        let mut filled = String::new();
        for piece in text.split_inclusive('}') {
            let placeholder = piece.strip_suffix('}').and_then(|open| open.rsplit_once('{'));
            let Some((before, item)) = placeholder
                .filter(|(before, _)| before.ends_with(['$', '&']))
                .and_then(|(before, name)| Some((before, item_of(name, bindings)?)))
            else {
                filled.push_str(piece);
                continue;
            };
            self.charge(weight(item), span)?;
            filled.push_str(&before[..before.len() - 1]);
            filled.extend(item.chars().filter(|c| before.ends_with('$') || c.is_ascii_alphanumeric()));
        }
        Ok(filled.into())
    }

    fn drop_collisions(&mut self, pairs: &mut Vec<Pair>) {
        let mut seen = HashMap::with_capacity(pairs.len());
        let mut reported = None;
        pairs.retain(|pair| {
            let Some(first) = seen.insert(pair.key.clone(), pair.key_span) else { return true };
            if reported.replace(pair.key_span) != Some(pair.key_span) {
                let message = format!("Fn::ForEach makes the key `{}` more than once", pair.key);
                self.reader
                    .faults
                    .push(Diagnostic::error(pair.key_span, message).with_related(first, "also made"));
            }
            false
        });
    }
}

/// A faulty inner loop is reported on each turn of the outer ones, so it counts for many values.
const FAULT_WEIGHT: usize = 100;

fn has_loop(node: &Node) -> bool {
    match &node.kind {
        NodeKind::List(items) => items.iter().any(has_loop),
        NodeKind::Map(pairs) => {
            pairs.iter().any(|pair| pair.key.starts_with(LOOP_PREFIX) || has_loop(&pair.value))
        }
        _ => false,
    }
}

fn loop_parts(pair: &Pair) -> Option<(&str, &Node, &[Pair])> {
    pair.key.strip_prefix(LOOP_PREFIX)?.strip_prefix("::").filter(|name| !name.is_empty())?;
    let [identifier, collection, body] = pair.value.as_list()? else { return None };
    Some((identifier.scalar()?, collection, body.as_map()?))
}

fn item_of<'b>(name: &str, bindings: &'b Bindings) -> Option<&'b Arc<str>> {
    bindings.iter().rev().find(|(identifier, _)| identifier == name).map(|(_, item)| item)
}

/// The item, if the map is a Ref to a loop's identifier.
fn referenced_item<'b>(pairs: &[Pair], bindings: &'b Bindings) -> Option<&'b Arc<str>> {
    match pairs {
        [pair] if &*pair.key == "Ref" => item_of(pair.value.scalar()?, bindings),
        _ => None,
    }
}
