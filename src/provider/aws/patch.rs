//! The JSON patch from one desired state to the next.
//!
//! Cloud Control applies it to the model that it reads, which is sparse, lacks what is write-only, and
//! may order lists its own way. So values are set whole with `add`, which needs nothing to be there. The
//! patch does not depend on a read, as a repeated token must come with the same request.

use std::collections::BTreeSet;

use crate::model::schema::{Recreation, Schema};
use crate::model::value::{Map, Unrevealable, Value, pointer};

struct Patch<'a> {
    schema: &'a Schema,
    /// Unchanged values are sent too.
    resends: bool,
    operations: Vec<Value>,
}

pub fn between(
    schema: &Schema,
    before: &Map,
    after: &Map,
    resends: bool,
) -> Result<Vec<Value>, Unrevealable> {
    let mut patch = Patch { schema, resends, operations: Vec::new() };
    patch.members(&[], before, after)?;
    Ok(patch.operations)
}

fn operation(op: &str, path: &str, value: Option<Value>) -> Value {
    let mut members = Map::from([("op".to_owned(), Value::text(op)), ("path".to_owned(), Value::text(path))]);
    members.extend(value.map(|value| ("value".to_owned(), value)));
    Value::Map(members)
}

impl Patch<'_> {
    fn members(&mut self, parent: &[&str], before: &Map, after: &Map) -> Result<(), Unrevealable> {
        for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let [old, new] = [before, after].map(|map| map.get(name).filter(|value| **value != Value::Null));
            self.member(&[parent, &[name.as_str()]].concat(), old, new)?;
        }
        Ok(())
    }

    fn member(
        &mut self,
        path: &[&str],
        old: Option<&Value>,
        new: Option<&Value>,
    ) -> Result<(), Unrevealable> {
        let (schema, dotted) = (self.schema, path.join("."));
        let is_read_only = |name: &str| schema.shape(name).is_some() && !schema.is_writable(name);
        let (Some(value), Some((top, inner))) = (new.or(old), path.split_first()) else { return Ok(()) };
        if is_read_only(&dotted) {
            return Ok(());
        }
        // The schema speaks of top-level properties, so it is asked about one that holds only this value.
        let alone = |value: Option<&Value>| {
            let wrap = |value, key: &&str| Value::Map(Map::from_iter([((*key).to_owned(), value)]));
            value.map(|value| inner.iter().rev().fold(value.clone(), wrap))
        };
        let whole = alone(Some(value)).unwrap_or_default();
        let visible = schema.visible(top, &whole);
        let is_read =
            visible.as_ref().and_then(|it| inner.iter().try_fold(it, |it, key| it.get(key))).is_some();
        let holds_fixed = schema.recreation(top, None, Some(&whole)) == Recreation::Always;
        let mut fields = schema.shape(&dotted).into_iter().flat_map(|shape| shape.fields());
        let holds_read_only = fields.any(|(field, _)| is_read_only(&format!("{dotted}.{field}")));
        let is_changed = !schema.same(top, alone(old).as_ref(), alone(new).as_ref());
        let path_text = path.iter().fold(String::new(), |parent, key| pointer(&parent, key));
        match (old, new) {
            (Some(Value::Map(old)), Some(Value::Map(new))) if is_read && (holds_fixed || holds_read_only) => {
                self.members(path, old, new)?;
            }
            (_, Some(new)) if is_changed || (!holds_fixed && (self.resends || visible != Some(whole))) => {
                self.operations.push(operation("add", &path_text, Some(new.revealed()?)));
            }
            // To remove what the model leaves out would be an error.
            (Some(old), None) if is_read => self.operations.extend([
                operation("add", &path_text, Some(old.clone())),
                operation("remove", &path_text, None),
            ]),
            _ => {}
        }
        Ok(())
    }
}
