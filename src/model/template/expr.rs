//! Expressions: literals and the functions of the template language.

use std::sync::Arc;

use super::Span;

#[derive(Clone, Debug)]
pub struct Expr {
    pub span: Span,
    pub kind: ExprKind,
}

#[derive(Clone, Debug)]
pub struct MapEntry {
    pub key: String,
    pub key_span: Span,
    pub value: Expr,
}

/// A function's arguments are in the order in which a template writes them.
#[derive(Clone, Debug)]
pub enum ExprKind {
    Null,
    Bool(bool),
    Number(Arc<str>),
    Text(Arc<str>),
    List(Vec<Expr>),
    Map(Vec<MapEntry>),
    /// Something that could not be read, and has been reported.
    Invalid,
    NoValue,
    Ref(Arc<str>),
    GetAtt {
        resource: Arc<str>,
        attribute: Box<Expr>,
    },
    Sub(Box<Sub>),
    Join(Box<[Expr; 2]>),
    Split(Box<[Expr; 2]>),
    Select(Box<[Expr; 2]>),
    FindInMap {
        keys: Box<[Expr; 3]>,
        default: Option<Box<Expr>>,
    },
    Base64(Box<Expr>),
    Cidr(Box<[Expr; 3]>),
    GetAzs(Box<Expr>),
    ImportValue(Box<Expr>),
    GetStackOutput(Vec<MapEntry>),
    Length(Box<Expr>),
    ToJsonString(Box<Expr>),
    If(Box<Branches>),
    Condition(Arc<str>),
    Equals(Box<[Expr; 2]>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    Contains(Box<[Expr; 2]>),
    EachMemberEquals(Box<[Expr; 2]>),
    EachMemberIn(Box<[Expr; 2]>),
    RefAll(Box<Expr>),
    ValueOf(Box<[Expr; 2]>),
    ValueOfAll(Box<[Expr; 2]>),
}

#[derive(Clone, Debug)]
pub struct Branches {
    pub condition: Arc<str>,
    pub condition_span: Span,
    pub then: Expr,
    pub otherwise: Expr,
}

#[derive(Clone, Debug)]
pub struct Sub {
    pub text_span: Span,
    pub parts: Vec<SubPart>,
    pub variables: Vec<MapEntry>,
}

#[derive(Clone, Debug)]
pub enum SubPart {
    Text(String),
    /// An index into [`Sub::variables`].
    Variable(usize),
    /// `${Name}` as a Ref, or `${Name.Attribute}` as a GetAtt.
    Reference(Expr),
}

impl Expr {
    /// A literal scalar as a string.
    pub fn literal(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Text(text) | ExprKind::Number(text) => Some(text),
            ExprKind::Bool(flag) => Some(if *flag { "true" } else { "false" }),
            _ => None,
        }
    }

    /// The spans of the key and of the value nearest to a path of keys and indices below this one.
    pub fn locate(&self, path: &[String]) -> (Span, Span) {
        self.follow(self.span, path).1
    }

    /// Also says how many steps of the path were left, so that the better branch of an If wins.
    fn follow(&self, key: Span, path: &[String]) -> (usize, (Span, Span)) {
        let deeper = path.split_first().and_then(|(step, rest)| match &self.kind {
            ExprKind::Map(entries) => {
                let entry = entries.iter().find(|entry| entry.key == *step)?;
                Some(entry.value.follow(entry.key_span, rest))
            }
            ExprKind::List(items) => {
                let mut present = items.iter().filter(|item| !matches!(item.kind, ExprKind::NoValue));
                let item = present.nth(step.parse().ok()?)?;
                Some(item.follow(item.span, rest))
            }
            ExprKind::If(branches) => {
                let found = [&branches.then, &branches.otherwise].map(|branch| branch.follow(key, path));
                found.into_iter().filter(|(left, _)| *left < path.len()).min_by_key(|(left, _)| *left)
            }
            _ => None,
        });
        deeper.unwrap_or((path.len(), (key, self.span)))
    }

    /// Visits the expressions directly inside this one.
    pub fn each_child<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        use ExprKind::*;
        match &self.kind {
            Null | Bool(_) | Number(_) | Text(_) | Invalid | NoValue | Ref(_) | Condition(_) => {}
            List(items) | And(items) | Or(items) => items.iter().for_each(visit),
            Map(entries) | GetStackOutput(entries) => entries.iter().for_each(|entry| visit(&entry.value)),
            GetAtt { attribute: one, .. } | Base64(one) | GetAzs(one) | ImportValue(one) => visit(one),
            Length(one) | ToJsonString(one) | Not(one) | RefAll(one) => visit(one),
            Join(two) | Split(two) | Select(two) | Equals(two) | Contains(two) => two.iter().for_each(visit),
            EachMemberEquals(two) | EachMemberIn(two) | ValueOf(two) | ValueOfAll(two) => {
                two.iter().for_each(visit);
            }
            Cidr(three) => three.iter().for_each(visit),
            FindInMap { keys, default } => keys.iter().chain(default.as_deref()).for_each(visit),
            If(branches) => [&branches.then, &branches.otherwise].into_iter().for_each(visit),
            Sub(sub) => {
                sub.variables.iter().for_each(|entry| visit(&entry.value));
                for part in &sub.parts {
                    if let SubPart::Reference(reference) = part {
                        visit(reference);
                    }
                }
            }
        }
    }
}
