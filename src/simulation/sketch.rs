//! Random templates, each a small change of the one before.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::{Value as Json, json};

use super::cloud::{NAMED, TAKEN_NAME, THING};
use crate::model::state::Objects;
use crate::model::value::{Map, Value};

#[derive(Clone, Debug, Default)]
pub struct SketchResource {
    pub address: String,
    /// It may be deleted ahead of its replacement, so nothing holds on to it, and only its like read it.
    loose: bool,
    /// Makes it a `NAMED`.
    pub name: Option<String>,
    zone: u8,
    value: u8,
    /// Each is the address of an earlier item, or of none, and is then left out.
    zone_from: String,
    value_from: String,
    uses: Vec<String>,
    after: String,
    retained: bool,
}

/// In dependency order.
#[derive(Clone, Debug, Default)]
pub struct Sketch {
    pub items: Vec<SketchResource>,
    made: usize,
}

impl Sketch {
    fn any_address(&self, chance: &mut StdRng) -> String {
        self.items
            .get(chance.random_range(0..=self.items.len()))
            .map(|item| item.address.clone())
            .unwrap_or_default()
    }

    fn fresh_address(&mut self) -> String {
        self.made += 1;
        format!("R{}", self.made)
    }

    /// Returns the renames that it made. With `clashes`, an item may ask for a name that is taken.
    pub fn change(&mut self, chance: &mut StdRng, clashes: bool) -> BTreeMap<String, String> {
        while self.items.len() < 3 || (self.items.len() < 7 && chance.random_bool(0.5)) {
            let address = self.fresh_address();
            let loose = chance.random_bool(0.4);
            let name = (loose && chance.random_bool(0.7)).then(|| format!("[{address}]"));
            let uses = vec![self.any_address(chance), self.any_address(chance)];
            let value_from = self.any_address(chance);
            self.items.push(SketchResource {
                address,
                loose,
                name,
                uses,
                value_from,
                retained: chance.random_bool(0.1),
                ..SketchResource::default()
            });
        }
        for _ in 0..chance.random_range(1..5) {
            let (at, other) = (chance.random_range(0..self.items.len()), self.any_address(chance));
            let item = &mut self.items[at];
            match chance.random_range(0..11) {
                0 | 1 => item.zone = chance.random_range(0..3),
                2 | 3 => item.value = chance.random_range(0..3),
                4 => item.uses = vec![other],
                5 => item.zone_from = other,
                6 => item.after = other,
                7 if item.loose => item.name = item.name.is_none().then(|| format!("[{}]", item.address)),
                8 if item.loose && clashes && chance.random_bool(0.3) => item.name = Some(TAKEN_NAME.into()),
                // Dependencies may now run the other way.
                9 => self.items.shuffle(chance),
                _ if self.items.len() > 1 => _ = self.items.remove(at),
                _ => {}
            }
        }
        if !chance.random_bool(0.25) {
            return BTreeMap::new();
        }
        let (from, to) = (self.any_address(chance), self.fresh_address());
        for item in self.items.iter_mut().filter(|_| !from.is_empty()) {
            let links = item.uses.iter_mut().chain([
                &mut item.address,
                &mut item.zone_from,
                &mut item.value_from,
                &mut item.after,
            ]);
            links.filter(|link| **link == from).for_each(|link| link.clone_from(&to));
        }
        [(from, to)].into()
    }

    pub fn free_the_taken_name(&mut self) {
        self.items.iter_mut().for_each(|item| _ = item.name.take_if(|name| name == TAKEN_NAME));
    }

    fn earlier(&self, at: usize, address: &str) -> Option<&SketchResource> {
        self.items[..at].iter().find(|item| item.address == address)
    }

    /// An item's properties, with `reference` standing for each Ref.
    fn properties(&self, at: usize, reference: &dyn Fn(&str, &str) -> Json) -> Json {
        let item = &self.items[at];
        let text = |number: u8, from: &str| match self
            .earlier(at, from)
            .filter(|other| item.loose || !other.loose)
        {
            Some(_) => reference(&format!("{number} "), from),
            None => json!(number.to_string()),
        };
        let can_be_held = |address: &&String| self.earlier(at, address).is_some_and(|other| !other.loose);
        let uses = item.uses.iter().filter(can_be_held).map(|used| reference("", used));
        let mut properties = json!({"Zone": text(item.zone, &item.zone_from), "Value": text(item.value, &item.value_from), "Uses": uses.collect::<Json>()});
        item.name.iter().for_each(|name| properties["Name"] = json!(name));
        properties
    }

    /// The addresses that an item names in any way.
    pub fn needs(&self, at: usize) -> Vec<&str> {
        let text = self.resource(at).to_string();
        let is_named = |address: &&str| {
            text.contains(&format!("{{{address}}}")) || text.contains(&format!("\"{address}\""))
        };
        self.items[..at].iter().map(|item| item.address.as_str()).filter(is_named).collect()
    }

    fn resource(&self, at: usize) -> Json {
        let item = &self.items[at];
        let properties = self.properties(at, &|prefix, address| match prefix {
            "" => json!({"Ref": address}),
            _ => json!({"Fn::Sub": format!("{prefix}${{{address}}}")}),
        });
        json!({
            "Type": if item.name.is_some() { NAMED } else { THING },
            "Properties": properties,
            "DependsOn": self.earlier(at, &item.after).map(|other| other.address.as_str()).into_iter().collect::<Json>(),
            "DeletionPolicy": if item.retained && item.name.is_none() { "Retain" } else { "Delete" },
        })
    }

    pub fn template(&self) -> String {
        let resources = (0..self.items.len()).map(|at| (self.items[at].address.clone(), self.resource(at)));
        json!({"Resources": resources.collect::<Json>()}).to_string()
    }

    /// What the world must hold, by id, once this is deployed: worked out here, not by the evaluator.
    pub fn expected(&self, objects: &Objects) -> BTreeMap<String, Map> {
        let id = |address: &str| {
            objects
                .at(address)
                .map_or_else(|| format!("missing {address}"), |record| record.physical_id.to_string())
        };
        let expected = (0..self.items.len()).map(|at| {
            let properties = Value::from_json(
                self.properties(at, &|prefix, address| json!(format!("{prefix}{}", id(address)))),
            );
            (id(&self.items[at].address), properties.as_map().cloned().unwrap())
        });
        expected.collect()
    }
}
