//! `graph`

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::cli::files::read_template;
use crate::cli::options::{InputFlags, ShapeFlags};
use crate::cli::{Exit, render, terminal};
use crate::engine::{Engine, Result, Wish};

/// Draw what a stack's resources depend on and, given a template, what would happen to each
#[derive(Args)]
#[command(after_help = "Examples:\n  stackledger graph web | dot -Tsvg > web.svg\n  \
    stackledger graph web template.yaml --format mermaid")]
#[command(mut_group("InputFlags", |flags| flags.requires("template")))]
#[command(mut_group("ShapeFlags", |flags| flags.requires("template")))]
pub struct Graph {
    stack: String,
    template: Option<PathBuf>,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    shape: ShapeFlags,
    #[arg(long, value_enum, default_value = "dot", ignore_case = true)]
    format: GraphFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum GraphFormat {
    #[value(alias = "text")]
    Dot,
    Mermaid,
    Json,
}

impl Graph {
    pub async fn run(self, engine: &Engine) -> Result<Exit> {
        let graph = match &self.template {
            None => render::Graph::of_state(&engine.state_at(&self.stack, None).await?),
            Some(path) => {
                let wish = Wish::Deploy { document: read_template(path)?, tags: None };
                let proposal = engine.plan(&self.inputs.request(&self.stack, wish, &self.shape)?).await?;
                render::warnings(&proposal);
                render::Graph::of_plan(&proposal)
            }
        };
        match self.format {
            GraphFormat::Dot => terminal::print(&graph.dot()),
            GraphFormat::Mermaid => terminal::print(&graph.mermaid()),
            GraphFormat::Json => terminal::print_json(&graph.json()),
        }
        Ok(Exit::Done)
    }
}
