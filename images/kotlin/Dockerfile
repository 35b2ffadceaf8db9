FROM sandtrail/conda AS fetch
ARG CONDA_CHANNEL
# This build of the compiler does not know its own version.
RUN conda-install /opt/conda 'kotlin 2.3.*' \
 && jq --raw-output '"Kotlin " + .version' /opt/conda/conda-meta/kotlin-*.json > /etc/image-version

FROM sandtrail/java
COPY --from=fetch /opt/conda/libexec/kotlin /opt/kotlin
COPY --from=fetch /etc/image-version /etc/
COPY kotlinc.sh /usr/local/bin/kotlinc
# The JVM archives the classes that one compilation loads, which halves the time of every later one.
RUN cd /tmp && echo 'fun main() { println(readln().split(" ").map { it.toInt() }.sum()) }' > Main.kt \
 && ARCHIVE=-XX:ArchiveClassesAtExit kotlinc Main.kt -d out && rm -r /tmp/* \
 && ln -s /opt/kotlin/bin/kotlin /usr/local/bin/
