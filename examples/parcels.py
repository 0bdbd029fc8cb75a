"""Answer a customer's question about an order: its day, its carrier or its depot."""

import hashlib

INSTRUCTIONS = "Find the order's parcel, then look up what the customer asks."
MAX_TURNS = 4
MAX_TOKENS = 24
EXAMPLES = 2

NAMES = ["Ada", "Ben", "Cleo", "Dev", "Eva", "Finn", "Gus", "Hana", "Ivo", "Jill", "Kai", "Lena"]
QUESTIONS = {
    "day": ["When does it arrive?", "On which day will I get it?", "When is it due?"],
    "carrier": ["Who delivers it?", "Which carrier has it?", "Who is bringing it?"],
    "depot": ["Where is it now?", "Which depot is it in?", "Where has it got to?"],
}
VALUES = {
    "day": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"],
    "carrier": ["Arrow", "Comet", "Falcon", "Rapid", "Swift", "Zip"],
    "depot": ["Bristol", "Dover", "Leeds", "London", "Oxford", "York"],
}


def _pick(key, choices):
    """Stands in for a database."""
    return choices[int(hashlib.sha256(key.encode()).hexdigest(), 16) % len(choices)]


def parcel_of(order: int) -> str:
    """The code of the parcel that an order is in."""
    return f"P{_pick(str(order), range(100, 1000))}"


def track(parcel: str, detail: str) -> str:
    """One detail of a parcel: its day, carrier or depot."""
    if not parcel.startswith("P") or detail not in VALUES:
        return "error: no such parcel or detail"
    return _pick(parcel + detail, VALUES[detail])


def generate(rng):
    order, detail = rng.randint(100_000, 999_999), rng.choice(list(QUESTIONS))
    prompt = f"{rng.choice(NAMES)} here, about order {order}. {rng.choice(QUESTIONS[detail])}"
    answer = track(parcel_of(order), detail)
    return {"prompt": prompt, "answer": answer, "order": order, "detail": detail}


def solve(task, call):
    return call("track", parcel=call("parcel_of", order=task["order"]), detail=task["detail"])
