//! `import`

use std::path::PathBuf;

use clap::Args;

use crate::cli::changing::ChangeFlags;
use crate::cli::files::read_template;
use crate::cli::options::{InputFlags, ShapeFlags, pairs};
use crate::cli::{Exit, terminal};
use crate::engine::{Engine, Result, Wish};

/// Start tracking objects that exist already, without changing them
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger import site site.yaml --resource Root=/srv/site\n  \
    stackledger import web --from-cloudformation web")]
pub struct Import {
    stack: String,
    #[arg(required_unless_present = "from_cloudformation")]
    template: Option<PathBuf>,
    /// Take over this CloudFormation stack and those nested in it, with its template, parameters and tags
    #[arg(long, value_name = "NAME", conflicts_with_all = ["template", "resource"])]
    from_cloudformation: Option<String>,
    /// A resource of the template and the physical id of its object; repeatable
    #[arg(long, value_name = "ID=PHYSICAL", required_unless_present = "from_cloudformation", num_args = 1..)]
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
        let wish = match &self.template {
            Some(path) => Wish::Deploy { document: read_template(path)?, tags: None },
            // The takeover puts CloudFormation's template in its place.
            None => Wish::Rollback(None),
        };
        let mut request = self.inputs.request(&self.stack, wish, &ShapeFlags::default())?;
        request.options.imports = pairs("--resource", "ID=PHYSICAL", &self.resource)?;
        request.options.allow_unknown_properties = self.allow_unknown_properties;
        let Some(name) = &self.from_cloudformation else { return self.change.apply(engine, &request).await };
        let request = engine.takeover(request, name).await?;
        let exit = self.change.apply(engine, &request).await?;
        if matches!(exit, Exit::Done) {
            terminal::note(&format!(
                "CloudFormation still holds {0}, and deleting that stack as it is would delete these objects. To let go:\n  \
                 1. Set `DeletionPolicy: Retain` on every resource in CloudFormation's copy of the template, and of each nested one.\n  \
                 2. Update the stack {0} with that copy.\n  \
                 3. Delete the stack {0}.",
                terminal::clean(name)
            ));
        }
        Ok(exit)
    }
}
