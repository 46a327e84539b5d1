"""Runs AWS's SAM translator on the request that arrives as JSON, and prints the template or the faults."""

import sys

# The working folder comes first on the path, and a project's own json.py must not be run.
sys.path = [entry for entry in sys.path if entry]

import json  # noqa: E402


class Digits(float):
    """A number that remembers how it was written, so that 1.10 does not come back as 1.1."""

    written: str


def number(written: str) -> Digits:
    digits = Digits(written)
    digits.written = written
    return digits


def text(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(str(key))}:{text(member)}" for key, member in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(text(item) for item in value) + "]"
    return value.written if isinstance(value, Digits) else json.dumps(value)


def translate() -> dict[str, object]:
    try:
        from samtranslator.model.exceptions import InvalidDocumentException
        from samtranslator.parser.parser import Parser
        from samtranslator.translator.translator import Translator
        from samtranslator.utils.py27hash_fix import to_py27_compatible_template
    except ImportError:
        return {"missing": True}
    request = json.load(sys.stdin, parse_float=number)
    template, parameters = request["template"], request["parameters"]
    # These are the steps of the package's own `transform`, without its last, which respells numbers.
    try:
        to_py27_compatible_template(template, parameters)
        # The translator carries the names of AWS's managed policies, so IAM is not asked for more.
        return {"template": Translator(None, Parser()).translate(template, parameters, get_managed_policy_map=dict)}
    except InvalidDocumentException as error:
        return {"faults": [cause.message for cause in error.causes]}


sys.stdout.write(text(translate()))
