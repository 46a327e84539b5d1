//! Reports as one page that loads nothing and runs no script.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde_json::Value as Json;

use super::rows::{ByStack, LineWriter, plain, pour};
use crate::app::{AuditReport, LedgerReader, Result, Selection, Sink};
use crate::cli::terminal::{clean_lines, short_time};

const MOST_MARKS: usize = 2000;
const STATUSES: [&str; 6] =
    ["succeeded", "rolled_back", "failed", "cleanup_failed", "interrupted", "running"];

fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.iter().fold(clean_lines(text), |text, (c, entity)| text.replace(*c, entity))
}

#[derive(Default)]
struct HtmlPage {
    out: LineWriter,
    names: Vec<String>,
    rows: usize,
}

impl HtmlPage {
    fn write(&mut self, html: &str) {
        let _ = self.out.push(html);
    }

    fn end_table(&mut self) {
        let rows = std::mem::take(&mut self.rows);
        self.write(if rows == 0 { "<p class=\"none\">None.</p>" } else { "</tbody></table></div>" });
    }
}

impl Sink for HtmlPage {
    fn columns(&mut self, names: Vec<String>) {
        self.names = names;
    }

    fn row(&mut self, values: Vec<Json>) -> ControlFlow<()> {
        if self.rows == 0 {
            let heading =
                |name: &String| format!("<th scope=\"col\">{}</th>", escape(&name.replace('_', " ")));
            let header: String = self.names.iter().map(heading).collect();
            self.write(&format!(
                "<div class=\"scroll\" tabindex=\"0\"><table><thead><tr>{header}</tr></thead><tbody>"
            ));
        }
        self.rows += 1;
        let cell = |(name, value): (&String, &Json)| match (name.as_str(), plain(value)) {
            (_, text) if value.is_number() => format!("<td class=\"number\">{text}</td>"),
            (_, text) if name.ends_with("_at") => format!("<td>{}</td>", escape(&short_time(&text))),
            ("status", text) if STATUSES.contains(&&*text) => {
                format!("<td><i class=\"{text}\"></i> {text}</td>")
            }
            (_, text) if text.len() > 40 => format!("<td class=\"long\">{}</td>", escape(&text)),
            (_, text) => format!("<td>{}</td>", escape(&text)),
        };
        let cells: String = self.names.iter().zip(&values).map(cell).collect();
        self.out.push(&format!("<tr>{cells}</tr>"))
    }
}

struct TimelineMark {
    at_ms: i64,
    at: String,
    status: String,
    label: String,
}

/// Deployments by stack, newest first.
#[derive(Default)]
struct Timeline(BTreeMap<String, Vec<TimelineMark>>);

impl Sink for Timeline {
    fn columns(&mut self, _: Vec<String>) {}

    fn row(&mut self, values: Vec<Json>) -> ControlFlow<()> {
        let texts: Vec<_> = values.iter().map(plain).collect();
        if let [stack, number, operation, status, actor, message, started_at, started_ms] = texts.as_slice() {
            let at = short_time(started_at);
            let label = format!("#{number} {operation} {status}, by {actor} at {at}\n{message}");
            let mark = TimelineMark {
                at_ms: started_ms.parse().unwrap_or(0),
                at,
                status: status.to_string(),
                label,
            };
            self.0.entry(stack.to_string()).or_default().push(mark);
        }
        ControlFlow::Continue(())
    }
}

impl Timeline {
    fn draw(&self, page: &mut HtmlPage) {
        page.write("<section id=\"timeline\"><h2>Timeline</h2>");
        let marks = || self.0.values().flatten();
        let Some((first, last)) = marks().min_by_key(|m| m.at_ms).zip(marks().max_by_key(|m| m.at_ms)) else {
            return page.write("<p class=\"none\">No deployments.</p></section>");
        };
        if marks().count() == MOST_MARKS {
            page.write(&format!("<p>The newest {MOST_MARKS} deployments.</p>"));
        }
        page.write("<div class=\"timeline\">");
        let span = (last.at_ms as f64 - first.at_ms as f64).max(1.0);
        for (stack, marks) in &self.0 {
            page.write(&format!("<b>{}</b><div class=\"lane\">", escape(stack)));
            for TimelineMark { at_ms, status, label, .. } in marks.iter().rev() {
                let left = 100.0 * (*at_ms as f64 - first.at_ms as f64) / span;
                let (status, label) = (escape(status), escape(label.trim_end()));
                page.write(&format!(
                    "<i class=\"{status}\" style=\"left:{left:.2}%\" role=\"img\" title=\"{label}\"></i>"
                ));
            }
            page.write("</div>");
        }
        let (from, to) = (escape(&first.at), escape(&last.at));
        page.write(&format!("<b></b><div class=\"axis\"><span>{from}</span><span>{to}</span></div></div>"));
        let legend = STATUSES.map(|status| format!("<span><i class=\"{status}\"></i> {status}</span>"));
        page.write(&format!("<p class=\"legend\">{}</p></section>", legend.concat()));
    }
}

fn scope(selection: &Selection) -> String {
    let parts = [
        Some(format!("{} stacks", selection.target.map_or("All", |target| target.name()))),
        selection.stack.as_ref().map(|glob| format!("named {glob}")),
        selection.since.as_ref().map(|time| format!("since {}", short_time(time))),
        selection.until.as_ref().map(|time| format!("until {}", short_time(time))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub async fn print_page(
    reader: &LedgerReader,
    reports: &[AuditReport],
    selection: &Selection,
    now: &str,
) -> Result<()> {
    let mut timeline = Timeline::default();
    reader.timeline(selection, MOST_MARKS, &mut timeline).await?;
    let left_out = reader.left_out(reports, selection).await?;
    let links: String =
        reports.iter().map(|report| format!("<a href=\"#{0}\">{0}</a>", report.name)).collect();
    let mut page = HtmlPage::default();
    page.write(&format!(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>stackledger report</title>\n<style>\n{}</style></head>\n\
         <body><header><h1>stackledger report</h1><p class=\"scope\">{}. Made at {}.</p><nav>{links}</nav></header>",
        include_str!("report.css"),
        escape(&scope(selection)),
        short_time(now),
    ));
    if !left_out.is_empty() {
        page.write(&format!("<section><p>Left out: {}.</p></section>", escape(&left_out.join("; "))));
    }
    timeline.draw(&mut page);
    for report in reports {
        page.write(&format!("<section id=\"{0}\"><h2>{0}</h2><p>{1}.</p>", report.name, report.about));
        let mut rows = ByStack::new(&mut page, report.stack_columns);
        reader.report(report, selection, &mut rows).await?;
        if let Some(summary) = rows.summary() {
            page.end_table();
            pour(&mut page, summary);
        }
        page.end_table();
        page.write("</section>");
    }
    page.write("</body></html>");
    page.out.flush();
    Ok(())
}
