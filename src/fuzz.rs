//! What the fuzzers in `tests/fuzz` call. Each reads bytes as a user's file, and returns the faults as shown.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use crate::model::desired::Answers;
use crate::model::plan::{Goal, Planner, TemplateGoal, Unplanned};
use crate::model::schema::Catalog;
use crate::model::state::{PlanOptions, State};
use crate::model::template::{Document, Report, SourceFile, parse_parameter_file};
use crate::model::value::Map;

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::default);

fn shown(report: &Report) -> String {
    format!("{}\n{}", report.render(), report.to_json())
}

fn document(bytes: &[u8]) -> Result<Document, Report> {
    Document::parse(SourceFile::decode("input", bytes)?)
}

/// Goes as far as `validate` does without reading another file.
pub fn template(bytes: &[u8]) -> Result<(), String> {
    let document = Arc::new(document(bytes).map_err(|report| shown(&report))?);
    document.masked_copy(&document.no_echo_spans());
    let planner = Planner {
        state: &State::default(),
        catalog: &CATALOG,
        providers: &|_| Ok(String::new()),
        options: &PlanOptions::default(),
        answers: &Answers::new(),
        offline: true,
    };
    match planner.plan(&Goal::Template(TemplateGoal::new(document, Map::new(), BTreeMap::new()))) {
        Err(Unplanned::Faults(report)) => Err(shown(&report)),
        Err(Unplanned::Refused(reasons)) => Err(reasons.join("\n")),
        _ => Ok(()),
    }
}

/// Reads the bytes as a parameter file too, which a project may name.
pub fn project(bytes: &[u8]) -> Result<(), String> {
    let document = document(bytes).map_err(|report| shown(&report))?;
    if let Err(report) = parse_parameter_file(&document.file) {
        shown(&report);
    }
    crate::source::project::read_file(&document).map(drop).map_err(|report| shown(&report))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_fuzzers_reach_the_readers() {
        let bucket = |property: &str| {
            format!("Resources: {{B: {{Type: AWS::S3::Bucket, Properties: {{{property}: abc}}}}}}")
        };
        assert_eq!(super::template(bucket("BucketName").as_bytes()), Ok(()));
        assert!(super::template(bucket("BucketNam").as_bytes()).unwrap_err().contains("BucketName"));
        assert_eq!(super::project(b"name: shop\nstacks: {web: {template: web.yaml}}"), Ok(()));
        assert!(super::project(b"name: shop\nstack: {}").unwrap_err().contains("unknown key `stack`"));
    }
}
