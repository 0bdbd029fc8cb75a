import random
GOODS="eggs towels books boxes maps bolts tickets keys cups stamps lemons pens socks shoes wheels apples nails ropes hats lamps chairs candles coins tiles gloves bricks".split()
def demonstrations(task):
    r=random.Random(5)
    decks={}
    def draw(k,xs):
        if not decks.get(k):
            decks[k]=list(xs); r.shuffle(decks[k])
        return decks[k].pop()
    for e in range(80):
        T=[]
        def call(note,name,args,res):
            T.append({"role":"assistant","content":note,"tool_calls":[{"name":name,"arguments":args}]})
            T.append({"role":"tool","content":str(res)})
        g=draw("g",GOODS)
        p=plan=draw("s",["Count the ","Count our ","Take the count of ","Start with the number of "])+g
        v=r.randint(10,60) if r.random()<.7 else r.randint(100,400)
        call("","count",{"goods":g},v)
        n=draw("n",[4,4,5]) if e%2==0 else draw("ns",[1,2,2])
        for i in range(n):
            op,cnt=draw("o",[("add",0),("add",0),("add",1),("add",1),("subtract",0),("subtract",0),("subtract",1),("subtract",1),("multiply",0),("multiply",0)])
            if cnt:
                g=draw("g",GOODS); b=r.randint(100,600) if r.random()<.35 else r.randint(30,99); x="the number of "+g
            else:
                b=draw("m",range(2,10)) if op=="multiply" else draw("b",range(3,30)); x=str(b)
            f=draw(op+str(cnt),{"add":["add %s","add %s to it","increase it by %s"],"subtract":["subtract %s","subtract %s from it","take away %s","take away %s"],"multiply":["multiply by %s","multiply it by %s","multiply that by %s"]}[op])
            j=draw("j" if i else "j0",[". Then ",". Next, ",", then "," and then "])
            L="ABCDEF"[i]+") "
            p+=j+f%x
            plan+=j+L+f%x
            note=L+f.split("%s")[0]+x
            w=v+b if op=="add" else v-b if op=="subtract" else v*b
            if cnt:
                call(note,"count",{"goods":g},b); note="now"
            call(note,op,{"a":v,"b":b},w)
            v=w
        end=draw("e",[".",".",". What do you get?",". What is the result?"])
        L="ABCDEF"[n]+") done"
        T[0]["content"]=plan+end+" "+L
        T.append({"role":"assistant","content":"# "+L+"\nAnswer: %d"%v})
        yield {"prompt":p+end,"completion":T}
