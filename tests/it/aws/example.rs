//! The script in `examples/aws`, run against an emulator.

use std::path::Path;
use std::process::Command;

use super::emulator::{MINISTACK, unique};
use crate::support::cloud::write_executable;
use crate::support::{finish, json, python};

/// The two commands of the AWS CLI that the script uses, on the library that the CLI is built on.
const AWS: &str = r#"
import sys, boto3
ssm = boto3.client("ssm", region_name="us-east-1")
option = lambda name: sys.argv[sys.argv.index(name) + 1]
if sys.argv[1:3] == ["ssm", "get-parameter"]:
    print(ssm.get_parameter(Name=option("--name"))["Parameter"]["Value"])
else:
    assert sys.argv[1:3] == ["ssm", "put-parameter"]
    ssm.put_parameter(Name=option("--name"), Type=option("--type"), Value=option("--value"), Overwrite=True)
"#;

#[test]
fn the_life_cycle_script_runs_to_its_end() {
    let (space, stack) = (MINISTACK.space(), unique("life"));
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/aws");
    finish(Command::new("cp").arg("-R").arg(example).arg(space.path("example"))).exits(0);
    write_executable(
        &space.path("aws"),
        &format!("#!{}\n{AWS}", python::programs().join("python").display()),
    );
    let own = Path::new(env!("CARGO_BIN_EXE_stackledger")).parent().unwrap();
    let path = format!("{}:{}:{}", space.path("").display(), own.display(), space.env["PATH"]);
    let mut script = Command::new(space.path("example/life.sh"));
    finish(script.arg(&stack).env_clear().envs(&space.env).env("PATH", path))
        .exits(0)
        .says("AWS has: welcome");
    let story =
        space.rows("SELECT operation FROM audit_deployments WHERE status = 'succeeded' ORDER BY number");
    assert_eq!(story[story.len() - 2..], ["rollback", "destroy"]);
    let queues = MINISTACK.call("sqs list_queues", json!({"QueueNamePrefix": stack}));
    assert!(queues["QueueUrls"][0].is_null(), "{queues}");
}
