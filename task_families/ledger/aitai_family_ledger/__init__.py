"""ledger: carry out payments through tools that change the books. The check reads the books."""

from collections.abc import Callable
from random import Random
from typing import Any

from aitai import FIRST_NAMES, CallTool, Family, Item, Tier, World, hookimpl, same_answer

ORDERS = {
    "sweep": (
        "Move all of {payer}'s money to {payee}.",
        "Empty {payer}'s account into {payee}'s.",
        "{payer} pays {payee} everything.",
        "Send {payer}'s whole balance to {payee}.",
        "Give {payee} all that {payer} has.",
    ),
    "pay": (
        "{payer} pays {payee} {amount}; if that is refused, {other} pays instead.",
        "Send {amount} to {payee} from {payer}, or from {other} if {payer} can't cover it.",
    ),
    "match": (
        "{payer} pays {payee} as much as {other} holds, unless that is refused.",
        "If {payer} can cover it, send {payee} a sum equal to {other}'s balance from {payer}.",
    ),
}
QUESTIONS = ("What does {} have now?", "Report {}'s new balance.", "What is {}'s balance then?")


class Books(Tier):
    orders: tuple[int, int]
    """The least and the most payments asked for."""
    kinds: tuple[str, ...]
    accounts: int


def balance(world: World, account: str) -> str:
    """The money in an account."""
    return str(world["books"].get(account.strip().title(), "error: no such account"))


def transfer(world: World, payer: str, payee: str, amount: int) -> str:
    """Move money. The bank keeps a fee, and refuses overdrafts."""
    books, payer, payee = world["books"], payer.strip().title(), payee.strip().title()
    if payer not in books or payee not in books:
        return "error: no such account"
    if payer == payee or amount < 1:
        return "error: not a payment"
    if amount > books[payer]:
        return "refused"
    books[payer] -= amount
    books[payee] += max(0, amount - world["fee"])
    return "done"


def check(world: World, answer: str, expected: str) -> bool:
    """Every account must be right. A fee is gone for good, so a stray transfer always shows."""
    return world["books"] == world["right_books"] and same_answer(answer, expected)


def generate(rng: Random, tier: Books) -> Item:
    opening = {name: rng.randint(20, 400) for name in rng.sample(FIRST_NAMES, tier.accounts)}
    world: World = {"books": dict(opening), "fee": rng.randint(1, 9)}
    books, orders, sentences = world["books"], [], []
    for _ in range(rng.randint(*tier.orders)):
        payer = rng.choice([name for name in books if books[name]] or list(books))
        payee, other = rng.sample([name for name in books if name != payer], 2)
        kind, amount = rng.choice(tier.kinds), rng.randint(20, 400)
        order = {"payer": payer, "payee": payee, "other": other, "amount": amount, "kind": kind}
        orders.append(order)
        sentences.append(rng.choice(ORDERS[kind]).format(**order))
        amount = {"sweep": books[payer], "match": books[other]}.get(kind, amount)
        if transfer(world, payer, payee, amount) == "refused" and kind == "pay":
            transfer(world, other, payee, amount)
    return Item(
        prompt=" ".join([*sentences, rng.choice(QUESTIONS).format(payee)]),
        answer=str(books[payee]),
        world={"books": opening, "fee": world["fee"], "right_books": books},
        query={"orders": orders, "report": payee},
    )


def solve(query: dict[str, Any], call: CallTool) -> str:
    for order in query["orders"]:
        payer, payee, amount = order["payer"], order["payee"], order["amount"]
        if order["kind"] != "pay":
            holder = payer if order["kind"] == "sweep" else order["other"]
            amount = int(call("balance", account=holder))
        outcome = call("transfer", payer=payer, payee=payee, amount=amount)
        if outcome == "refused" and order["kind"] == "pay":
            call("transfer", payer=order["other"], payee=payee, amount=amount)
    return call("balance", account=query["report"])


FAMILY = Family(
    name="ledger",
    default=True,
    description="Make payments in order and report a balance. The final books must be right too.",
    instructions="Keep the books with the tools, one step at a time.",
    tools=[balance, transfer],
    check=check,
    generate=generate,
    solve=solve,
    tiers={
        "easy": Books(
            orders=(1, 1), kinds=("sweep",), accounts=4, examples=2, max_turns=5, max_tokens=48
        ),
        "standard": Books(
            orders=(2, 3), kinds=tuple(ORDERS), accounts=5, max_turns=12, max_tokens=128
        ),
        "hard": Books(orders=(4, 6), kinds=tuple(ORDERS), accounts=6, max_turns=20, max_tokens=128),
    },
)


@hookimpl
def register_families(register: Callable[[Family], None]) -> None:
    register(FAMILY)
