//! Leads a fault in the result of a transform back to what the user wrote.

use super::{Diagnostic, Document, Node, NodeKind, Pair, Span};

fn covers(outer: Span, inner: Span) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

fn pair_at(node: &Node, span: Span) -> Option<&Pair> {
    node.as_map()?.iter().find(|pair| covers(pair.key_span, span) || covers(pair.value.span, span))
}

/// Dots do not count, as `!GetAtt A.B` is expanded to a list.
fn words(node: &Node) -> Vec<&str> {
    let mut words = Vec::new();
    node.each_leaf(&mut |leaf| words.extend(leaf.scalar().into_iter().flat_map(|text| text.split('.'))));
    words
}

/// The place in `written` that has the same path as `span` has in `expanded`, and the same key or value.
fn counterpart(expanded: &Node, written: &Node, span: Span) -> Option<Span> {
    match (&expanded.kind, &written.kind) {
        _ if span == expanded.span => {}
        (NodeKind::Map(_), NodeKind::Map(pairs)) => {
            let pair = pair_at(expanded, span)?;
            let own = pairs.iter().find(|own| own.key == pair.key)?;
            let is_key = covers(pair.key_span, span);
            return if is_key { Some(own.key_span) } else { counterpart(&pair.value, &own.value, span) };
        }
        (NodeKind::List(items), NodeKind::List(own)) => {
            let (item, own) = items.iter().zip(own.iter()).find(|(item, _)| covers(item.span, span))?;
            return counterpart(item, own, span);
        }
        _ => {}
    }
    (words(expanded) == words(written)).then_some(written.span)
}

/// The same for a property that a serverless resource has from `Globals`.
fn among_globals(expanded: &Node, written: &Node, span: Span) -> Option<Span> {
    let resource = pair_at(expanded.get("Resources")?, span)?;
    let kind = written.get("Resources")?.get(&resource.key)?.get("Type")?.scalar()?;
    let globals = written.get("Globals")?.get(kind.strip_prefix("AWS::Serverless::")?)?;
    counterpart(resource.value.get("Properties").filter(|it| covers(it.span, span))?, globals, span)
}

impl Document {
    /// A fault of this document with its places in `written`, unless the transform made what it is about.
    pub fn as_written(&self, written: &Self, fault: &Diagnostic) -> Option<Diagnostic> {
        let place = |span| {
            counterpart(&self.root, &written.root, span)
                .or_else(|| among_globals(&self.root, &written.root, span))
        };
        let related = match &fault.related {
            Some((span, label)) => Some((place(*span)?, label.clone())),
            None => None,
        };
        Some(Diagnostic { span: Some(place(fault.span?)?), related, ..fault.clone() })
    }
}
