from calc import add

print(add(*map(int, input().split())))
