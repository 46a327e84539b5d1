//! `import`

use std::path::PathBuf;

use clap::Args;

use crate::cli::Exit;
use crate::cli::changing::ChangeFlags;
use crate::cli::files::read_template;
use crate::cli::options::{InputFlags, ShapeFlags, pairs};
use crate::engine::{Engine, Result, Wish};

/// Start tracking objects that exist already, without changing them
#[derive(Args)]
#[command(after_help = "Example:\n  stackledger import site site.yaml --resource Root=/srv/site")]
pub struct Import {
    stack: String,
    template: PathBuf,
    /// A resource of the template and the physical id of its object; repeatable
    #[arg(long, value_name = "ID=PHYSICAL", required = true, num_args = 1..)]
    resource: Vec<String>,
    /// Pass on properties that the schema does not know
    #[arg(long)]
    allow_unknown_properties: bool,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Import {
    pub async fn run(self, engine: &mut Engine) -> Result<Exit> {
        let wish = Wish::Deploy { document: read_template(&self.template)?, tags: None };
        let mut request = self.inputs.request(&self.stack, wish, &ShapeFlags::default())?;
        request.options.imports = pairs("--resource", "ID=PHYSICAL", &self.resource)?;
        request.options.allow_unknown_properties = self.allow_unknown_properties;
        self.change.apply(engine, &request).await
    }
}
