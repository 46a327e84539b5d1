//! Reaching into properties by a schema's paths.

use crate::model::value::{Map, Value};

/// Keys from the top of the properties down. `*` stands for every element.
pub(super) type Path = Vec<String>;

/// Whether one of the paths is the dotted name, or lies above it.
pub(super) fn covers(paths: &[Path], dotted: &str) -> bool {
    paths.iter().any(|path| {
        let mut steps = dotted.split('.');
        path.iter().all(|step| steps.next() == Some(step))
    })
}

/// Hands each value at a path to `change`, and drops the entries that it leaves null.
pub(super) fn edit(map: &mut Map, path: &[String], change: &mut impl FnMut(&mut Value)) {
    let Some((step, rest)) = path.split_first() else { return };
    if step == "*" {
        map.iter_mut().for_each(|(_, value)| edit_value(value, rest, change));
    } else if let Some(value) = map.get_mut(step) {
        edit_value(value, rest, change);
        if matches!(value, Value::Null) {
            map.remove(step);
        }
    }
}

fn edit_value(value: &mut Value, path: &[String], change: &mut impl FnMut(&mut Value)) {
    match value {
        _ if path.iter().all(|step| step == "*") => change(value),
        Value::Map(map) => edit(map, path, change),
        Value::List(items) => items.iter_mut().for_each(|item| edit_value(item, past_star(path), change)),
        _ => {}
    }
}

/// The path within a list's element. Many schemas leave the `*` out.
pub(super) fn past_star(path: &[String]) -> &[String] {
    match path {
        [star, rest @ ..] if star == "*" => rest,
        _ => path,
    }
}

/// Sets the value at a dotted name, making the maps on the way.
pub fn insert_dotted(map: &mut Map, name: &str, value: Value) {
    match name.split_once('.') {
        None => drop(map.insert(name.to_owned(), value)),
        Some((first, rest)) => {
            if let Value::Map(inner) = map.entry(first.to_owned()).or_insert(Value::Map(Map::new())) {
                insert_dotted(inner, rest, value);
            }
        }
    }
}

/// Lays one map over another, merging the maps within them.
pub fn overlay(under: &mut Map, over: &Map) {
    for (key, value) in over {
        match (under.get_mut(key), value) {
            (_, Value::Null) => {}
            (Some(Value::Map(under)), Value::Map(over)) => overlay(under, over),
            _ => drop(under.insert(key.clone(), value.clone())),
        }
    }
}
