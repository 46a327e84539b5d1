//! Deploys feature flags, kept as files, through a provider in this process: `cargo run --example library`.

use std::path::PathBuf;
use std::{fs, io};

use serde_json::{Value, json};
use stackledger::{Call, Client, Provider, ProviderError, Request};

struct Flags {
    folder: PathBuf,
}

fn failed(error: io::Error) -> ProviderError {
    let code = if error.kind() == io::ErrorKind::NotFound { "NotFound" } else { "InternalFailure" };
    ProviderError::new(code, error.to_string())
}

impl Flags {
    /// A new flag is named after its token, so a call that comes again writes the same file.
    fn id(call: &Call) -> &str {
        call.properties["Id"].as_str().unwrap_or(&call.token)
    }

    fn write(&self, call: &Call) -> Result<Value, ProviderError> {
        let model = json!({"Id": Self::id(call), "State": call.properties["State"]});
        fs::write(self.folder.join(Self::id(call)), model.to_string()).map(|()| model).map_err(failed)
    }
}

impl Provider for Flags {
    fn schema(&self) -> String {
        let schema = json!({
            "typeName": "Example::Flags::Flag",
            "holdsData": false,
            "properties": {"Id": {"type": "string"}, "State": {"type": "string"}},
            "required": ["State"],
            "primaryIdentifier": ["/properties/Id"],
            "readOnlyProperties": ["/properties/Id"],
        });
        schema.to_string()
    }

    fn create(&self, call: &Call) -> Result<Value, ProviderError> {
        self.write(call)
    }

    fn read(&self, call: &Call) -> Result<Option<Value>, ProviderError> {
        let text = fs::read(self.folder.join(Self::id(call))).map_err(failed)?;
        serde_json::from_slice(&text).map_err(|error| failed(error.into()))
    }

    fn update(&self, call: &Call) -> Result<Value, ProviderError> {
        self.write(call)
    }

    fn delete(&self, call: &Call) -> Result<(), ProviderError> {
        fs::remove_file(self.folder.join(Self::id(call))).map_err(failed)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = tempfile::tempdir()?;
    let client = Client::new(&scratch.path().join("ledger.db").to_string_lossy(), "example")?
        .provider(Flags { folder: scratch.path().to_owned() })
        .on_event(|event| println!("  {} {}", event.kind, event.logical_id.as_deref().unwrap_or_default()));
    let template = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/library/flags.yaml");

    for state in ["off", "on"] {
        let request = Request::new("flags", template)
            .parameter("Checkout", state)
            .message(format!("Switch it {state}"));
        println!("{:?}", client.plan(&request)?.steps);
        let outcome = client.deploy(&request, |plan| plan.data_at_risk.is_empty())?;
        println!("{}: {:?}", outcome.status, outcome.outputs);
    }
    for deployment in client.history("flags")? {
        println!("{} {} {}", deployment.number, deployment.status, deployment.message.unwrap_or_default());
    }
    Ok(())
}
