//! A map as a JSON object, for `#[serde(with)]`. The map's own form for an empty one would be `[]`.

use std::fmt;
use std::marker::PhantomData;

use litemap::LiteMap;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<V: Serialize, S: Serializer>(map: &LiteMap<String, V>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(map)
}

pub fn deserialize<'de, V: Deserialize<'de>, D: Deserializer<'de>>(
    input: D,
) -> Result<LiteMap<String, V>, D::Error> {
    input.deserialize_map(Entries(PhantomData))
}

struct Entries<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for Entries<V> {
    type Value = LiteMap<String, V>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| input.next_entry().transpose()).collect()
    }
}
