"""Says where the orders are kept."""

import os


def handle(_event: object, _context: object) -> str:
    return f"orders are in {os.environ['TABLE']}"
