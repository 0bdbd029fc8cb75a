import itertools

NAMES = """Hannah Adam Emma Ken Nina Kevin Ada Sophia Mark Joe Jane Jack Sam Roy Maria Ray Mia
Julia Paul Maya Omar Otto Sara Ben David Lee Ella Vera Alex Rosa Andre Karen Henry Eva Tim Tina
Arthur Carl George Eli Ted Nick Pedro Eric Isaac Victor Ivan Beth Luis Jason James Gary Tom Neil
Chris Ruth Nancy Alice Lily Oliver Carlos Bob Jose Dan Lucy Kim Nora Bruce Rachel Scott Diana Alan""".split()


def demonstrations(task):
    rng = task.rng
    orders, flips = [], []
    for n in range(300):
        if not orders:
            orders = list(itertools.permutations(range(3)))
            rng.shuffle(orders)
        if not flips:
            flips = list(itertools.product([0, 1], repeat=3))
            rng.shuffle(flips)
        p = rng.sample(NAMES, 4)  # tallest first
        sents, work, bigs, littles = [], [], [], []
        for i, f in zip(orders.pop(), flips.pop()):
            hi, lo = p[i], p[i + 1]
            if f:
                s, t = f"{hi} is taller than {lo}", f"Big {hi} little {lo}"
            else:
                s, t = f"{lo} is shorter than {hi}", f"little {lo} Big {hi}"
            sents.append(s + ".")
            work.append(f"{s} {t}.")
            bigs.append("Big " + hi)
            littles.append("little " + lo)
        if n % 2:
            q, out, tag, ans = "Who is tallest?", littles, "Big", p[0]
        else:
            q, out, tag, ans = "Who is shortest?", bigs, "little", p[3]
        yield {
            "prompt": " ".join(sents + [q]),
            "completion": f"So {' '.join(work)} {q} {out[0]}, {out[1]} and {out[2]} leave {tag} {ans}\nAnswer: {ans}",
        }
