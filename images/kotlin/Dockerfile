FROM sandtrail/conda AS fetch
ARG CONDA_CHANNEL
RUN conda-install /opt/conda 'kotlin 2.3.*'

FROM sandtrail/java
COPY --from=fetch /opt/conda/libexec/kotlin /opt/kotlin
COPY kotlinc.sh /usr/local/bin/kotlinc
# The JVM archives the classes that one compilation loads, which halves the time of every later one.
RUN cd /tmp && echo 'fun main() { println(readln().split(" ").map { it.toInt() }.sum()) }' > Main.kt \
 && ARCHIVE=-XX:ArchiveClassesAtExit kotlinc Main.kt -d out && rm -r /tmp/* \
 && ln -s /opt/kotlin/bin/kotlin /usr/local/bin/ \
 && sed 's/^/Kotlin /; s/-release.*//' /opt/kotlin/build.txt > /etc/image-version
