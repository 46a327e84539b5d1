"""An AWS client that shares no code with stackledger: one call a line in, one answer a line out."""

import functools
import json
import sys

import boto3
import botocore.exceptions


@functools.cache
def client(service):
    return boto3.client(service, endpoint_url=sys.argv[1], region_name="us-east-1")


def plain(value):
    return value.read().decode(errors="replace") if hasattr(value, "read") else str(value)


for line in sys.stdin:
    service, operation, parameters = json.loads(line)
    try:
        answer = {"answer": getattr(client(service), operation)(**parameters)}
    except botocore.exceptions.ClientError as error:
        answer = {"refusal": str(error)}
    except Exception as error:  # noqa: BLE001
        answer = {"mistake": repr(error)}
    print(json.dumps(answer, default=plain), flush=True)
