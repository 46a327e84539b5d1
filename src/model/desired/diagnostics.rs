//! Points each diagnostic at the template file that it is about.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::instance::TemplateInstance;
use super::stack::DesiredStack;
use crate::model::template::{Diagnostic, Document, Report, SourceFile, Span};

impl DesiredStack {
    /// The report lists each instance's file and then, in the same order, each file as it was before any
    /// transform.
    pub fn report(&self, mut diagnostics: Vec<Diagnostic>) -> Report {
        let mut files: Vec<_> =
            self.instances.iter().map(|it| (it.document.file.clone(), it.hidden.clone())).collect();
        files.extend_from_within(..);
        for (at, instance) in
            self.instances.iter().enumerate().filter(|_| !diagnostics.is_empty()).collect::<Vec<_>>()
        {
            let (Some(original), expanded) = (&instance.document.original, &instance.document.file) else {
                continue;
            };
            let name = format!("{} (expanded)", expanded.name);
            files[at].0 = Arc::new(SourceFile { name, text: expanded.text.clone() });
            // Secrets' positions are known only in the expanded text, so all of the original is hidden.
            let hidden = instance.holds_secret().then(|| Span::new(0, original.text.len()));
            let file = self.instances.len() + at;
            files[file] = (original.clone(), Vec::from_iter(hidden));
            let Ok(written) = Document::parse(original.clone()) else { continue };
            files[file].1.extend(written.no_echo_spans());
            for fault in diagnostics.iter_mut().filter(|fault| fault.file == at) {
                if let Some(located) = instance.document.as_written(&written, fault) {
                    *fault = Diagnostic { file, ..located };
                }
            }
        }
        let (file, hidden) = files.remove(0);
        Report { file, diagnostics, hidden, others: files }
    }

    /// Points a diagnostic at an instance's file. Instances of one template all point at the first, so that
    /// an error in it is reported once.
    pub fn in_file_of(&self, instance: usize, fault: Diagnostic) -> Diagnostic {
        let text = &self.instances[instance].document.file;
        let is_same = |other: &TemplateInstance| {
            other.document.file.text == text.text && normal(&other.document.file.name) == normal(&text.name)
        };
        Diagnostic {
            file: if instance == 0 { 0 } else { self.instances.iter().position(is_same).unwrap_or(instance) },
            ..fault
        }
    }

    /// Points a diagnostic at the file that declares a resource.
    pub fn at_resource(&self, address: &str, fault: Diagnostic) -> Diagnostic {
        self.in_file_of(self.locate(address).map_or(0, |(instance, _)| instance), fault)
    }
}

/// A path with its `.` and `..` parts resolved.
pub fn normal(name: &str) -> PathBuf {
    Path::new(name).components().fold(PathBuf::new(), |mut path, part| {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => _ = path.pop(),
            other => path.push(other),
        }
        path
    })
}
