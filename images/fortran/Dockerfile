ARG BASE=sandtrail/c
FROM $BASE
RUN apt-install gfortran \
 && echo "GFortran $(gfortran -dumpfullversion)" > /etc/image-version
