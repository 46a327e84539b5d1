//! `plan`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use crate::cli::files::{read_template, read_text};
use crate::cli::options::{InputFlags, JsonChoice, ShapeFlags, StagingFlags, TagFlags};
use crate::cli::render::{self, Page};
use crate::cli::{Exit, terminal};
use crate::engine::{Engine, Error, Proposal, Result, SavedPlan, Wish};

/// Show what a deployment would do, and change nothing
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger plan web template.yaml -p Env=prod\n  \
    stackledger plan web template.yaml --out web.plan --format markdown")]
pub struct Plan {
    stack: String,
    template: PathBuf,
    /// Save the plan, for `deploy --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Exit 3 if anything would change
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    tags: TagFlags,
    #[command(flatten)]
    shape: ShapeFlags,
    #[command(flatten)]
    staging: StagingFlags,
    #[command(flatten)]
    format: PlanFormatFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum PlanFormat {
    Text,
    Json,
    /// For a pull request comment
    Markdown,
    /// As `aws cloudformation describe-change-set` prints it
    Changeset,
}

#[derive(Args)]
pub struct PlanFormatFlags {
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    pub format: PlanFormat,
    /// With --format changeset: add the values before and after, which the other formats always have
    #[arg(long)]
    include_property_values: bool,
}

impl JsonChoice for PlanFormatFlags {
    fn wants_json(&self) -> bool {
        self.format == PlanFormat::Json
    }
}

impl Plan {
    pub async fn run(self, engine: &mut Engine) -> Result<Exit> {
        self.staging.configure(engine);
        let wish = Wish::Deploy { document: read_template(&self.template)?, tags: self.tags.tags()? };
        let proposal = engine.plan(&self.inputs.request(&self.stack, wish, &self.shape)?).await?;
        if let Some(path) = &self.out {
            save(
                path,
                &engine.save_plan(&proposal, crate::cli::provenance::gather(Some(&self.template))).await?,
            )?;
        }
        self.format.print(&proposal);
        if let Some(path) = &self.out {
            let path = terminal::clean(&path.to_string_lossy()).into_owned();
            terminal::note(&format!("Saved. To carry it out: stackledger deploy --plan {path}"));
        }
        Ok(if self.exit_code && !proposal.changes_nothing() { Exit::Differences } else { Exit::Done })
    }
}

impl PlanFormatFlags {
    pub fn print(&self, proposal: &Proposal) {
        render::warnings(proposal);
        if proposal.state.needs_recovery() {
            terminal::warning(
                "this stack has unfinished work; a deployment settles that first, which may change the plan",
            );
        }
        match self.format {
            PlanFormat::Text => terminal::print(&render::plan_text(proposal)),
            PlanFormat::Json => terminal::print_json(&render::plan_json(proposal)),
            PlanFormat::Markdown => terminal::print(&render::page_markdown(&Page::of_plan(proposal))),
            PlanFormat::Changeset => {
                terminal::print_json(&render::change_set_json(proposal, self.include_property_values));
            }
        }
    }
}

/// A slip of the hand must not overwrite a template or a ledger, so only an earlier plan is replaced.
fn save(path: &Path, text: &str) -> Result<()> {
    let refused =
        |why: &dyn std::fmt::Display| Error::refused(format!("cannot write {}: {why}", path.display()));
    let is_plan = || read_text(path).is_ok_and(|file| SavedPlan::is_like(&file));
    if path.metadata().is_ok_and(|found| !found.is_file() || (found.len() > 0 && !is_plan())) {
        return Err(refused(&"it exists, and is not a plan file"));
    }
    write_atomically(path, text).map_err(|error| refused(&error.kind()))
}

fn write_atomically(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
