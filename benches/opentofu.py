#!/usr/bin/env python3
"""stackledger beside OpenTofu and cfn-lint, alternating, on the same work.

It needs `tofu` and `cfn-lint` on the PATH. With $BENCH_POSTGRES it also deploys with that database as the ledger.
"""

import os
import shutil
import sys
import uuid
from functools import partial
from typing import Any

from common import APPLY, LAYER, SANDBOX, Cost, layered, median, medians, scratch, sources

SIZES = (500, 2_000)
CONCURRENCY = 32
CALL_SECONDS = 0.2
TYPES: dict[str, dict[str, Any]] = {
    "CloudWatch::Dashboard": {"DashboardBody": "{}"},
    "CodeDeploy::Application": {},
    "Cognito::UserPool": {},
    "EC2::EIP": {},
    "EC2::InternetGateway": {},
    "EC2::SecurityGroup": {"GroupDescription": "bench"},
    "EC2::VPC": {"CidrBlock": "10.0.0.0/16"},
    "ECR::Repository": {},
    "ECS::Cluster": {},
    "EFS::FileSystem": {},
    "IAM::Group": {},
    "IAM::User": {},
    "KMS::Key": {},
    "Kinesis::Stream": {"ShardCount": 1, "RetentionPeriodHours": 24},
    "Logs::LogGroup": {"RetentionInDays": 7},
    "S3::Bucket": {"VersioningConfiguration": {"Status": "Enabled"}},
    "SNS::Topic": {"DisplayName": {"Ref": "AWS::StackName"}},
    "SQS::Queue": {"DelaySeconds": 5},
    "SSM::Parameter": {"Type": "String", "Value": {"Fn::Sub": "${AWS::Region}"}},
    "SecretsManager::Secret": {"GenerateSecretString": {"PasswordLength": 30}},
}


def tool(name: str) -> str:
    return shutil.which(name) or sys.exit(f"this benchmark needs {name} on the PATH")


def ours(size: int, ledger: str | None = None) -> list[Cost]:
    """A first deploy, a no-op plan, and a deploy that changes one resource."""
    with scratch() as folder:
        if ledger:
            folder.env["STACKLEDGER_LEDGER"] = ledger
        stack, template = f"bench-{uuid.uuid4().hex[:8]}", layered(size)
        deploy = ("deploy", stack, folder.write("template.json", template), *SANDBOX, *APPLY)
        costs = [folder.measure(*deploy), folder.measure("plan", stack, "template.json", "--exit-code")]
        template["Resources"][f"R{size - 1}"]["Properties"]["Description"] = "changed"
        folder.write("template.json", template)
        return [*costs, folder.measure(*deploy)]


def theirs(size: int) -> list[Cost]:
    def text(n: int) -> str:
        return " ".join(["v1", *(f"${{terraform_data.R{source}.id}}" for source in sources(n))])

    with scratch() as folder:
        folder.env["CHECKPOINT_DISABLE"] = "1"
        resources = {f"R{n}": {"input": text(n)} for n in range(size)}
        folder.write("main.tf.json", {"resource": {"terraform_data": resources}})
        tofu = partial(folder.measure, program=tool("tofu"))
        flags = ("-refresh=false", f"-parallelism={CONCURRENCY}", "-input=false")
        tofu("init")
        return [tofu("apply", "-auto-approve", *flags), tofu("plan", "-detailed-exitcode", *flags)]


def compare(name: str, own: Cost, other: Cost) -> None:
    speed, memory = other.seconds / own.seconds, own.mebibytes / other.mebibytes
    print(f"{name:<22}{own} against{other}: {speed:.0f}x faster, {memory:.2f} of the memory")


def with_latency() -> Cost:
    with scratch() as folder:
        folder.env["STACKLEDGER_SANDBOX_LATENCY_MS"] = str(CALL_SECONDS * 1000)
        template = folder.write("template.json", layered(SIZES[0]))
        return folder.measure("deploy", "bench", template, *SANDBOX, *APPLY, "--concurrency", str(LAYER))


def validate(program: str | None, *words: str) -> list[Cost]:
    retained = {"DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain"}
    kinds = enumerate([*TYPES.items()] * 10)
    resources = {f"R{n}": {"Type": f"AWS::{kind}", "Properties": given, **retained} for n, (kind, given) in kinds}
    with scratch() as folder:
        return [folder.measure(*words, folder.write("template.json", {"Resources": resources}), program=program)]


def main() -> None:
    for size in SIZES:
        (deploy, plan, change), (apply, their_plan) = medians(partial(ours, size), partial(theirs, size))
        compare(f"first deploy {size:,}", deploy, apply)
        compare(f"no-op plan {size:,}", plan, their_plan)
        print(f"{'one change':<22}{change}")
        if url := os.environ.get("BENCH_POSTGRES"):
            print("on Postgres: deploy{}, plan{}, one change{}".format(*medians(partial(ours, size, url))[0]))
    cost, path = median(with_latency), SIZES[0] // LAYER * CALL_SECONDS
    print(f"{'200 ms a call':<22}{cost}: {cost.seconds / path:.2f}x the critical path of {path:.1f} s")
    (own,), (linter,) = medians(partial(validate, None, "validate"), partial(validate, tool("cfn-lint")))
    compare("validate 200", own, linter)


if __name__ == "__main__":
    main()
