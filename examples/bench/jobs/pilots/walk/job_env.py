import random
N = {(0,1):"right",(0,-1):"left",(1,1):"up",(1,-1):"down"}
FULL_FROM = 65
def calc(o, s, n):
    if o == 0:
        return f"0{s*n:+d} = {s*n}"
    e = f"{o} {'+' if s>0 else '-'} {n}"
    if o < 0 and s < 0:
        return e + f" or ({-o} + {n} = {n-o}) {o-n}"
    if o < 0:
        e += f" or {n} - {-o}"
    return f"{e} = {o+s*n}"
def demonstrations(task):
    r = random.Random(1)
    seen = {}
    pats = []
    facts = []
    for i in range(300):
        if 12 <= i < 63 and i % 7 == 5:
            if len(facts) < 6:
                new = [(a,b) for a in range(1,6) for b in range(1,6) if a < b]
                new += r.sample([(a,b) for a in range(1,6) for b in range(1,6) if a >= b], 5)
                new += [(r.randint(1,5), r.randint(6,8))]
                r.shuffle(new); facts += new
            fs, facts = facts[:6], facts[6:]
            yield {"prompt": ", ".join(f"{a}-{b}" for a,b in fs),
                   "completion": ", ".join(f"{a} - {b} = {a-b}" for a,b in fs)}
            continue
        if not pats:
            pats = [(a,b,c) for a in (0,1) for b in (0,1) for c in (0,1)]
            r.shuffle(pats)
        pat = pats.pop()
        best = None
        for _ in range(8):
            ms = [(a, r.choice((1,-1)), r.randint(1,5)) for a in pat]
            p = [0,0]; fs = []
            for a,s,n in ms:
                fs.append((p[a], s*n)); p[a] += s*n
            c = sum(seen.get(f,0)*(1 if f[0] else .1) + (.1 if f[0]>0 and f[1]>0 else 0) for f in fs)
            if best is None or c < best[0]: best = (c, ms, fs)
        _, ms, fs = best
        for f in fs: seen[f] = seen.get(f,0)+1
        p = [0,0]; t = ""
        for k,(a,s,n) in enumerate(ms):
            o = p[a]; p[a] += s*n
            t += ("", " then ", " finally ")[k]
            t += f"{N[a,s]} {'xy'[a]} {calc(o,s,n) if k else p[a]}, x {p[0]} y {p[1]}"
        body = ", ".join(f"{N[a,s]} {n}" for a,s,n in ms)
        full = i < 2 or i % 6 == 0 or i >= FULL_FROM
        yield {"prompt": f"From 0, 0 go {body}. Where are you?" if full else f"go {body}.",
               "completion": t + f"\nAnswer: {p[0]}, {p[1]}"}
