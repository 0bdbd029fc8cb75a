import random

ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()
TENS = "_ _ twenty thirty forty fifty sixty seventy eighty ninety".split()


def words(n):
    if n < 20:
        return ONES[n]
    if n < 100:
        return TENS[n // 10] + ("-" + ONES[n % 10] if n % 10 else "")
    return ONES[n // 100] + " hundred" + (" " + words(n % 100) if n % 100 else "")


def demonstrations(task):
    rng = random.Random(7)
    decks = {}

    def draw(key, values):
        if not decks.get(key):
            decks[key] = list(values)
            rng.shuffle(decks[key])
        return decks[key].pop()

    def fill(pattern):
        return int("".join(
            str(draw(pattern + str(i), range(1, 10))) if c == "x"
            else str(draw(pattern + str(i), range(2, 10))) if c == "t"
            else c for i, c in enumerate(pattern)))

    highs = ["x", "x", "x", "x", "t0", "tx", "1x", "x00", "x0x", "xx0", "xtx", "?"]
    lows = ["00x", "x0x", "0x0", "xx0", "0tx", "x00", "000",
            "00x", "xtx", "01x", "x0x", "0x0", "x1x", "?"]
    for i in range(360):
        h = draw("high", highs)
        if h == "?":
            h = draw("h?", ["x1x", "x0x", "x0", "x00"])
        l = lows[i % len(lows)]
        if l == "?":
            l = draw("l?", ["000", "x00", "0tx"])
        hi, lo = fill(h), fill(l)
        text = words(hi) + " thousand" + (" " + words(lo) if lo else "")
        if lo == 0:
            tail = ". (000)"
        elif lo < 100:
            tail = f" {words(lo)}. ({lo}={lo:03d})"
        else:
            tail = f" {words(lo)}. ({lo})"
        yield {
            "prompt": f"Write in digits: {text}.",
            "completion": f"Words: {words(hi)} thousand ({hi}){tail}\nAnswer: {hi}{lo:03d}",
        }
