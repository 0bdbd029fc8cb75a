import random
from collections import Counter

def work(n, m):
    a, b, c = map(int, str(n))
    p = c*m
    q = b*m + p//10
    r = a*m + q//10
    return f"{c}*{m}={p:02d}\n{b}*{m}={b*m:02d} + {p//10} = {q:02d}>{q%10}{p%10}\n{a}*{m}={a*m:02d} + {q//10} = {r:02d}\nAnswer: {n*m}"

def demonstrations(task):
    rng = random.Random(1)
    seen, adds = Counter(), Counter()
    for i in range(300):
        best = None
        for _ in range(12):
            n, m = rng.randint(100, 999), rng.randint(2, 9)
            a, b, c = ds = list(map(int, str(n)))
            p = c*m
            q = b*m + p//10
            ad = [(b*m, p//10), (a*m, q//10)]
            s = sum(1/(1+seen[d, m]) for d in set(ds))
            s += sum((0.4 if x%10+y > 9 else 0.3)/(1+adds[x, y]) for x, y in set(ad))
            s += (0.5 if i < 30 else 0.05)*(len(set(ds+[m])) + (p%10 != q%10))
            if i % 8 == 5 and n*m < 1000:
                s += 2
            if best is None or s > best[0]:
                best = (s, n, m, ds, ad)
        _, n, m, ds, ad = best
        for d in ds:
            seen[d, m] += 1
        adds.update(ad)
        yield {"prompt": f"What is {n} * {m}?", "completion": work(n, m)}
