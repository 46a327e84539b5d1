//! What a template needs from the files around it: snippets, the SAM translator, code and the CDK's assets.

mod archive;
mod cdk;
mod include;
mod sam;
mod tree;

pub use archive::Asset;
pub use cdk::{AssetManifest, CdkFile};
pub use include::{Snippets, locations, splice};
pub use sam::translate;
pub use tree::{as_json, from_json};
