# Compiles the source $1 into the folder $2, and writes the name of its main class to $2/main.
set -e
# javac wants a public class in a file of its name. With comments, literals and bodies gone, it is the only one left.
name=$(perl -0777 -ne '
  s{//.*|/\*[\s\S]*?\*/|"""[\s\S]*?"""|"(?:\\.|[^"\\])*"|\x27(?:\\.|[^\x27\\])*\x27}{ }g;
  s/\{(?:[^{}]++|(?R))*\}/ /g;
  print /\bpublic\b[\w\s-]*?\b(?:class|record|enum|interface)\s+([\w\$\x80-\xff]+)/ ? $1 : "Main"' "$1")
source=$(mktemp -d)/$name.java
LC_ALL=C sed '1s/^\xef\xbb\xbf//' "$1" >"$source"
javac -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1 -J-XX:-UsePerfData -encoding UTF-8 -proc:none \
  -cp '/sandbox/*' -sourcepath /sandbox -d "$2" "${@:3}" "$source"
cd "$2"
mains=$(LC_ALL=C grep -rlaP --include '*.class' '\x01\x00\x04main' . | sed 's|^\./||; s|\.class$||; s|/|.|g' | sort)
[ -n "$mains" ] || { echo "no class has a main method" >&2; exit 1; }
{ grep -E "(^|\.)$name\$" <<<"$mains" || echo "$mains"; } | head -n 1 >main
