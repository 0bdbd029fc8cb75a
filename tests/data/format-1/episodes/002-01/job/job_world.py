"""The tools and the checker of multi_hop."""

from aitai import World
from aitai import check_answer


def get(world: World, person: str, field: str) -> str:
    """Look up one field of a person."""
    record = world["people"].get(person.strip().title())
    if record is None:
        return "error: no such person"
    return str(record.get(field.strip().lower(), "error: no such field"))
