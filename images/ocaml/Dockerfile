ARG BASE=sandtrail/bash
FROM $BASE
RUN apt-install ocaml ocaml-findlib libzarith-ocaml-dev \
 && echo "OCaml $(ocamlopt -version)" > /etc/image-version
