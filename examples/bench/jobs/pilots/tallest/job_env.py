import re, itertools
MARK = {("tallest","taller"):"over", ("tallest","shorter"):"so",
        ("shortest","shorter"):"than", ("shortest","taller"):"="}
def make(names, order, rels, q):
    # names: tallest first
    sents, work, out = [], [], []
    for i, r in zip(order, rels):
        hi, lo = names[i], names[i+1]
        a, b = (hi, lo) if r == "taller" else (lo, hi)
        loser = lo if q == "tallest" else hi
        sents.append(f"{a} is {r} than {b}.")
        work.append(f"{a} is {r} {q} {MARK[q, r]} {loser}.")
        out.append(loser)
    ans = names[0] if q == "tallest" else names[3]
    return {"prompt": " ".join(sents) + f" Who is {q}?",
            "completion": f"The {q}: " + " ".join(work) + " People " + ", ".join(out) + f" and {ans}\nAnswer: {ans}"}
def demonstrations(task):
    rng = task.rng
    pool = set()
    for it in itertools.islice(task.train, 300):
        pool.update(re.findall(r"[A-Z][a-z]+", it.prompt))
    pool = sorted(pool - {"Who"})
    orders = list(itertools.permutations(range(3)))
    rels = list(itertools.product(["taller","shorter"], repeat=3))
    O, R, N = [], [], []
    for _ in range(120):
        if not R:
            R = rels[:]; rng.shuffle(R)
        if not O:
            O = orders[:]; rng.shuffle(O)
        if len(N) < 4:
            N = pool[:]; rng.shuffle(N)
        r, o, n = R.pop(), O.pop(), [N.pop() for _ in range(4)]
        for q in ("tallest", "shortest"):
            yield make(n, o, r, q)
