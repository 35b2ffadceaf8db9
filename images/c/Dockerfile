ARG BASE=sandtrail/python
FROM $BASE
RUN apt-install gcc g++ libc6-dev gdb valgrind \
 && echo "GCC $(gcc -dumpfullversion)" > /etc/image-version
