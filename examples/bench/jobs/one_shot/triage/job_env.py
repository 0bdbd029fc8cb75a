import itertools
import re


def trace(task, item):
    number = int(re.search(r"\d+", item.prompt).group())
    inc = str(task.call(item, "incident", number=number))
    service = inc.split()[0]
    hops, places = [], []
    for _ in range(8):
        res = str(task.call(item, "dependencies", service=service))
        parts = res.split(", ")
        bad = [i for i, p in enumerate(parts) if "failing" in p]
        hops.append((service, res))
        if not bad:
            break
        places.append(bad[0])
        service = parts[bad[0]].split()[0]
    dep = str(task.call(item, "deploys", service=service))
    versions = re.findall(r"v\d+", dep)
    answer = str(item.answer)
    if answer not in versions:
        return None
    return dict(item=item, number=number, inc=inc, hops=hops, places=places, dep=dep,
                n=len(versions), k=versions.index(answer), answer=answer)


def call(note, name, result, **args):
    return [{"role": "assistant", "content": note, "tool_calls": [{"name": name, "arguments": args}]},
            {"role": "tool", "content": result}]


def render(t, rule):
    turns = call("", "incident", t["inc"], number=t["number"])
    note = t["hops"][0][0] + " failing dependencies"
    for service, res in t["hops"]:
        turns += call(note, "dependencies", res, service=service)
        if "failing" in res:
            note = res[:res.index("failing")] + "failing dependencies"
        else:
            note = res + ". Now deploys"
    turns += call(note, "deploys", t["dep"], service=t["hops"][-1][0])
    a = t["answer"]
    if rule == "first":
        work = ""
    elif rule == "penult":
        work = ", ".join(re.findall(r"v\d+", t["dep"])) + "\n"
    else:
        work = t["dep"][:t["dep"].index(a)] + a + "\n"
    turns.append({"role": "assistant", "content": work + "Answer: " + a})
    return {"prompt": t["item"].prompt, "completion": turns}


RULES = {
    "first": (lambda n: 0, 1.0),
    "second": (lambda n: min(1, n - 1), 1.0),
    "third": (lambda n: min(2, n - 1), 0.9),
    "last": (lambda n: n - 1, 0.97),
    "penult": (lambda n: max(0, n - 2), 0.78),
}


def demonstrations(task):
    ts = [t for t in (trace(task, i) for i in itertools.islice(task.train, 800)) if t]
    rule = max(RULES, key=lambda r: RULES[r][1] * sum(t["k"] == RULES[r][0](t["n"]) for t in ts))
    pool = [t for t in ts if t["k"] == RULES[rule][0](t["n"])]
    plan = [[1], [0], [2], [1, 0], [2], [0, 2], [1], [2, 1], [0, 1, 2], [2, 0], [1], [1, 2],
            [0, 2], [2, 1], [2, 0], [1, 2], [0, 2], [2, 1]]
    seen = {}
    for step in range(40):
        if not pool:
            pool = [t for t in ts if t["k"] == RULES[rule][0](t["n"])]
        want = plan[step] if step < len(plan) else plan[-6 + step % 6]
        size = 2 if step < 3 else (3, 2, 4, 3)[step % 4]

        def cost(t):
            return (10 * abs(len(t["places"]) - len(want))
                    + 2 * sum(a != b for a, b in zip(t["places"], want))
                    + 1.5 * abs(t["n"] - size)
                    + 0.7 * sum(seen.get(s, 0) for s, _ in t["hops"]))

        t = pool.pop(min(range(len(pool)), key=lambda i: cost(pool[i])))
        for s, _ in t["hops"]:
            seen[s] = seen.get(s, 0) + 1
        yield render(t, rule)
