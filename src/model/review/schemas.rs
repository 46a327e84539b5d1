//! The schemas that a plan carries, so that it can be reviewed without the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::diff::Changes;
use crate::model::schema::{Catalog, Schema};

/// The schemas of the types that a plan names.
pub type Schemas = BTreeMap<String, Arc<Schema>>;

pub fn schemas_of(changes: &Changes, catalog: &Catalog) -> Schemas {
    let records = changes.resources.iter().flat_map(|change| &change.live);
    let records = records.chain(changes.removals.iter().map(|removal| &removal.record));
    let wanted = changes.resources.iter().map(|change| &change.resource_type);
    let mut schemas = Schemas::new();
    for kind in wanted.chain(records.map(|record| &record.resource_type)) {
        if !schemas.contains_key(kind) {
            schemas.extend(catalog.get(kind).map(|schema| (kind.clone(), schema)));
        }
    }
    schemas
}
