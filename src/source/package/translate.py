"""Runs AWS's SAM translator on the request that arrives as JSON, and prints the template or the faults."""

import sys

# The working folder comes first on the path, and a project's own json.py must not be run.
sys.path = [entry for entry in sys.path if entry]

import json  # noqa: E402


class NoMorePolicies:
    """The translator carries the names of AWS's managed policies, so IAM is not asked for them."""

    def load(self) -> dict[str, str]:
        return {}


def translate() -> dict[str, object]:
    try:
        from samtranslator.model.exceptions import InvalidDocumentException
        from samtranslator.translator.transform import transform
    except ImportError:
        return {"missing": True}
    request = json.load(sys.stdin)
    try:
        return {"template": transform(request["template"], request["parameters"], NoMorePolicies())}
    except InvalidDocumentException as error:
        return {"faults": [cause.message for cause in error.causes]}


json.dump(translate(), sys.stdout)
