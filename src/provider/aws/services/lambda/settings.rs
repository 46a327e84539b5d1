//! A function's configuration, between a template's form and the API's.

use aws_sdk_lambda::types::{
    DeadLetterConfig, Environment, EphemeralStorage, FileSystemConfig, FunctionConfiguration, ImageConfig,
    LoggingConfig, SnapStart, TracingConfig, VpcConfig,
};
use serde_json::json;

use crate::model::value::{Map, Value, at_dotted};
use crate::provider::aws::services::values::{model_of, parsed, part, parts, text, texts};
use crate::provider::controller::{Result, WriteContext};

/// What `UpdateFunctionConfiguration` changes.
pub const NAMES: &[&str] = &[
    "Role",
    "Runtime",
    "Handler",
    "Description",
    "Timeout",
    "MemorySize",
    "Environment",
    "Layers",
    "VpcConfig",
    "DeadLetterConfig",
    "KmsKeyArn",
    "TracingConfig",
    "EphemeralStorage",
    "LoggingConfig",
    "ImageConfig",
    "FileSystemConfigs",
    "SnapStart",
];

/// Sets all of `NAMES` on a create or an update, whose builders share no trait.
macro_rules! configured {
    ($request:expr, $wanted:expr) => {
        $request
            .set_role(text($wanted, "Role")?)
            .set_runtime(text($wanted, "Runtime")?.as_deref().map(Into::into))
            .set_handler(text($wanted, "Handler")?)
            .set_description(text($wanted, "Description")?)
            .set_timeout(parsed($wanted, "Timeout")?)
            .set_memory_size(parsed($wanted, "MemorySize")?)
            .set_layers(texts($wanted, "Layers"))
            .set_kms_key_arn(text($wanted, "KmsKeyArn")?)
            .set_environment(part($wanted, "Environment").map(settings::environment).transpose()?)
            .set_vpc_config(part($wanted, "VpcConfig").map(settings::vpc).transpose()?)
            .set_dead_letter_config(
                part($wanted, "DeadLetterConfig").map(settings::dead_letters).transpose()?,
            )
            .set_tracing_config(part($wanted, "TracingConfig").map(settings::tracing).transpose()?)
            .set_ephemeral_storage(part($wanted, "EphemeralStorage").map(settings::storage).transpose()?)
            .set_logging_config(part($wanted, "LoggingConfig").map(settings::logging).transpose()?)
            .set_image_config(part($wanted, "ImageConfig").map(settings::image).transpose()?)
            .set_snap_start(part($wanted, "SnapStart").map(settings::snap_start).transpose()?)
            .set_file_system_configs(settings::file_systems($wanted)?)
    };
}
pub(super) use configured;

/// Lambda keeps whatever an update leaves out, so these take a dropped property back.
fn resets(function: &str) -> Map {
    model_of(json!({
        "Description": "",
        "Timeout": 3,
        "MemorySize": 128,
        "Environment": {},
        "Layers": [],
        "VpcConfig": {},
        "DeadLetterConfig": {},
        "KmsKeyArn": "",
        "TracingConfig": {},
        "EphemeralStorage": {"Size": 512},
        "LoggingConfig": {"LogFormat": "Text", "LogGroup": format!("/aws/lambda/{function}")},
        "ImageConfig": {},
        "FileSystemConfigs": [],
        "SnapStart": {"ApplyOn": "None"},
        "Architectures": ["x86_64"],
    }))
}

/// What an update sends.
pub fn to_send(job: &WriteContext<'_>, function: &str) -> Map {
    let resets = resets(function);
    let mut wanted = job.with_resets(resets.clone());
    if job.removable("LoggingConfig").is_some_and(|earlier| earlier.get("LogGroup").is_some())
        && let Some(Value::Map(logging)) = wanted.get_mut("LoggingConfig")
        && let Some(default) = at_dotted(&resets, "LoggingConfig.LogGroup")
    {
        logging.entry("LogGroup".into()).or_insert_with(|| default.clone());
    }
    wanted
}

pub fn environment(given: &Map) -> Result<Environment> {
    let mut variables = std::collections::HashMap::new();
    if let Some(given) = part(given, "Variables") {
        for name in given.keys() {
            variables.extend(text(given, name)?.map(|value| (name.clone(), value)));
        }
    }
    Ok(Environment::builder().set_variables(Some(variables)).build())
}

pub fn vpc(given: &Map) -> Result<VpcConfig> {
    Ok(VpcConfig::builder()
        .set_subnet_ids(Some(texts(given, "SubnetIds").unwrap_or_default()))
        .set_security_group_ids(Some(texts(given, "SecurityGroupIds").unwrap_or_default()))
        .ipv6_allowed_for_dual_stack(parsed(given, "Ipv6AllowedForDualStack")?.unwrap_or(false))
        .build())
}

pub fn dead_letters(given: &Map) -> Result<DeadLetterConfig> {
    Ok(DeadLetterConfig::builder().target_arn(text(given, "TargetArn")?.unwrap_or_default()).build())
}

pub fn tracing(given: &Map) -> Result<TracingConfig> {
    Ok(TracingConfig::builder().mode(text(given, "Mode")?.as_deref().unwrap_or("PassThrough").into()).build())
}

pub fn storage(given: &Map) -> Result<EphemeralStorage> {
    Ok(EphemeralStorage::builder().set_size(parsed(given, "Size")?).build()?)
}

pub fn logging(given: &Map) -> Result<LoggingConfig> {
    Ok(LoggingConfig::builder()
        .log_format(text(given, "LogFormat")?.as_deref().unwrap_or("Text").into())
        .set_application_log_level(text(given, "ApplicationLogLevel")?.as_deref().map(Into::into))
        .set_system_log_level(text(given, "SystemLogLevel")?.as_deref().map(Into::into))
        .set_log_group(text(given, "LogGroup")?)
        .build())
}

pub fn image(given: &Map) -> Result<ImageConfig> {
    Ok(ImageConfig::builder()
        .set_command(texts(given, "Command"))
        .set_entry_point(texts(given, "EntryPoint"))
        .set_working_directory(text(given, "WorkingDirectory")?)
        .build())
}

pub fn snap_start(given: &Map) -> Result<SnapStart> {
    Ok(SnapStart::builder().set_apply_on(text(given, "ApplyOn")?.as_deref().map(Into::into)).build())
}

pub fn file_systems(wanted: &Map) -> Result<Option<Vec<FileSystemConfig>>> {
    let mount = |given: &Map| {
        let mount = FileSystemConfig::builder().set_arn(text(given, "Arn")?);
        Ok(mount.set_local_mount_path(text(given, "LocalMountPath")?).build()?)
    };
    wanted
        .get("FileSystemConfigs")
        .map(|_| parts(wanted, "FileSystemConfigs").map(mount).collect())
        .transpose()
}

/// The configuration as a model, for a function that is recorded with these properties.
pub fn found(function: &FunctionConfiguration, recorded: &Map) -> Map {
    // Lambda reorders these, and the schema takes their order to matter.
    let in_recorded_order = |name: &str, ids: &[String]| {
        let order = part(recorded, "VpcConfig").and_then(|vpc| texts(vpc, name)).unwrap_or_default();
        let mut ids = ids.to_vec();
        ids.sort_by_key(|id| order.iter().position(|own| own == id).unwrap_or(usize::MAX));
        ids
    };
    // Variables that the template does not govern may be secrets, and stay out of the ledger.
    let environment = function.environment().filter(|_| recorded.contains_key("Environment"));
    let mounts = function.file_system_configs().iter();
    let mounts = mounts.map(|it| json!({"Arn": it.arn(), "LocalMountPath": it.local_mount_path()}));
    model_of(json!({
        "Arn": function.function_arn(),
        "CodeSha256": function.code_sha256(),
        "Role": function.role(),
        "Runtime": function.runtime().map(|it| it.as_str()),
        "Handler": function.handler(),
        "Description": function.description().unwrap_or_default(),
        "Timeout": function.timeout(),
        "MemorySize": function.memory_size(),
        "PackageType": function.package_type().map(|it| it.as_str()),
        "Architectures": function.architectures().iter().map(|it| it.as_str()).collect::<Vec<_>>(),
        "Environment": environment.map(|it| json!({"Variables": it.variables()})),
        "Layers": function.layers().iter().map(|layer| layer.arn()).collect::<Vec<_>>(),
        "VpcConfig": function.vpc_config().map(|it| json!({
            "SubnetIds": in_recorded_order("SubnetIds", it.subnet_ids()),
            "SecurityGroupIds": in_recorded_order("SecurityGroupIds", it.security_group_ids()),
            "Ipv6AllowedForDualStack": it.ipv6_allowed_for_dual_stack().unwrap_or(false),
        })),
        "DeadLetterConfig": {"TargetArn": function.dead_letter_config().and_then(|it| it.target_arn()).unwrap_or_default()},
        "KmsKeyArn": function.kms_key_arn().unwrap_or_default(),
        "TracingConfig": function.tracing_config().map(|it| json!({"Mode": it.mode().map(|it| it.as_str())})),
        "EphemeralStorage": function.ephemeral_storage().map(|it| json!({"Size": it.size()})),
        "LoggingConfig": function.logging_config().map(|it| json!({
            "LogFormat": it.log_format().map(|it| it.as_str()),
            "ApplicationLogLevel": it.application_log_level().map(|it| it.as_str()),
            "SystemLogLevel": it.system_log_level().map(|it| it.as_str()),
            "LogGroup": it.log_group(),
        })),
        "ImageConfig": function.image_config_response().and_then(|it| it.image_config()).map(|it| json!({
            "Command": it.command(),
            "EntryPoint": it.entry_point(),
            "WorkingDirectory": it.working_directory(),
        })),
        "FileSystemConfigs": mounts.collect::<Vec<_>>(),
        "SnapStart": function.snap_start().map(|it| json!({"ApplyOn": it.apply_on().map(|it| it.as_str())})),
        "SnapStartResponse": function.snap_start().map(|it| json!({
            "ApplyOn": it.apply_on().map(|it| it.as_str()),
            "OptimizationStatus": it.optimization_status().map(|it| it.as_str()),
        })),
    }))
}
