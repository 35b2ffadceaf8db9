package unit

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

const replacedReason = "the harness has that name"

// withExtension returns the names of the files of one kind, in order.
func withExtension(files map[string]string, extension string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return path.Ext(name) != extension })
}

// withUsualExtension renames a source such as Calc.PY to Calc.py, unless that name is taken.
func (s *Suite) withUsualExtension(files map[string]string) map[string]string {
	renamed := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		usual := strings.TrimSuffix(name, path.Ext(name)) + s.extension
		if _, taken := files[usual]; taken || !strings.EqualFold(name, usual) {
			usual = name
		}
		renamed[usual] = files[name]
	}
	return renamed
}

// leaveOut returns the files for which reason returns "", and a flag for each reason that it gave.
func leaveOut(files map[string]string, reason func(name string) string) (kept map[string]string, flags []string) {
	kept = map[string]string{}
	byReason := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if why := reason(name); why != "" {
			byReason[why] = append(byReason[why], name)
		} else {
			kept[name] = files[name]
		}
	}
	for _, why := range slices.Sorted(maps.Keys(byReason)) {
		const few = 5
		names := byReason[why]
		if len(names) > few {
			names = append(names[:few], fmt.Sprintf("and %d more", len(names)-few))
		}
		flags = append(flags, fmt.Sprintf("ignored %s (%s)", strings.Join(names, ", "), why))
	}
	return kept, flags
}

// collides reports whether a file cannot be saved beside the harness's files.
func (s *Suite) collides(name string) bool {
	for own := range s.harness {
		if strings.HasPrefix(own+"/", name+"/") || strings.HasPrefix(name, own+"/") {
			return true
		}
	}
	return false
}
