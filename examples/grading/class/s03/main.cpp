#include <cstdio>

#include "add.h"

int main() {
    long long a, b;
    if (std::scanf("%lld %lld", &a, &b) == 2) std::printf("%lld\n", add(a, b));
}
