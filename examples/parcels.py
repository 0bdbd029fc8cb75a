"""Tell a customer on which day an order's parcel arrives."""

import hashlib

INSTRUCTIONS = "Look the parcel up, one step at a time."
MAX_TURNS = 4
MAX_TOKENS = 24

DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
QUESTIONS = [
    "When does order {} arrive?",
    "On which day will I get order {}?",
    "My order number is {}. When is it due?",
    "Where is order {}? I need the day.",
]


def _pick(key, count):
    """Stands in for a database."""
    return int(hashlib.sha256(key.encode()).hexdigest(), 16) % count


def parcel_of(order: int) -> str:
    """The code of the parcel that an order is in."""
    return f"P{100 + _pick(str(order), 900)}"


def due(parcel: str) -> str:
    """The day on which a parcel arrives."""
    return DAYS[_pick(parcel, len(DAYS))] if parcel.startswith("P") else "error: no such parcel"


def generate(rng):
    order = rng.randint(1000, 9999)
    prompt = rng.choice(QUESTIONS).format(order)
    return {"prompt": prompt, "answer": due(parcel_of(order)), "order": order}


def solve(task, call):
    return call("due", parcel=call("parcel_of", order=task["order"]))
