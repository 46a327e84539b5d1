"""Greets whoever the event names."""

import os


def handle(event: dict[str, object], _context: object) -> str:
    return f"{os.environ['GREETING']}, {event.get('name', 'world')}"
