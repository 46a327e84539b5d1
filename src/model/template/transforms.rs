//! Which templates need a transform that only I/O can carry out, and where their relative paths lead.

use std::path::Path;

use super::{Document, Node, NodeKind};

pub const SERVERLESS: &str = "AWS::Serverless-2016-10-31";
pub const INCLUDE: &str = "AWS::Include";

fn name(transform: &Node) -> Option<&str> {
    transform.get("Name").unwrap_or(transform).scalar()
}

fn includes(node: &Node) -> bool {
    match &node.kind {
        NodeKind::List(items) => items.iter().any(includes),
        NodeKind::Map(pairs) => pairs.iter().any(|pair| {
            (&*pair.key == "Fn::Transform" && name(&pair.value) == Some(INCLUDE)) || includes(&pair.value)
        }),
        _ => false,
    }
}

impl Document {
    /// A template is expanded once: what a transform leaves of these is refused.
    pub fn has_transforms(&self) -> bool {
        let section = self.root.get("Transform");
        let declared =
            section.into_iter().flat_map(|node| node.as_list().unwrap_or(std::slice::from_ref(node)));
        self.original.is_none()
            && (declared.filter_map(name).any(|name| [SERVERLESS, INCLUDE].contains(&name))
                || (self.file.text.contains(INCLUDE) && includes(&self.root)))
    }
}

/// A path as a template means it.
pub fn beside(template: &str, path: &str) -> Result<String, String> {
    if template.contains("://") {
        return Err(format!("{path} is a local path, in a template that was read from S3"));
    }
    let folder = Path::new(template).parent().unwrap_or(Path::new(""));
    let joined: std::path::PathBuf = folder.join(path).components().collect();
    Ok(if joined.as_os_str().is_empty() { ".".into() } else { joined.to_string_lossy().into_owned() })
}
