//! `diff`

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use crate::app::{App, EngineError, Result};
use crate::cli::options::InputFlags;
use crate::cli::render::ReviewPage;
use crate::cli::time::parse_point;
use crate::cli::{Exit, render, terminal};
use crate::model::point::Point;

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
    pub async fn run(self, app: &App) -> Result<Exit> {
        let page = match (&self.stack, &self.old, &self.new) {
            (Some(stack), ..) => self.history(stack, app).await?,
            (None, Some(old), Some(new)) => self.templates(old, new, app).await?,
            _ => return Err(EngineError::refused("diff takes two templates, or --stack with --from")),
        };
        match self.format {
            DiffFormat::Text => terminal::print(&render::page_text(&page)),
            DiffFormat::Json => terminal::print_json(&render::review_json(&page.review)),
            DiffFormat::Markdown => terminal::print(&render::page_markdown(&page)),
        }
        Ok(if self.exit_code && !page.changes_nothing { Exit::Differences } else { Exit::Done })
    }

    async fn history(&self, stack: &str, app: &App) -> Result<ReviewPage> {
        let old = app.state_at(stack, self.from.as_ref()).await?;
        let new = app.state_at(stack, self.to.as_ref()).await?;
        let [from, to] =
            [&old, &new].map(|state| state.head.deployment.as_ref().map_or(0, |last| last.number));
        let title = format!("Stack {stack}, from deployment {from} to deployment {to}");
        Ok(ReviewPage::of_diff(title, app.diff_states(&old, &new)?))
    }

    async fn templates(&self, old_path: &Path, new_path: &Path, app: &App) -> Result<ReviewPage> {
        let (parameters, change_set) = (self.inputs.parameters()?, self.change_set.as_deref());
        let (review, warnings) = app.diff_templates((old_path, new_path), parameters, change_set).await?;
        warnings.inspect(|report| terminal::note(&report.render()));
        Ok(ReviewPage::of_diff(format!("From {} to {}", old_path.display(), new_path.display()), review))
    }
}
