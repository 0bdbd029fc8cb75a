def deck(rng, cards):
    while True:
        c = list(cards)
        rng.shuffle(c)
        yield from c


def work(a, op, b):
    s = f"So {a} {op} {b}"
    if op in "*/":
        v = a * b if op == "*" else a // b
        if a < 0 and b < 0:
            s += f" cancel {-a} {op} {-b}"
    else:
        v = a + b if op == "+" else a - b
        if b < 0:
            op, b = ("-" if op == "+" else "+"), -b
            s += f" becomes {a} {op} {b}"
        if a < 0:
            if op == "+":
                s += f" swap {b} - {-a}"
            else:
                s += f" sum -[{-a} + {b}]"
    return s + f" = {v}", v


def demonstrations(task):
    rng = task.rng
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    adds = deck(rng, [(o, x, y) for o in "+-" for x, y in signs if (o, x, y) != ("+", 1, 1)] * 1 + [(None, 1, 1)])
    muls = deck(rng, [(o, x, y) for o in "*/" for x, y in signs if not (o == "/" and y < 0)] + [("*", -1, -1), ("/", -1, None)])
    negs = deck(rng, ["-( %s )"] * 10 + ["-( ( %s ) )", "( -( %s ) )"])
    plain = deck(rng, ["%s"] * 11 + ["( %s )"] * 4 + ["( ( %s ) )"])
    digits = deck(rng, list(range(1, 10)) * 3 + [0])
    for step in range(100):
        kinds = [adds, adds, muls, adds if step % 3 == 2 else muls]
        flips = [True, step % 3 == 0, False, False]
        rng.shuffle(flips)
        for kind, flip in zip(kinds, flips):
            op, x, y = next(kind)
            op = op or rng.choice("+-")
            y = y or rng.choice([1, -1])
            a, b = next(digits), next(digits)
            if op == "/":
                b = rng.choice([d for d in range(1, 10) if a % d == 0])
            a, b = a * x, b * y
            s, v = work(a, op, b)
            if flip:
                s += f", -( {v} ) = {-v}"
                v = -v
            expr = next(negs if flip else plain) % f"{a} {op} {b}"
            yield {"prompt": f"Calculate {expr}.", "completion": f"{s}\nAnswer: {v}"}
