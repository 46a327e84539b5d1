//! Providers that are programs, spoken to in CloudFormation's handler protocol.

mod protocol;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value as Json;
use tokio::time::Instant;

use super::process::{self, Trouble};
use super::{Call, ErrorCode, Outcome, Provider, ProviderError, Subject};
use crate::schema::Schema;
use crate::template::SourceFile;
use crate::value::Map;

const CALL_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Plugin {
    handler: PathBuf,
    timeout: Duration,
}

/// The plugins in the subfolders of some folders. A subfolder with neither of a plugin's files is passed over.
pub fn discover(folders: &[PathBuf], timeout: Option<Duration>) -> Result<Vec<(Schema, Plugin)>, String> {
    let (mut plugins, mut homes) = (Vec::new(), HashMap::new());
    for folder in folders {
        let unreadable = |error| format!("cannot read the providers folder {}: {error}", folder.display());
        let folder = fs::canonicalize(folder).map_err(unreadable)?;
        if folder.join("schema.json").exists() {
            return Err(format!("{} is a plugin itself; give the folder that holds it", folder.display()));
        }
        let entries =
            fs::read_dir(&folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut subfolders: Vec<PathBuf> = entries.map_err(unreadable)?;
        subfolders.sort();
        for home in subfolders
            .into_iter()
            .filter(|home| home.join("schema.json").exists() || home.join("handler").exists())
        {
            let schema = load(&home)
                .map_err(|why| format!("the plugin in {} cannot be used: {why}", home.display()))?;
            match homes.insert(schema.type_name().to_owned(), home.clone()) {
                Some(other) if other != home => {
                    let kind = schema.type_name();
                    return Err(format!("both {} and {} provide {kind}", other.display(), home.display()));
                }
                _ => plugins.push((
                    schema,
                    Plugin { handler: home.join("handler"), timeout: timeout.unwrap_or(CALL_TIMEOUT) },
                )),
            }
        }
    }
    Ok(plugins)
}

fn load(home: &Path) -> Result<Schema, String> {
    rustix::fs::access(home.join("handler"), rustix::fs::Access::EXEC_OK)
        .map_err(|error| format!("`handler` must be an executable file ({error})"))?;
    let bytes =
        fs::read(home.join("schema.json")).map_err(|error| format!("cannot read schema.json: {error}"))?;
    let file = SourceFile::decode("schema.json", &bytes).map_err(|report| report.to_string())?;
    Schema::parse(&file.text).map_err(|why| format!("schema.json: {why}"))
}

impl Plugin {
    async fn ask(&self, request: &Json) -> Outcome {
        let handler = tokio::process::Command::new(&self.handler);
        match process::run(handler, "the handler", request.to_string().as_bytes(), self.timeout).await {
            Ok(ran) => protocol::outcome(&ran.stdout).unwrap_or_else(|why| {
                let what =
                    if ran.status.success() { why } else { format!("the handler ended with {}", ran.status) };
                Outcome::Unknown(ProviderError::new(
                    ErrorCode::InternalFailure,
                    process::with_stderr(what, &ran.stderr),
                ))
            }),
            Err(Trouble::NotStarted(why)) => Outcome::Failed(ProviderError::new(ErrorCode::Unavailable, why)),
            Err(Trouble::NoAnswer(why)) => {
                Outcome::Unknown(ProviderError::new(ErrorCode::InternalFailure, why))
            }
        }
    }
}

#[async_trait]
impl Provider for Plugin {
    async fn write(&self, call: Call<'_>) -> Outcome {
        match protocol::write_request(call) {
            Ok(request) => self.ask(&request).await,
            Err(error) => Outcome::Failed(error.into()),
        }
    }

    async fn read(&self, subject: Subject<'_>) -> Result<Option<Map>, ProviderError> {
        let (token, give_up_at) = (uuid::Uuid::new_v4(), Instant::now() + self.timeout);
        let mut progress = None;
        loop {
            let request = protocol::read_request(subject, token, progress.as_ref())?;
            match self.ask(&request).await {
                Outcome::Done(model) => return Ok(Some(model)),
                Outcome::Failed(error) if error.code == ErrorCode::NotFound => return Ok(None),
                Outcome::Failed(error) | Outcome::Unknown(error) => return Err(error),
                Outcome::Pending(_, delay) if Instant::now() + delay > give_up_at => {
                    return Err(ProviderError::new(
                        ErrorCode::InternalFailure,
                        "the handler's read does not finish",
                    ));
                }
                Outcome::Pending(so_far, delay) => {
                    progress = Some(so_far);
                    tokio::time::sleep(delay).await;
                }
            }
        }
    }
}
