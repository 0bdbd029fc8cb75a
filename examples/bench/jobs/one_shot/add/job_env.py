"""Column addition with labelled digits, so that every look-up is a simple copy."""
import random
from collections import Counter


def work(a, b):
    x = [int(d) for d in str(a)]
    y = [int(d) for d in str(b)]
    lx, ly, lr = "ABCD", "PQRS", "WXYZ"
    out = ["So"]
    out += [f"{l}{d}" for l, d in zip(lx, x)]
    out += [f"{l}{d}" for l, d in zip(ly, y)]
    facts, res, carry = [], {}, 0
    for i in (3, 2, 1, 0):
        t = x[i] + carry
        s = t + y[i]
        if i == 3:
            out.append(f"{lx[i]}{x[i]}")
        else:
            out.append(f"{lx[i]}{x[i]}+{carry}={t}")
        out.append(f"{ly[i]}{y[i]}+{t}={s}")
        facts.append((y[i], t))
        carry = s // 10
        if i:
            res[i] = f"{lr[i]}{s % 10}"
            out.append(res[i])
    out += [res[1], res[2], res[3]]
    return " ".join(out) + f"\nAnswer: {a + b}", facts


def demonstrations(task):
    rng = random.Random(7)
    seen = Counter()
    for n in range(200):
        cands = []
        while len(cands) < 6:
            a, b = rng.randint(1000, 9999), rng.randint(1000, 9999)
            if n < 8 and len(set(f"{a}{b}")) < 7:
                continue
            text, facts = work(a, b)
            cands.append((sum(seen[f] for f in facts), a, b, text, facts))
        _, a, b, text, facts = min(cands, key=lambda c: c[0])
        seen.update(facts)
        yield {"prompt": f"What is {a} + {b}?", "completion": text}
