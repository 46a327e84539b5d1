"""Example::Notes::Label, written as it would be for CloudFormation's registry."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cloudformation_cli_python_lib import Action, OperationStatus, ProgressEvent, Resource, exceptions
from cloudformation_cli_python_lib.interface import BaseModel

TYPE_NAME = "Example::Notes::Label"


@dataclass
class Label(BaseModel):
    """`cfn generate` writes such a class from the schema."""

    Id: str | None
    Colour: str | None

    @classmethod
    def _deserialize(cls, json_data: Mapping[str, Any] | None) -> "Label | None":
        return cls(json_data.get("Id"), json_data.get("Colour")) if json_data else None


resource = Resource(TYPE_NAME, Label)


def path_of(name: str) -> Path:
    return Path(os.environ.get("NOTES_DIR", "notes"), Path(name).name + ".label")


def existing(label: Any) -> Path:
    if not path_of(label.Id).exists():
        raise exceptions.NotFound(TYPE_NAME, label.Id)
    return path_of(label.Id)


@resource.handler(Action.CREATE)
def create(_session: Any, request: Any, context: Any) -> ProgressEvent:
    """Takes two calls, as a slow service would."""
    label = request.desiredResourceState
    if not context.get("reserved"):
        label.Id = request.clientRequestToken
        return ProgressEvent(OperationStatus.IN_PROGRESS, resourceModel=label, callbackContext={"reserved": True})
    path_of(label.Id).parent.mkdir(parents=True, exist_ok=True)
    path_of(label.Id).write_text(label.Colour, encoding="utf-8")
    return ProgressEvent(OperationStatus.SUCCESS, resourceModel=label)


@resource.handler(Action.READ)
def read(_session: Any, request: Any, _context: Any) -> ProgressEvent:
    label = request.desiredResourceState
    label.Colour = existing(label).read_text(encoding="utf-8")
    return ProgressEvent(OperationStatus.SUCCESS, resourceModel=label)


@resource.handler(Action.UPDATE)
def update(_session: Any, request: Any, _context: Any) -> ProgressEvent:
    label = request.desiredResourceState
    existing(label).write_text(label.Colour, encoding="utf-8")
    return ProgressEvent(OperationStatus.SUCCESS, resourceModel=label)


@resource.handler(Action.DELETE)
def delete(_session: Any, request: Any, _context: Any) -> ProgressEvent:
    existing(request.desiredResourceState).unlink()
    return ProgressEvent(OperationStatus.SUCCESS)
