ARG BASE=sandtrail/bash
FROM $BASE
RUN apt-install ghc libghc-vector-dev libghc-unordered-containers-dev libghc-split-dev \
 && echo "GHC $(ghc --numeric-version)" > /etc/image-version
