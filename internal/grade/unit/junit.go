package unit

import (
	_ "embed"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// junitCommand names the JDK's own version, since the supervisor calls C, which is a preview feature before Java 22.
const junitCommand = `version=$(sed -n 's/^JAVA_VERSION="\([0-9]*\).*/\1/p' "$(dirname "$(readlink -f "$(command -v java)")")/../release")
exec java -cp /nonexistent --enable-preview --source "$version" --enable-native-access=ALL-UNNAMED -Xrs -Xmx256m \
  -XX:+DisableAttachMechanism -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData runner/Supervisor.java`

var (
	//go:embed Supervisor.java
	junitSupervisor string
	//go:embed Child.java
	junitChild string

	junit = framework{
		runtime: "java", extension: ".java", arrange: (*Suite).arrangeJava, command: junitCommand,
		runner: map[string]string{"runner/Supervisor.java": junitSupervisor, "runner/Child.java": junitChild},
	}

	javaNotCode        = regexp.MustCompile(`//.*|/\*(?s:.*?)\*/|"""(?s:.*?)"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`)
	javaPackage        = regexp.MustCompile(`\bpackage\s+([\pL\pN_$.]+)\s*;`)
	javaImport         = regexp.MustCompile(`\bimport\s+[\pL\pN_$.]+\.([\pL\pN_$]+)\s*;`)
	javaTypeOrBrace    = regexp.MustCompile(`[{}]|\b(?:class|interface|enum|record)\s+([\pL\pN_$]+)`)
	javaTypeName       = regexp.MustCompile(`\b(\p{Lu}[\pL\pN_$]*|org|java)\b`)
	javaLibraryPackage = regexp.MustCompile(`^(org\.(junit|opentest4j|hamcrest|apiguardian)|junit|java|sandtrail)(\.|$)`)
	javaUsesJUnit      = regexp.MustCompile(`\b(org\.junit|junit\.framework)\.`)
)

// javaSource is what matters of a source file for choosing among them.
type javaSource struct {
	// code has spaces in place of comments and literals.
	code, pkg string
	// types are those at the top level.
	types []string
}

func parseJava(text string) (s javaSource) {
	s.code = javaNotCode.ReplaceAllStringFunc(text, func(skipped string) string { return strings.Repeat(" ", len(skipped)) })
	if match := javaPackage.FindStringSubmatch(s.code); match != nil {
		s.pkg = match[1]
	}
	depth := 0
	for _, match := range javaTypeOrBrace.FindAllStringSubmatch(s.code, -1) {
		switch {
		case match[0] == "{":
			depth++
		case match[0] == "}":
			depth--
		case depth == 0:
			s.types = append(s.types, match[1])
		}
	}
	return s
}

// javaPackages maps each top-level type of some files to its package.
func javaPackages(files map[string]string) map[string]string {
	packages := map[string]string{}
	for _, name := range withExtension(files, ".java") {
		source := parseJava(files[name])
		for _, typeName := range source.types {
			packages[typeName] = source.pkg
		}
	}
	return packages
}

// reservedTypes returns the names that the harness uses, and that a submission's class could take over: those that it neither
// imports by name nor gets from the reference solution.
func (s *Suite) reservedTypes(expected map[string]string) map[string]bool {
	reserved := map[string]bool{}
	for _, name := range withExtension(s.harness, ".java") {
		code, imported := parseJava(s.harness[name]).code, map[string]bool{}
		for _, match := range javaImport.FindAllStringSubmatch(code, -1) {
			imported[match[1]] = true
		}
		for _, word := range javaTypeName.FindAllString(code, -1) {
			if _, isExpected := expected[word]; !isExpected && !imported[word] {
				reserved[word] = true
			}
		}
	}
	return reserved
}

// arrangeJava does not move files, since the compiler is given each by name. The supervisor leaves out those that do not compile.
func (s *Suite) arrangeJava(files map[string]string) (map[string]string, []string) {
	expected, harnessTypes := javaPackages(s.reference), javaPackages(s.harness)
	reserved := s.reservedTypes(expected)
	files, flags := leaveOut(files, func(name string) string {
		switch extension := path.Ext(name); {
		case s.collides(name):
			return replacedReason
		case extension == ".jar" || extension == ".class":
			return "only sources are compiled"
		case extension != ".java":
			return ""
		case path.Base(name) == "module-info.java":
			return "the tests run without modules"
		}
		switch source := parseJava(files[name]); {
		case javaLibraryPackage.MatchString(source.pkg):
			return "the package is a library's"
		case javaUsesJUnit.MatchString(source.code):
			return "only the harness's tests count"
		case slices.ContainsFunc(source.types, func(t string) bool { _, has := harnessTypes[t]; return has }):
			return replacedReason
		case slices.ContainsFunc(source.types, func(t string) bool { return reserved[t] }):
			return "the tests use another class of that name"
		}
		return ""
	})
	moves := map[string]string{}
	has := javaPackages(files)
	for _, typeName := range slices.Sorted(maps.Keys(has)) {
		// A package stays if any class in it is where the tests expect it.
		from := has[typeName]
		chosen, seen := moves[from]
		if to, isExpected := expected[typeName]; isExpected && (!seen || chosen != from) {
			moves[from] = to
		}
	}
	for _, from := range slices.Sorted(maps.Keys(moves)) {
		if to := moves[from]; to != from {
			for _, name := range withExtension(files, ".java") {
				files[name] = movePackage(files[name], from, to)
			}
			flags = append(flags, fmt.Sprintf("%s was tested as %s", describePackage(from), describePackage(to)))
		}
	}
	return files, flags
}

func describePackage(name string) string {
	if name == "" {
		return "the default package"
	}
	return "the package " + name
}

// movePackage renames a package in a source's declaration and imports. Every line keeps its number.
func movePackage(text, from, to string) string {
	declaration, imports := "", ""
	if to != "" {
		declaration, imports = "package "+to+";", "import ${1}"+to+".${2}"
	}
	if source := parseJava(text); source.pkg == from && from == "" {
		return declaration + text
	} else if source.pkg == from {
		at := javaPackage.FindStringIndex(source.code)
		text = text[:at[0]] + declaration + text[at[1]:]
	}
	return regexp.MustCompile(`\bimport[ \t]+(static[ \t]+)?`+regexp.QuoteMeta(from)+`\.((?:\p{Lu}|\*)[^;\n]*;)`).ReplaceAllString(text, imports)
}
