//! `diff`

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use crate::cli::files::{read_template, read_text};
use crate::cli::options::InputFlags;
use crate::cli::render::ReviewPage;
use crate::cli::time::parse_point;
use crate::cli::{Exit, render, terminal};
use crate::engine::{Engine, EngineError, Point, Result, plan_offline};
use crate::model::review::{RealChangeSet, as_if_deployed, between_states, review_open_conditions};
use crate::model::schema::Catalog;
use crate::model::state::{PlanOptions, State};
use crate::model::template::Document;

/// Compare two templates offline, or two points of a stack's history
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger diff old.yaml new.yaml -p Env=prod\n  \
    stackledger diff old.yaml new.yaml --change-set answer.json\n  stackledger diff --stack web --from 1")]
pub struct DiffArgs {
    #[arg(required_unless_present = "stack")]
    old: Option<PathBuf>,
    #[arg(required_unless_present = "stack")]
    new: Option<PathBuf>,
    /// Correct the diff by what `aws cloudformation describe-change-set` printed
    #[arg(long, value_name = "FILE")]
    change_set: Option<PathBuf>,
    /// Compare this stack with itself at another point
    #[arg(long, requires = "from", conflicts_with_all = ["old", "new", "change_set", "InputFlags"])]
    stack: Option<String>,
    /// A deployment's number, or a time
    #[arg(long, value_name = "N|TIME", value_parser = parse_point, conflicts_with = "old")]
    from: Option<Point>,
    /// [default: now]
    #[arg(long, value_name = "N|TIME", value_parser = parse_point, conflicts_with = "old")]
    to: Option<Point>,
    /// Exit 3 if there are differences
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    inputs: InputFlags,
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: DiffFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum DiffFormat {
    Text,
    Json,
    Markdown,
}

impl DiffArgs {
    pub async fn run(self, engine: &Engine) -> Result<Exit> {
        let registry = engine.offline_registry()?;
        let page = match (&self.stack, &self.old, &self.new) {
            (Some(stack), ..) => self.history(stack, engine, &registry.catalog).await?,
            (None, Some(old), Some(new)) => self.templates(old, new, &registry.catalog).await?,
            _ => return Err(EngineError::refused("diff takes two templates, or --stack with --from")),
        };
        match self.format {
            DiffFormat::Text => terminal::print(&render::page_text(&page)),
            DiffFormat::Json => terminal::print_json(&render::review_json(&page.review)),
            DiffFormat::Markdown => terminal::print(&render::page_markdown(&page)),
        }
        Ok(if self.exit_code && !page.changes_nothing { Exit::Differences } else { Exit::Done })
    }

    async fn history(&self, stack: &str, engine: &Engine, catalog: &Catalog) -> Result<ReviewPage> {
        let old = engine.state_at(stack, self.from.as_ref()).await?;
        let new = engine.state_at(stack, self.to.as_ref()).await?;
        let [from, to] =
            [&old, &new].map(|state| state.head.deployment.as_ref().map_or(0, |last| last.number));
        let title = format!("Stack {stack}, from deployment {from} to deployment {to}");
        Ok(ReviewPage::of_diff(title, between_states(&old, &new, catalog)))
    }

    async fn templates(&self, old_path: &Path, new_path: &Path, catalog: &Catalog) -> Result<ReviewPage> {
        let (old, new) = (read_template(old_path)?, read_template(new_path)?);
        let change_set = self.change_set.as_deref().map(read_change_set).transpose()?;
        // Each template gets the parameters that it declares. The new one complains of the rest.
        let declares = |document: &Document, name: &str| {
            document.root.get("Parameters").is_some_and(|declared| declared.get(name).is_some())
        };
        let mut for_old = self.inputs.parameters()?;
        let mut for_new = for_old.clone();
        for_old.retain(|name, _| declares(&old, name));
        for_new.retain(|name, _| declares(&new, name) || !declares(&old, name));

        let options = PlanOptions { allow_unknown_properties: true, ..PlanOptions::default() };
        let no_template = || EngineError::Failed("an offline plan has no template".into());
        let first = plan_offline(old, &for_old, &options, &State::default(), catalog).await?;
        let before = first.desired_stack().ok_or_else(no_template)?;
        let state = as_if_deployed(&first.changes, before, &first.schemas);
        let plan = plan_offline(new, &for_new, &options, &state, catalog).await?;
        plan.warnings.as_ref().inspect(|report| terminal::note(&report.render()));

        let mut review = plan.review(&state);
        review_open_conditions(&mut review, before, plan.desired_stack().ok_or_else(no_template)?);
        if let Some(change_set) = change_set {
            change_set.merge_into(&mut review, catalog);
        }
        Ok(ReviewPage::of_diff(format!("From {} to {}", old_path.display(), new_path.display()), review))
    }
}

fn read_change_set(path: &Path) -> Result<RealChangeSet> {
    RealChangeSet::parse(&read_text(path)?.text)
        .map_err(|why| EngineError::refused(format!("the change set {} {why}", path.display())))
}
