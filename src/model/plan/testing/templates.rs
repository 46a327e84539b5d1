//! Generates small valid templates, and edits to them.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value as Json, json};

use crate::model::desired::Child;
use crate::model::plan::{Goal, TemplateGoal};
use crate::model::schema::{Catalog, Schema};
use crate::model::state::{NESTED_STACK, Policy};
use crate::model::template::{Document, SourceFile};
use crate::model::value::Map;

const PLAIN: &str = "Test::Plan::Plain";
/// Its `Name` is its identifier, so no two objects can share one.
const NAMED: &str = "Test::Plan::Named";
/// A replacement deletes the old object first.
const EXCLUSIVE: &str = "Test::Plan::Exclusive";
/// The logical id of the one nested stack.
const CHILD: &str = "Child";

/// In each type `Name` and `Key` are create-only, and the attribute `Revision` changes with `Size`.
pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let (mut catalog, text) = (Catalog::default(), json!({"type": "string"}));
    for name in [PLAIN, NAMED, EXCLUSIVE] {
        let schema = json!({
            "typeName": name,
            "properties": {"Id": text, "Revision": text, "Name": text, "Key": text, "Size": text, "Note": text},
            "primaryIdentifier": [if name == NAMED { "/properties/Name" } else { "/properties/Id" }],
            "readOnlyProperties": ["/properties/Id", "/properties/Revision"],
            "createOnlyProperties": ["/properties/Name", "/properties/Key"],
            "replacementStrategy": if name == EXCLUSIVE { "delete_then_create" } else { "create_then_delete" },
        });
        catalog.register(Schema::parse(&schema.to_string()).unwrap());
    }
    catalog
});

/// A Ref, or a GetAtt of an attribute, of one of the resources earlier in the list.
#[derive(Clone, Copy, Debug)]
struct Reference {
    id: u8,
    attribute: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct ResourceSpec {
    id: u8,
    kind: &'static str,
    is_nested: bool,
    name: u8,
    key: u8,
    size: u8,
    key_reads: Option<Reference>,
    note_reads: Option<Reference>,
    depends_on: Option<u8>,
    deletion_policy: Option<Policy>,
    replace_policy: Option<Policy>,
}

impl ResourceSpec {
    fn logical_id(&self) -> String {
        format!("R{}", self.id)
    }

    fn address(&self) -> String {
        if self.is_nested { format!("{CHILD}/R{}", self.id) } else { self.logical_id() }
    }
}

#[derive(Clone, Debug)]
pub enum TemplateEdit {
    /// Takes the place of any resource with the same logical id.
    Insert(ResourceSpec),
    Remove,
    ChangeKey,
    ChangeSize,
    /// This can reverse a dependency.
    SwapWith(Index),
    Rename {
        id: u8,
        is_nested: bool,
        with_move: bool,
    },
}

const IDS: std::ops::Range<u8> = 0..7;

pub fn resource_specs() -> impl Strategy<Value = ResourceSpec> {
    let reference = || {
        let attribute = select(&[None, Some("Id"), Some("Revision")]);
        weighted(0.5, (IDS, attribute).prop_map(|(id, attribute)| Reference { id, attribute }))
    };
    let identity = (IDS, select(&[PLAIN, PLAIN, NAMED, EXCLUSIVE]), prop::bool::weighted(0.25), 0..2_u8);
    let policies = (
        weighted(0.25, select(&[Policy::Retain, Policy::RetainExceptOnCreate])),
        weighted(0.2, Just(Policy::Retain)),
    );
    (identity, reference(), reference(), weighted(0.3, IDS), policies).prop_map(
        |(
            (id, kind, is_nested, name),
            key_reads,
            note_reads,
            depends_on,
            (deletion_policy, replace_policy),
        )| {
            let (key, size) = (0, 0);
            ResourceSpec {
                id,
                kind,
                is_nested,
                name,
                key,
                size,
                key_reads,
                note_reads,
                depends_on,
                deletion_policy,
                replace_policy,
            }
        },
    )
}

pub fn template_edits() -> impl Strategy<Value = (Index, TemplateEdit)> {
    let rename = (IDS, prop::bool::weighted(0.25), prop::bool::weighted(0.7));
    let edit = prop_oneof![
        2 => resource_specs().prop_map(TemplateEdit::Insert),
        2 => Just(TemplateEdit::Remove),
        3 => Just(TemplateEdit::ChangeKey),
        2 => Just(TemplateEdit::ChangeSize),
        1 => any::<Index>().prop_map(TemplateEdit::SwapWith),
        2 => rename.prop_map(|(id, is_nested, with_move)| TemplateEdit::Rename { id, is_nested, with_move }),
    ];
    (any::<Index>(), edit)
}

/// A reference to a resource that is missing, or later in the list, goes to an earlier one. So there is no cycle.
#[derive(Clone, Debug, Default)]
pub struct TemplateSpec(Vec<ResourceSpec>);

impl TemplateSpec {
    /// Adds to `moves` the `--move` that goes with a rename.
    pub fn edit(&mut self, at: Index, edit: &TemplateEdit, moves: &mut BTreeMap<String, String>) {
        let (count, at) = (self.0.len(), at.index(self.0.len().max(1)));
        match *edit {
            TemplateEdit::Insert(ref new) => match self.0.iter_mut().find(|old| old.id == new.id) {
                Some(old) => *old = new.clone(),
                None => self.0.insert(at, new.clone()),
            },
            // A template needs at least one resource.
            TemplateEdit::Remove if count == 1 => {}
            TemplateEdit::Remove => _ = self.0.remove(at),
            TemplateEdit::ChangeKey => self.0[at].key ^= 1,
            TemplateEdit::ChangeSize => self.0[at].size ^= 1,
            TemplateEdit::SwapWith(other) => self.0.swap(at, other.index(count)),
            TemplateEdit::Rename { id, .. } if self.0.iter().any(|taken| taken.id == id) => {}
            TemplateEdit::Rename { id, is_nested, with_move } => {
                let (old, from) = (self.0[at].id, self.0[at].address());
                (self.0[at].id, self.0[at].is_nested) = (id, is_nested);
                for reader in &mut self.0 {
                    let read = reader.key_reads.iter_mut().chain(&mut reader.note_reads).map(|it| &mut it.id);
                    read.chain(&mut reader.depends_on).filter(|it| **it == old).for_each(|it| *it = id);
                }
                moves.extend(with_move.then(|| (from, self.0[at].address())));
            }
        }
    }

    /// The nested stack's own resource is not among them.
    pub fn addresses(&self) -> Vec<String> {
        self.0.iter().map(ResourceSpec::address).collect()
    }

    pub fn retains_on_replace(&self, address: &str) -> bool {
        self.0.iter().any(|spec| spec.address() == address && spec.replace_policy.is_some())
    }

    /// The resource that the one at `at` may name. All of a nested stack waits for its parameters, so
    /// those read only what is before its first resource.
    fn target(&self, at: usize, id: u8) -> Option<&ResourceSpec> {
        let named = self.0[..at].iter().position(|spec| spec.id == id);
        let position = named.or(usize::from(id).checked_rem(at))?;
        let is_parameter = self.0[at].is_nested && !self.0[position].is_nested;
        let closes_cycle = is_parameter && self.0[..position].iter().any(|spec| spec.is_nested);
        (!closes_cycle).then_some(&self.0[position])
    }

    fn depends_on(&self, at: usize) -> Option<&ResourceSpec> {
        self.target(at, self.0[at].depends_on?).filter(|target| target.is_nested == self.0[at].is_nested)
    }

    /// Each resource's address, with that of one that it names by Ref, GetAtt or DependsOn.
    pub fn dependencies(&self) -> Vec<(String, String)> {
        let of = |(at, spec): (usize, &ResourceSpec)| {
            let read = spec.key_reads.iter().chain(&spec.note_reads).filter_map(|it| self.target(at, it.id));
            Vec::from_iter(read.chain(self.depends_on(at)).map(|target| (spec.address(), target.address())))
        };
        self.0.iter().enumerate().flat_map(of).collect()
    }

    /// The root template and the nested one.
    pub fn to_json(&self) -> [Json; 2] {
        let (mut root, mut child, mut passed) = (json!({}), json!({}), json!({}));
        for (at, spec) in self.0.iter().enumerate() {
            let mut expression = |reference: Option<Reference>| {
                let (target, attribute) =
                    reference.and_then(|it| Some((self.target(at, it.id)?, it.attribute)))?;
                let direct = match attribute {
                    Some(attribute) => json!({"Fn::GetAtt": [target.logical_id(), attribute]}),
                    None => json!({"Ref": target.logical_id()}),
                };
                let name = format!("{}Of{}", attribute.unwrap_or("Ref"), target.logical_id());
                Some(match (spec.is_nested, target.is_nested) {
                    (true, false) => {
                        (child["Parameters"][&name], passed[&name]) = (json!({"Type": "String"}), direct);
                        json!({"Ref": name})
                    }
                    (false, true) => {
                        child["Outputs"][&name] = json!({"Value": direct});
                        json!({"Fn::GetAtt": [CHILD, format!("Outputs.{name}")]})
                    }
                    _ => direct,
                })
            };
            let key =
                [json!(format!("key{}", spec.key)), expression(spec.key_reads).unwrap_or(json!("none"))];
            let mut resource = json!({"Type": spec.kind, "Properties": {
                "Key": {"Fn::Join": [" ", key]},
                "Size": format!("size{}", spec.size),
                "Note": expression(spec.note_reads).unwrap_or(json!("none")),
            }});
            if spec.kind == NAMED {
                let is_taken =
                    self.0[..at].iter().any(|other| other.kind == NAMED && other.name == spec.name);
                let name =
                    if is_taken { format!("<own{}>", spec.id) } else { format!("<name{}>", spec.name) };
                resource["Properties"]["Name"] = name.into();
            }
            let policy = |policy: Option<Policy>| policy.map(|policy| format!("{policy:?}"));
            for (attribute, value) in [
                ("DependsOn", self.depends_on(at).map(ResourceSpec::logical_id)),
                ("DeletionPolicy", policy(spec.deletion_policy)),
                ("UpdateReplacePolicy", policy(spec.replace_policy)),
            ] {
                value.inspect(|value| resource[attribute] = json!(value));
            }
            (if spec.is_nested { &mut child } else { &mut root })["Resources"][spec.logical_id()] = resource;
        }
        if self.0.iter().any(|spec| spec.is_nested) {
            let properties = json!({"TemplateURL": "child.json", "Parameters": passed});
            root["Resources"][CHILD] = json!({"Type": NESTED_STACK, "Properties": properties});
        }
        [root, child]
    }

    pub fn goal(&self) -> Goal {
        let [root, child] = self.to_json();
        let mut goal = goal_of(&root.to_string());
        if child.get("Resources").is_some() {
            let document = Ok(Some(document("child.json", &child.to_string())));
            goal.children.insert(CHILD.into(), Child { location: None, document, stack_id: None });
        }
        Goal::Template(goal)
    }
}

fn document(name: &str, text: &str) -> Arc<Document> {
    Arc::new(Document::parse(SourceFile::decode(name, text.as_bytes()).unwrap()).unwrap())
}

/// The goal for a template in YAML or JSON.
pub fn goal_of(text: &str) -> TemplateGoal {
    TemplateGoal::new(document("root", text), Map::new(), BTreeMap::new())
}
