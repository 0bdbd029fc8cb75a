import random
O="zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()
T="_ _ twenty thirty forty fifty sixty seventy eighty ninety".split()
def w(n):
    p=[]
    if n>=100: p.append(O[n//100]+" hundred")
    n%=100
    if n>=20: p.append(T[n//10]+("-"+O[n%10] if n%10 else ""))
    elif n: p.append(O[n])
    return " ".join(p)
def cyc(r,xs):
    xs=list(xs)
    while True:
        r.shuffle(xs)
        yield from xs
def demonstrations(task):
    r=random.Random(5)
    d=cyc(r,range(1,10)); t=cyc(r,range(2,10)); e=cyc(r,range(10,20))
    def g(p):
        return int("".join(str(next({"d":d,"t":t,"e":e}[c])) if c!="0" else "0" for c in p))
    H=cyc(r,"d d d d t0 td e d00 d00 d0d d0d dt0 dtd de de".split())
    L=cyc(r,"0 d d d t0 t0 td td e e d00 d00 d0d d0d dt0 dt0 dtd de".split())
    for _ in range(400):
        a,b=g(next(H)),g(next(L))
        s=w(a)+" thousand"+(" "+w(b) if b else "")
        yield {"prompt":f"Write in digits: {s}.",
               "completion":f"{w(a)} ({a}) thousand {w(b) or 'zero'} ({b:03d})\nAnswer: {a},{b:03d}"}
