import re

def trace(task, item):
    turns = []
    def call(note, name, **kw):
        r = str(task.call(item, name, **kw))
        turns.append({"role": "assistant", "content": note, "tool_calls": [{"name": name, "arguments": kw}]})
        turns.append({"role": "tool", "content": r})
        return r
    s = call("", "incident", number=int(re.search(r"\d+", item.prompt).group())).split()[0]
    note, pos = "", []
    while True:
        r = call(note, "dependencies", service=s)
        parts = r.split(", ")
        bad = [i for i, p in enumerate(parts) if "failing" in p]
        if not bad:
            break
        i = bad[0]
        pos.append(i)
        s = parts[i].split()[0]
        note = ", ".join(parts[:i + 1]) + f". Check {s}"
    r = call(r, "deploys", service=s)
    turns.append({"role": "assistant", "content": f"Answer: {item.answer}"})
    return turns, pos, r.count(" at ")

def demonstrations(task):
    pool = []
    for item in task.train:
        pool.append((item, *trace(task, item)))
        if len(pool) >= 300:
            break
    depths = [3, 2, 3, 1, 3, 2, 2]
    sizes = [3, 4, 3, 2, 3]
    seen = [0] * 10
    for k in range(min(60, len(pool))):
        def cost(x):
            _, _, pos, n = x
            c = seen[:]
            for p in pos:
                c[p] += 1
            c[0] *= 1.3
            return 10 * abs(len(pos) - depths[k % 7]) + 3 * abs(n - sizes[k % 5]) + max(c[:3]) - min(c[:3])
        item, turns, pos, n = pool.pop(min(range(len(pool)), key=lambda i: cost(pool[i])))
        for p in pos:
            seen[p] += 1
        prompt = item.prompt if k % 4 == 3 else item.prompt.split(". ")[0] + "."
        yield {"prompt": prompt, "completion": turns}
