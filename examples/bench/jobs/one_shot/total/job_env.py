def demonstrations(task):
    rng = task.rng
    for i in range(300):
        if i < 24:  # distinct numbers first, so that copying is unambiguous
            xs = rng.sample(range(1, 20), 5)
        else:
            xs = [rng.randint(1, 19) for _ in range(5)]
        a, b, c, d, e = xs
        x, y = a + b, c + d
        z = x + y
        t = z + e
        yield {
            "prompt": "Add up " + ", ".join(map(str, xs)) + ".",
            "completion": f"{a} + {b} = {x}, {c} + {d} = {y}\n{x} + {y} = {z}\n{z} + {e} = {t}\nAnswer: {t}",
        }
