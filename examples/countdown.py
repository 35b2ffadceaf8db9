import time

for n in (3, 2, 1):
    print(n)
    time.sleep(0.4)
print("lift-off")
