ARG BASE=sandtrail/bash
FROM $BASE
RUN apt-install fp-compiler fp-units-rtl fp-units-base fp-units-fcl \
 && echo "Free Pascal $(fpc -iV)" > /etc/image-version
