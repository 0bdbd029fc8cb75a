"""Left-to-right column arithmetic with labelled digits and a running total."""
import random

PREFIX = "State the final answer to the following arithmetic problem: "


def fmt(v, places):
    if places == 0:
        return str(v)
    s = str(v).rjust(places + 1, "0")
    return s[:-places] + "." + s[-places:]


def spell(ds, labels):
    parts = [f"{l}{d}" for l, d in zip(labels, ds)]
    parts[-3] += "."
    return " ".join(parts)


def solve(x, y, op):
    n = len(x)
    sg = 1 if op == "+" else -1
    first = x[0] + sg * y[0]
    neg = first < 0
    word = "negative" if neg else "positive"
    la, lb = ("abcd", "pqrs") if n == 4 else ("acd", "prs")
    lx, ly = (lb, la) if neg else (la, lb)
    out = f"{x[0]} {op} {y[0]} = {first} {word} {spell(x, lx)} {op} {spell(y, ly)}"
    if neg:
        x, y = y, x
    run = 0
    for i in range(n):
        d = x[i] + sg * y[i]
        out += f"; {la[i]}{x[i]} {op} {lb[i]}{y[i]} = {d}"
        new = run * 10 + d
        if i:
            p = max(0, i - (n - 3))
            out += f"\n{fmt(run * 10, p)}{'-' if d < 0 else '+'}{fmt(abs(d), p)}={fmt(new, p)}"
        run = new
    return out + f" {word}\nAnswer: {'-' if neg else ''}{fmt(run, 2)}"


def number(rng, n, short):
    ds = [rng.randrange(10) for _ in range(n)]
    if n == 4:
        ds[0] = rng.randint(1, 9)
    if short:
        ds[-1] = 0
    s = "".join(map(str, ds))
    s = s[:-2] + "." + s[-2:]
    return ds, (s[:-1] if short else s)


def demonstrations(task):
    rng = random.Random(11)
    plan = ["AP", "NA", "PN", "AP", "NA"]
    shorts = [(0, 0), (1, 0), (0, 1), (0, 0), (1, 1), (0, 1), (1, 0)]
    seen = {}
    k = 0
    for step in range(40):
        for j, kind in enumerate(plan[step % 5]):
            n = 3 + (j + step // 2) % 2
            op = "+" if kind == "A" else "-"
            sa, sb = shorts[k % 7]
            k += 1
            cands = []
            while len(cands) < 6:
                x, xs = number(rng, n, sa)
                y, ys = number(rng, n, sb)
                if kind == "P" and x[0] <= y[0]:
                    continue
                if kind == "N" and x[0] >= y[0]:
                    continue
                cols = list(zip(y, x) if kind == "N" else zip(x, y))
                cost = sum(seen.get((op, c), 0) for c in cols)
                if op == "-" and not any(a < b for a, b in cols):
                    cost += 0.7
                cands.append((cost, x, xs, y, ys, cols))
            _, x, xs, y, ys, cols = min(cands, key=lambda c: c[0])
            for c in cols:
                seen[(op, c)] = seen.get((op, c), 0) + 1
            prefix = "" if (step < 15 and k % 3) else PREFIX
            yield {"prompt": f"{prefix}{xs} {op} {ys} =", "completion": solve(x, y, op)}
