//! What a read of a stack found.

use serde_json::{Value as Json, json};

use crate::cli::terminal::{BOLD, DIM, GREEN, RED, YELLOW, clean, paint, plural};
use crate::engine::DriftReport;
use crate::model::diff::Drift;
use crate::model::state::Difference;
use crate::model::value::{Value, exact};

const LONGEST_VALUE: usize = 200;

fn short(value: &Value) -> String {
    let text = if *value == Value::Null { "nothing".to_owned() } else { value.json_text() };
    match text.char_indices().nth(LONGEST_VALUE) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    }
}

pub fn drift_text(survey: &DriftReport, advises: bool) -> String {
    let advice = if advises { " `deploy --refresh` mends that; `drift --accept` records it." } else { "" };
    let stack_ref = &survey.stack_ref;
    let mut lines = vec![paint(BOLD, &format!("Drift in {} ({})", stack_ref.stack, stack_ref.target.name()))];
    for Drift { recorded, found, differences } in &survey.drift {
        let (style, sign, what) =
            if found.is_some() { (YELLOW, "~", "") } else { (RED, "-", "  has vanished") };
        let about = paint(DIM, &format!("{}  {}", recorded.resource_type, recorded.physical_id));
        lines.push(format!("  {}  {about}{what}", paint(style, &format!("{sign} {}", recorded.address))));
        lines.extend(differences.iter().map(|Difference { path, expected, actual }| {
            format!(
                "      {}: expected {}, found {}",
                clean(path),
                paint(GREEN, &short(expected)),
                paint(RED, &short(actual))
            )
        }));
    }
    lines.extend(
        survey
            .skipped
            .iter()
            .map(|(address, why)| paint(DIM, &format!("  ? {address}  not compared: {why}"))),
    );
    lines.push(match survey.drift.len() {
        0 if !survey.failed.is_empty() => {
            format!("{} could not be read.", plural(survey.failed.len(), "resource"))
        }
        0 => format!("No drift in {}.", plural(survey.read, "resource")),
        drifted => format!("{drifted} of {} drifted.{advice}", plural(survey.read, "resource")),
    });
    lines.join("\n")
}

pub fn drift_json(survey: &DriftReport) -> Json {
    let difference = |Difference { path, expected, actual }: &Difference| json!({"path": path, "expected": exact::masked(expected), "actual": exact::masked(actual)});
    let drifted = |drift: &Drift| {
        json!({
            "logical_id": drift.recorded.address,
            "type": drift.recorded.resource_type,
            "physical_id": drift.recorded.physical_id.to_masked_json(),
            "status": if drift.found.is_some() { "modified" } else { "vanished" },
            "differences": drift.differences.iter().map(difference).collect::<Json>(),
        })
    };
    let reasons = |all: &[(String, String)]| {
        all.iter().map(|(address, why)| json!({"logical_id": address, "reason": why})).collect::<Json>()
    };
    json!({
        "stack": survey.stack_ref.stack,
        "target": survey.stack_ref.target,
        "deployment": survey.deployment,
        "read": survey.read,
        "drifted": survey.drift.iter().map(drifted).collect::<Json>(),
        "skipped": reasons(&survey.skipped),
        "failed": reasons(&survey.failed),
    })
}
