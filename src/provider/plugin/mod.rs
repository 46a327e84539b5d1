//! Providers that are programs, spoken to in CloudFormation's handler protocol.

pub mod protocol;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value as Json;
use tokio::time::Instant;

use self::protocol::HandlerRequest;
use super::aws::Aws;
use super::{ErrorCode, HandlerError, ResourceProvider, Subject, WriteCall, WriteOutcome, process};
use crate::model::schema::Schema;
use crate::model::template::SourceFile;
use crate::model::value::{Map, Scrubber, Value, exact};

const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// A shorter key is a placeholder, and may turn up in an answer by chance.
const SHORTEST_KEY: usize = 16;

#[derive(Clone)]
pub struct Plugin {
    handler: PathBuf,
    timeout: Duration,
    /// Where its credentials come from, if its schema lists permissions.
    aws: Option<Arc<Aws>>,
}

/// The plugins in the subfolders of some folders. A subfolder with neither of a plugin's files is passed over.
pub fn discover(
    folders: &[PathBuf],
    timeout: Option<Duration>,
    aws: &Arc<Aws>,
) -> Result<Vec<(Schema, Plugin)>, String> {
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
            let (schema, calls_aws) = load(&home)
                .map_err(|why| format!("the plugin in {} cannot be used: {why}", home.display()))?;
            match homes.insert(schema.type_name().to_owned(), home.clone()) {
                Some(other) if other != home => {
                    let kind = schema.type_name();
                    return Err(format!("both {} and {} provide {kind}", other.display(), home.display()));
                }
                _ => plugins.push((
                    schema,
                    Plugin {
                        handler: home.join("handler"),
                        timeout: timeout.unwrap_or(CALL_TIMEOUT),
                        aws: calls_aws.then(|| aws.clone()),
                    },
                )),
            }
        }
    }
    Ok(plugins)
}

/// The schema, and whether it lists permissions.
fn load(home: &Path) -> Result<(Schema, bool), String> {
    rustix::fs::access(home.join("handler"), rustix::fs::Access::EXEC_OK)
        .map_err(|error| format!("`handler` must be an executable file ({error})"))?;
    let bytes =
        fs::read(home.join("schema.json")).map_err(|error| format!("cannot read schema.json: {error}"))?;
    let file = SourceFile::decode("schema.json", &bytes).map_err(|report| report.to_string())?;
    let schema = Schema::parse(&file.text).map_err(|why| format!("schema.json: {why}"))?;
    let document = exact::parse(&file.text).unwrap_or_default();
    let handlers = document["handlers"].as_object().into_iter().flat_map(|handlers| handlers.values());
    let mut permissions = handlers.filter_map(|handler| handler["permissions"].as_array()).flatten();
    // AWS's scaffolding writes `[""]` for none.
    Ok((schema, permissions.any(|permission| permission != "")))
}

/// An SDK in the handler must act as the stack does, and not as whoever ran the command.
fn sign_in(handler: &mut tokio::process::Command, credentials: &Json, region: &str) {
    handler.env_remove("AWS_PROFILE").env("AWS_REGION", region).env("AWS_DEFAULT_REGION", region);
    for (variable, field) in [
        ("AWS_ACCESS_KEY_ID", "accessKeyId"),
        ("AWS_SECRET_ACCESS_KEY", "secretAccessKey"),
        ("AWS_SESSION_TOKEN", "sessionToken"),
    ] {
        match credentials[field].as_str() {
            Some(value) => handler.env(variable, value),
            None => handler.env_remove(variable),
        };
    }
}

impl Plugin {
    /// The same plugin, with the credentials of another session.
    pub fn signed_in_to(&self, aws: &Arc<Aws>) -> Self {
        Self { aws: self.aws.as_ref().map(|_| aws.clone()), ..self.clone() }
    }

    /// The credentials for a request, and what masks them in whatever the handler prints.
    async fn authorise(
        &self,
        request: &HandlerRequest<'_>,
    ) -> Result<(Option<Json>, Scrubber), HandlerError> {
        let Some(aws) = &self.aws else { return Ok((None, Scrubber::default())) };
        let keys = aws.keys(request.stack_ref, &request.record.resource_type).await?;
        let credentials = serde_json::json!(keys);
        let secrets = keys.session_token.into_iter().chain([keys.secret_access_key, keys.access_key_id]);
        let secrets = secrets.filter(|key| key.len() >= SHORTEST_KEY).map(|key| Value::Text(key).concealed());
        Ok((Some(credentials), Scrubber::of(&secrets.collect::<Vec<_>>())))
    }

    async fn ask(&self, request: HandlerRequest<'_>) -> WriteOutcome {
        let (credentials, scrubber) = match self.authorise(&request).await {
            Ok(authorised) => authorised,
            Err(error) => return WriteOutcome::Failed(error),
        };
        let masked = |output: &[u8]| scrubber.text(&encoding_rs::UTF_8.decode(output).0).into_bytes();
        let mut handler = tokio::process::Command::new(&self.handler);
        if let Some(credentials) = &credentials {
            sign_in(&mut handler, credentials, &request.stack_ref.region);
        }
        let input = request.text(credentials);
        let child = match process::start(handler, None) {
            Ok(child) => child,
            Err(why) => return WriteOutcome::Failed(HandlerError::new(ErrorCode::Unavailable, why)),
        };
        let unknown = |why: String, stderr: &[u8]| {
            let code = ErrorCode::InternalFailure;
            WriteOutcome::Unknown(process::failure(code, why, &masked(stderr), request.knows_secret))
        };
        match process::finish(child, "the handler", input.as_bytes(), self.timeout).await {
            Ok(ran) => protocol::outcome(&masked(&ran.stdout)).unwrap_or_else(|why| {
                let why =
                    if ran.status.success() { why } else { format!("the handler ended with {}", ran.status) };
                unknown(why, &ran.stderr)
            }),
            Err(unfinished) => unknown(unfinished.why, &unfinished.stderr),
        }
    }
}

#[async_trait]
impl ResourceProvider for Plugin {
    fn calls_aws(&self) -> bool {
        self.aws.is_some()
    }

    async fn write(&self, call: WriteCall<'_>) -> WriteOutcome {
        match protocol::write_request(call) {
            Ok(request) => self.ask(request).await,
            Err(error) => WriteOutcome::Failed(error.into()),
        }
    }

    async fn read(&self, subject: Subject<'_>) -> Result<Option<Map>, HandlerError> {
        let (token, give_up_at) = (uuid::Uuid::new_v4(), Instant::now() + self.timeout);
        let mut progress = None;
        loop {
            let request = protocol::read_request(subject, token, progress.as_ref())?;
            match self.ask(request).await {
                WriteOutcome::Done(model) => return Ok(Some(model)),
                WriteOutcome::Failed(error) if error.code == ErrorCode::NotFound => return Ok(None),
                WriteOutcome::Failed(error) | WriteOutcome::Unknown(error) => return Err(error),
                WriteOutcome::Pending(_, delay) if Instant::now() + delay > give_up_at => {
                    return Err(HandlerError::new(
                        ErrorCode::InternalFailure,
                        "the handler's read does not finish",
                    ));
                }
                WriteOutcome::Pending(so_far, delay) => {
                    progress = Some(so_far);
                    tokio::time::sleep(delay).await;
                }
            }
        }
    }
}
