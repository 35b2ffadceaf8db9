set -e
export CLASSPATH='classes:/usr/share/java/*'
javac -J-XX:TieredStopAtLevel=1 -proc:none -d classes ./*.java
java -XX:TieredStopAtLevel=1 org.junit.platform.console.ConsoleLauncher --select-class LeapTest --reports-dir reports
