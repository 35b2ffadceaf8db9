#!/bin/sh
# Kotlin's own script loads the compiler in a way that the JVM cannot archive.
exec java "${ARCHIVE:--XX:SharedArchiveFile}=/opt/kotlin/compiler.jsa" -Xlog:disable -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
  -XX:-UsePerfData -XX:MaxRAMPercentage=70 -Xmn128m -Dkotlin.home=/opt/kotlin \
  -cp /opt/kotlin/lib/kotlin-compiler.jar org.jetbrains.kotlin.cli.jvm.K2JVMCompiler "$@"
