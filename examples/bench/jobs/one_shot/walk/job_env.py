import random

D = {"left": (0, -1), "right": (0, 1), "up": (1, 1), "down": (1, -1)}


def build(start, moves):
    pos = list(start)
    lines, facts = [], []
    for d, n in moves:
        ax, s = D[d]
        parts = [str(v) for v in pos]
        old = pos[ax]
        pos[ax] += s * n
        parts[ax] = f"{old} {'+' if s > 0 else '-'} {n} = {pos[ax]}"
        facts.append((old, s * n))
        lines.append(f"{d} {n}: x = {parts[0]}, y = {parts[1]}")
    walk = ", ".join(f"{d} {n}" for d, n in moves)
    return {
        "prompt": f"From {start[0]}, {start[1]} go {walk}. Where are you?",
        "completion": "\n".join(lines) + f"\nAnswer: {pos[0]}, {pos[1]}",
    }, facts


def worth(a, b, seen):
    if a == 0:
        return 0.3
    if a > 0 and b > 0:
        w = 0.65
    elif a > 0 and a + b > 0:
        w = 0.8
    elif a < 0 and b < 0:
        w = 0.9
    else:
        w = 1.0
    if abs(a) > 10:
        return -1.0
    if abs(a) > 5:
        w *= 0.7
    return w / (1 + 1.5 * seen.get((a, b), 0))


def demonstrations(task):
    rng = random.Random(11)
    seen = {}
    axes, signs = [], []
    for i in range(200):
        if not axes:
            axes = [(a, b, c) for a in (0, 1) for b in (0, 1) for c in (0, 1)]
            rng.shuffle(axes)
        pattern = axes.pop()
        shifted = (6 <= i < 50 and i % 3 != 0) or (50 <= i < 58 and i % 2 == 0)
        best = None
        for _ in range(6):
            start = (0, 0)
            if shifted:
                start = tuple(rng.choice([-5, -4, -3, -2, -1, 1, 2, 3, 4, 5]) for _ in range(2))
            moves = [
                (rng.choice(("up", "down") if ax else ("left", "right")), rng.randint(1, 5))
                for ax in pattern
            ]
            demo, facts = build(start, moves)
            score = sum(worth(a, b, seen) for a, b in facts)
            if best is None or score > best[0]:
                best = (score, demo, facts)
        for f in best[2]:
            seen[f] = seen.get(f, 0) + 1
        yield best[1]
