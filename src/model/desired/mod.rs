//! What a template wants: its resources, nested stacks and outputs, bound to parameters and schemas.

mod assets;
pub mod delete_settings;
mod external;
mod implied;
mod nested_scope;
mod nesting;
mod outputs;
mod retention;
mod secrecy;
pub mod signals;
mod stack;

pub use external::{Answers, ApplyScope, ExternalValues, Question};
pub use nesting::{Child, Children, ExpandContext, TemplateInstance, TemplateRequest};
pub use stack::{DesiredOptions, DesiredStack, METADATA, Resolved};
