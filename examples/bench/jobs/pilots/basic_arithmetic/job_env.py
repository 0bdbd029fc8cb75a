import random

def sub(x, y):
    if x >= y:
        return f" = {x-y}"
    return f" = - negative reverse\n{y} - {x} = {y-x} negative {x-y}"

def work(a, op, b):
    A, B = abs(a), abs(b)
    v = a+b if op == '+' else a-b if op == '-' else a*b if op == '*' else a//b
    t = f"{a} {op} ({b})" if b < 0 else f"{a} {op} {b}"
    if op in '+-':
        if b < 0:
            op = '+' if op == '-' else '-'
            t += f"\n{a} {op} {B}"
        if a >= 0:
            t += sub(A, B) if op == '-' else f" = {v}"
        elif op == '+':
            t += f" swap\n{B} - {A}" + sub(B, A)
        else:
            t += f" negative sum\n{A} + {B} = {-v} negative {v}"
    elif a < 0 and b < 0:
        t += f"\n{A} {op} {B} = {v}"
    elif a < 0 or b < 0:
        t += f" negative\n{A} {op} {B} = {-v} negative {v}"
    else:
        t += f" = {v}"
    return t, v

# each batch has one case from each group
GROUPS = [
    [(-1,'+',1),(-1,'-',-1)],
    [(-1,'-',1),(-1,'+',-1),(-1,'-',1),(-1,'+',-1),(1,'-',1)],
    [(1,'+',-1),(1,'-',-1),(1,'-',1),(1,'+',-1),(1,'-',-1),(1,'-',1),(1,'+',1)],
    [(-1,'*',1),(1,'*',-1),(-1,'/',1),(-1,'*',-1),(1,'/',1),(1,'*',-1),(-1,'/',1),(-1,'*',-1),(1,'*',1)],
]

def demonstrations(task):
    r = random.Random(5)
    seen = set()
    n = 0
    for step in range(80):
        ws = ['', '', 'n', ['p', 'n', 'p', ''][step % 4]]
        r.shuffle(ws)
        for g, w in zip(GROUPS, ws):
            sa, op, sb = g[step % len(g)]
            is_sub = op in '+-' and sa != (sb if op == '+' else -sb)
            n += is_sub
            for _ in range(30):
                A, B = r.randint(1, 9), r.randint(1, 9)
                if op == '/':
                    B = r.choice([d for d in range(1, A+1) if A % d == 0])
                if is_sub:
                    lo, hi = sorted((A, B))
                    if n % 2:  # negative result
                        if lo == hi: continue
                        if n % 8 == 5 and (sa > 0 or sb > 0): lo = 0
                        x, y = lo, hi
                    else:
                        x, y = hi, lo
                    A, B = (x, y) if sa > 0 else (y, x)
                elif r.random() < .12:
                    if sa > 0: A = 0
                    elif sb > 0 and op != '/': B = 0
                a, b = sa*A, sb*B
                if (a, op, b) not in seen: break
            seen.add((a, op, b))
            t, v = work(a, op, b)
            e = f"{a} {op} {b}"
            if w == 'p': e = f"( {e} )"
            elif w == 'n':
                e = f"-( {e} )"
                t += f"\nOpposite of {v} is {-v}"
                v = -v
            yield {"prompt": f"Calculate {e}.", "completion": f"{t}\nAnswer: {v}"}
