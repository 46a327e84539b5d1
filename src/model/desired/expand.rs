//! Builds a `DesiredStack`: expands nested stacks, finds secrets, and adds the order that types imply.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::children::TemplateRequest;
use super::context::ExpandContext;
use super::instance::TemplateInstance;
use super::nesting::Nesting;
use super::secrecy::StackSecrecy;
use super::stack::{DesiredOptions, DesiredStack};
use super::{implied, secrecy};
use crate::model::eval::{Arguments, Bound, Scope, Source};
use crate::model::lookup::Lookup;
use crate::model::schema::Catalog;
use crate::model::template::{Diagnostic, Document};

/// How the CDK ends the name of a template, beside which it puts a manifest of assets.
const CDK_TEMPLATE: &str = ".template.json";

/// The stack, its errors and warnings, and the templates that must be loaded to complete it.
pub type Expanded = (DesiredStack, Vec<Diagnostic>, Vec<TemplateRequest>);

impl DesiredStack {
    pub fn new(
        document: Arc<Document>,
        arguments: Arguments,
        settings: DesiredOptions,
        catalog: &Catalog,
        context: ExpandContext<'_>,
    ) -> Expanded {
        let expand = |sensitive: &HashMap<String, BTreeSet<String>>| {
            let desired_stack = Self { settings: settings.clone(), ..Self::default() };
            let mut nesting = Nesting {
                desired_stack,
                context,
                catalog,
                sensitive,
                faults: Vec::new(),
                wanted: Vec::new(),
            };
            let (address, document, tags) = (String::new(), document.clone(), settings.tags.clone());
            let root = TemplateInstance {
                address,
                document,
                bound: Bound::default(),
                hidden: Vec::new(),
                tags,
                nest: None,
            };
            nesting.add(root, arguments.clone());
            (nesting.desired_stack, nesting.faults, nesting.wanted)
        };
        let (mut desired_stack, mut faults, mut wanted) = expand(&HashMap::new());
        let StackSecrecy { parameters: sensitive, mut hidden, attributes } =
            secrecy::across(&desired_stack, &arguments.sensitive, catalog);
        if !sensitive.is_empty() {
            (desired_stack, faults, wanted) = expand(&sensitive);
        }
        desired_stack.secret_attributes = attributes;
        for instance in &mut desired_stack.instances {
            instance.hidden =
                hidden.remove(&instance.address).unwrap_or_else(|| instance.document.no_echo_spans());
        }
        if document.file.name.ends_with(CDK_TEMPLATE) {
            let assets = context
                .external
                .read(&Source::Lookup(Lookup::CdkAssets { template: document.file.name.clone() }));
            faults.extend(assets.err().map(|stop| Diagnostic::general(stop.message)));
        }
        let (implied, clashes) = implied::find(&desired_stack, catalog, context.external);
        (Self { implied, ..desired_stack }, [faults, clashes].concat(), wanted)
    }
}
