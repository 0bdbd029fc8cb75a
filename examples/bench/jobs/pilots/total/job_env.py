import random
from collections import Counter
def demonstrations(task):
    r = random.Random(5)
    seen = Counter()
    def facts(x):
        s = x[0]
        for v in x[1:]:
            yield (v, s % 10)
            s += v
    for i in range(200):
        C = []
        for _ in range(25):
            x = [r.randint(1, 19) for _ in range(5)]
            if i % 5 == 3:
                j = r.randrange(3); x[j + r.choice([1, 1, 2])] = x[j]
            C.append(x)
        x = min(C, key=lambda x: sum(seen[f] / (1.6 if f[0] > 10 else 1) - 0.25 * (f[0] > 10) for f in facts(x)))
        seen.update(facts(x))
        s = x[0]; L = [f"A={s:02d}"]
        for k, v in zip("BCDE", x[1:]):
            L.append(f"{k}{v}+{s%10}={v+s%10}+{s//10}0={s+v:02d}"); s += v
        yield {"prompt": "Add up " + ", ".join(map(str, x)) + ".", "completion": "\n".join(L) + f"\nAnswer: {s}"}
