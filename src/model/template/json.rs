//! Reads JSON directly, which is faster than reading it as YAML and follows JSON's own escapes.

use std::sync::Arc;

use super::tree::{Findings, MAX_DEPTH, Unreadable};
use super::{Node, NodeKind, Pair, Span};
use crate::model::value::is_json_number;

pub(super) fn parse(text: &str) -> Result<(Node, Findings), Unreadable> {
    let mut parser = Parser { text, at: 0, findings: Findings::default() };
    let root = parser.node(0)?;
    match parser.peek() {
        None => Ok((root, parser.findings)),
        Some(_) => Err(parser.expected("the end of the file")),
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    findings: Findings,
}

impl Parser<'_> {
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        while matches!(self.byte(), Some(b' ' | b'\t' | b'\n' | b'\r')) {
            self.at += 1;
        }
        self.byte()
    }

    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expected(&self, what: &str) -> Unreadable {
        Unreadable::Syntax(Span::new(self.at, self.at + 1), format!("invalid JSON: expected {what}"))
    }

    fn node(&mut self, depth: usize) -> Result<Node, Unreadable> {
        let first = self.peek();
        let start = self.at;
        let kind = match first {
            Some(b'{' | b'[') if depth >= MAX_DEPTH => {
                return Err(Unreadable::too_deep(Span::new(start, start + 1)));
            }
            Some(b'{') => {
                let mut pairs = self.members(b'}', |parser| parser.pair(depth + 1))?;
                self.findings.drop_duplicates(&mut pairs);
                NodeKind::Map(pairs.into())
            }
            Some(b'[') => NodeKind::List(self.members(b']', |parser| parser.node(depth + 1))?.into()),
            Some(b'"') => NodeKind::Text(self.string()?),
            _ => self.word()?,
        };
        Ok(Node { span: Span::new(start, self.at), kind })
    }

    fn members<T>(
        &mut self,
        close: u8,
        member: impl Fn(&mut Self) -> Result<T, Unreadable>,
    ) -> Result<Vec<T>, Unreadable> {
        self.at += 1;
        let mut members = Vec::new();
        while !self.take(close) {
            if !members.is_empty() && !self.take(b',') {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
            members.push(member(self)?);
        }
        Ok(members)
    }

    fn pair(&mut self, depth: usize) -> Result<Pair, Unreadable> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        let start = self.at;
        let key = self.string()?;
        let key_span = Span::new(start, self.at);
        if !self.take(b':') {
            return Err(self.expected("`:`"));
        }
        Ok(Pair { key, key_span, value: self.node(depth)? })
    }

    fn string(&mut self) -> Result<Arc<str>, Unreadable> {
        let start = self.at;
        let mut escaped = false;
        loop {
            self.at += 1;
            match self.byte() {
                Some(b'"') => break,
                Some(b'\\') => {
                    escaped = true;
                    self.at += 1;
                }
                Some(b'\t' | b' '..) => {}
                _ => return Err(self.expected("a closing quote")),
            }
        }
        self.at += 1;
        if !escaped {
            return Ok(self.text[start + 1..self.at - 1].into());
        }
        let quoted = self.text[start..self.at].replace('\t', "\\t");
        serde_json::from_str::<String>(&quoted).map(Arc::from).map_err(|_| {
            Unreadable::Syntax(Span::new(start, self.at), "invalid JSON: this string has a bad escape".into())
        })
    }

    fn word(&mut self) -> Result<NodeKind, Unreadable> {
        let rest = &self.text[self.at..];
        let length = rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte));
        let word = &rest[..length.count()];
        let kind = match word {
            "null" => NodeKind::Null,
            "true" => NodeKind::Bool(true),
            "false" => NodeKind::Bool(false),
            _ if is_json_number(word) => NodeKind::Number(word.into()),
            _ => return Err(self.expected("a value")),
        };
        self.at += word.len();
        Ok(kind)
    }
}
