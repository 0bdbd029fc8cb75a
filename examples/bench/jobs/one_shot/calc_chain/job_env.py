import random

GOODS = ("pens spoons lamps keys gloves nails chairs eggs towels books boxes maps bolts tickets "
         "cups stamps lemons socks shoes wheels apples ropes hats candles coins tiles bricks").split()
# letter: (tool, wording, optional tail). Upper case means the operand is a count.
OPS = {
    "a": ("add", "add", " to it"),
    "i": ("add", "increase it by", ""),
    "s": ("subtract", "subtract", " from it"),
    "t": ("subtract", "take away", ""),
    "m": ("multiply", "multiply by", ""),
    "n": ("multiply", "multiply it by", ""),
    "o": ("multiply", "multiply that by", ""),
}
# A trailing "-" makes the running total go negative.
SHAPES = ["t", "A", "nS", "Ti-", "oas", "ItS", "iTma-", "ntA", "sAotn", "SIm-", "ainT", "mAts",
          "tSi-", "Anima", "oTsI", "asnS-", "ItoAs", "mTa", "iSAt", "nsaoT-"]


def deck(rng, values):
    while True:
        cards = list(values)
        rng.shuffle(cards)
        yield from cards


def build(shape, rng, goods, starts, joins, ends, tails):
    negative = shape.endswith("-")
    shape = shape.rstrip("-")
    names = [next(goods) for _ in range(len(shape) + 1)]
    for _ in range(3000):
        first = rng.randint(100, 999)
        total, low, rows = first, first, []
        for c in shape:
            tool = OPS[c.lower()][0]
            if c.isupper():
                b = rng.randint(100, 999)
            else:
                b = rng.randint(2, 9) if tool == "multiply" else rng.randint(3, 29)
            new = {"add": total + b, "subtract": total - b, "multiply": total * b}[tool]
            rows.append((c, total, b, new))
            total, low = new, min(low, new)
        if (low < 0) == negative:
            break
    prompt = next(starts) + " " + names[0]
    steps = [("start with " + names[0], "", "count", {"goods": names[0]}, first)]
    for (c, a, b, new), g in zip(rows, names[1:]):
        tool, words, tail = OPS[c.lower()]
        clause = f"{words} the number of {g}" if c.isupper() else f"{words} {b}"
        prompt += next(joins) + clause + (tail if tail and next(tails) else "")
        if c.isupper():
            keep = f" (keep {a})"
            steps.append((f"{clause}, count {g}", keep, "count", {"goods": g}, b))
            steps.append((f"now {tool} {g}", keep, tool, {"a": a, "b": b}, new))
        else:
            steps.append((clause, "", tool, {"a": a, "b": b}, new))
    prompt += next(ends)
    last = f"Step {len(steps) + 1}: done"
    plan = "".join(f"Step {k}: {s[0]}\n" for k, s in enumerate(steps, 1)) + last + "\n"
    turns = []
    for k, (line, keep, tool, args, result) in enumerate(steps, 1):
        note = (plan if k == 1 else "") + f"Do Step {k}: {line}{keep}"
        turns.append({"role": "assistant", "content": note,
                      "tool_calls": [{"name": tool, "arguments": args}]})
        turns.append({"role": "tool", "content": str(result)})
    turns.append({"role": "assistant", "content": f"Do {last}\nAnswer: {total}"})
    return {"prompt": prompt, "completion": turns}


def demonstrations(task):
    rng = random.Random(7)
    goods = deck(rng, GOODS)
    starts = deck(rng, ["Count the", "Count our", "Take the count of", "Start with the number of"])
    joins = deck(rng, [". Then ", ". Next, ", ", then ", " and then "])
    ends = deck(rng, [".", ".", ". What do you get?", ". What is the result?"])
    tails = deck(rng, [True, False])
    for shape in SHAPES + SHAPES[5:] * 2:
        yield build(shape, rng, goods, starts, joins, ends, tails)
