import random
from collections import Counter


def digits(n):
    return n // 100, n // 10 % 10, n % 10


def work(n, m):
    a, b, c = digits(n)
    s = (10 * a + b) * m
    return (
        f"{a} * {m} = {a*m}\n"
        f"{b} * {m} = {b*m}\n"
        f"{a*m*10} + {b*m} = {s}\n"
        f"{c} * {m} = {c*m}\n"
        f"{s*10} + {c*m} = {n*m}\n"
        f"Answer: {n*m}"
    )


def carries(n, m):
    a, b, c = digits(n)
    return (a * m % 10 + b * m // 10 >= 10, b * m % 10 + c * m // 10 >= 10)


def demonstrations(task):
    rng = random.Random(7)
    seen = Counter()
    used = set()
    F, T = False, True
    plan = [(F, F), (F, T), (F, F), (T, F), (F, F), (T, T), (F, F), (F, T), (T, F), (F, F)]
    for i in range(400):
        want = plan[i % len(plan)]
        cands = []
        while len(cands) < 6:
            n, m = rng.randint(101, 999), rng.randint(2, 9)
            if (n, m) in used or carries(n, m) != want:
                continue
            if i < 12 and len(set(digits(n)) | {m}) < 4:
                continue
            cands.append((n, m))
        n, m = min(cands, key=lambda x: sum(seen[d, x[1]] for d in digits(x[0]))
                   + 2 * (3 - len(set(digits(x[0])))))
        used.add((n, m))
        for d in digits(n):
            seen[d, m] += 1
        yield {"prompt": f"What is {n} * {m}?", "completion": work(n, m)}
