ARG BASE=sandtrail/bash
FROM $BASE
# Slim images lack this folder, and the JDK's packages fail without it.
RUN mkdir -p /usr/share/man/man1 \
 && apt-install default-jdk-headless junit5 \
 && javac --version | sed 's/javac/OpenJDK/' > /etc/image-version
