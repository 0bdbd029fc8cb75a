import random
P = "State the final answer to the following arithmetic problem: "
def f(v): return f"{v//100}.{v%100:02d}"
def num(r, d):
    v = r.randint(0, 9) if d == 1 else r.randint(10, 99)
    if r.random() < .45:
        t = r.randint(0, 9)
        return v*100+t*10, f"{v}.{t}"
    v = v*100+r.randint(0, 99)
    return v, f(v)
def borrows(a, b):
    a, b = max(a, b), min(a, b)
    return any(x < y for x, y in zip(f"{a:04d}", f"{b:04d}"))
def demonstrations(task):
    r = random.Random(2)
    for i in range(300):
        k = i%6
        op = "+" if k%2 == 0 else "-"
        neg = k == 5
        d = 1+(i//6+k//2)%2
        easy = op == "-" and (d == 2 or r.random() < .8)
        while True:
            (a, A), (b, B) = num(r, d), num(r, d)
            if a != b and not (easy and borrows(a, b)):
                break
        if op == "-" and (a < b) != neg:
            a, A, b, B = b, B, a, A
        v = a+b if op == "+" else a-b
        ans = ("-" if v < 0 else "")+f(abs(v))
        c = f"{f(a)} {op} {f(b)} = "
        if v < 0:
            c += f"-({f(b)} - {f(a)}) = "
        yield {"prompt": (P if i%7 == 0 else "")+f"{A} {op} {B} =", "completion": f"{c}{ans}\nAnswer: {ans}"}
