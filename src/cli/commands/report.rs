//! `report`

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Args, ValueEnum};

use crate::app::{App, AuditReport, EngineError, Result, Selection};
use crate::cli::render::html::print_page;
use crate::cli::render::rows::{ByStack, Printer, RowFormat, pour};
use crate::cli::time::parse_time;
use crate::cli::{Exit, terminal};
use crate::model::state::Target;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ReportFormat {
    Text,
    Json,
    Csv,
    Html,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Targets {
    Live,
    Sandbox,
    All,
}

fn names() -> PossibleValuesParser {
    AuditReport::ALL.iter().map(|report| PossibleValue::new(report.name).help(report.about)).into()
}

/// Print an audit report
#[derive(Args)]
#[command(
    after_help = "Examples:\n  stackledger report access --stack 'prod:*' --since 30d --format csv\n  \
    stackledger report --format html > audit.html"
)]
pub struct ReportArgs {
    /// Without one, the reports are listed or, as HTML, all printed
    #[arg(value_parser = names(), ignore_case = true)]
    name: Option<String>,
    /// Only the stacks whose names match, with * and ?
    #[arg(long, value_name = "GLOB")]
    stack: Option<String>,
    /// From this time on
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<String>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<String>,
    /// Which stacks to cover
    #[arg(long, value_enum, default_value = "live", ignore_case = true)]
    target: Targets,
    /// Print the query instead of running it
    #[arg(long)]
    show_sql: bool,
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: ReportFormat,
}

impl ReportArgs {
    fn selection(&self) -> Result<Selection> {
        if self.since.as_ref().zip(self.until.as_ref()).is_some_and(|(since, until)| since > until) {
            return Err(EngineError::refused("--since is later than --until"));
        }
        let target = match self.target {
            Targets::Live => Some(Target::Live),
            Targets::Sandbox => Some(Target::Sandbox),
            Targets::All => None,
        };
        Ok(Selection {
            stack: self.stack.clone(),
            since: self.since.clone(),
            until: self.until.clone(),
            target,
        })
    }

    pub async fn run(self, app: &App) -> Result<Exit> {
        let (selection, all) = (self.selection()?, AuditReport::ALL);
        let named =
            self.name.as_ref().and_then(|name| all.iter().find(|r| r.name.eq_ignore_ascii_case(name)));
        let reports = named.map_or(all, std::slice::from_ref);
        if self.show_sql {
            let query = |report: &AuditReport| match named {
                Some(_) => format!("{};\n", report.sql(&selection)),
                None => format!("-- {}\n{};\n\n", report.name, report.sql(&selection)),
            };
            terminal::print(&terminal::clean_lines(&reports.iter().map(query).collect::<String>()));
            return Ok(Exit::Done);
        }
        let format = match self.format {
            ReportFormat::Text => RowFormat::Text,
            ReportFormat::Json => RowFormat::Json,
            ReportFormat::Csv => RowFormat::Csv,
            ReportFormat::Html => {
                let reader = app.reader().await?;
                print_page(&reader, reports, &selection, &app.now()).await?;
                return Ok(Exit::Done);
            }
        };
        let mut printer = Printer::new(format);
        let Some(report) = named else {
            let rows = all.iter().map(|report| vec![report.name.into(), report.about.into()]).collect();
            pour(&mut printer, (vec!["name".into(), "description".into()], rows));
            printer.finish();
            return Ok(Exit::Done);
        };
        let reader = app.reader().await?;
        let mut rows =
            ByStack::new(&mut printer, if format == RowFormat::Text { report.stack_columns } else { 0 });
        reader.report(report, &selection, &mut rows).await?;
        let (summary, count) = (rows.summary(), printer.count);
        printer.finish();
        if let Some(summary) = summary {
            terminal::print("\n");
            let mut printer = Printer::new(format);
            pour(&mut printer, summary);
            printer.finish();
        }
        let left_out = reader.left_out(reports, &selection).await?;
        if count == 0 && format == RowFormat::Text {
            terminal::note("Nothing to report.");
        }
        if !left_out.is_empty() {
            terminal::note(&format!("Left out: {}.", left_out.join("; ")));
        }
        Ok(Exit::Done)
    }
}
