import random
def work(a, b):
    x = [int(d) for d in str(a)][::-1]; y = [int(d) for d in str(b)][::-1]
    s = x[0] + y[0]
    t = f"{x[0]}+{y[0]}={s}"
    acc = str(s % 10)
    for i, lab in ((1, " tens"), (2, " hundreds"), (3, " thousands")):
        c = s // 10
        s = c + x[i] + y[i]
        acc = str(s % 10) + acc
        if i < 3:
            t += f"{lab}{c}+{x[i]}={c+x[i]}+{y[i]}={s}"
            t += (" so" if i == 1 else " gives") + acc
        else:
            t += f"{lab}{c}+ {x[i]}={c+x[i]} + {y[i]}={s}"
    return t + f"\nAnswer: {a+b}"

def demonstrations(task):
    r = random.Random(1)
    seen = {}
    for n in range(160):
        best = None
        for _ in range(60):
            a, b = r.randint(1000, 9999), r.randint(1000, 9999)
            ps = list(zip(str(a), str(b)))
            cost = sum(seen.get(p, 0) for p in ps)
            if n < 28:
                cost -= 1.5 * len(set(str(a) + str(b))) + 0.5 * len(set(str(a + b)[-4:]))
            if best is None or cost < best[0]:
                best = (cost, a, b, ps)
        _, a, b, ps = best
        for p in ps:
            seen[p] = seen.get(p, 0) + 1
        yield {"prompt": f"What is {a} + {b}?", "completion": work(a, b)}
