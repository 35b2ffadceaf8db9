package course

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"
)

const gradescopeMetadata = "submission_metadata.yml"

type gradescopeSubmission struct {
	Submitters []struct {
		Name  string `yaml:":name"`
		SID   string `yaml:":sid"`
		Email string `yaml:":email"`
	} `yaml:":submitters"`
	CreatedAt string `yaml:":created_at"`
}

func readGradescope(f folder) (class []Work, strays []string, _ error) {
	if !f.isFile(gradescopeMetadata) {
		return nil, nil, nil
	}
	name := f.join(gradescopeMetadata)
	text, err := f.Read(name)
	if err != nil {
		return nil, nil, err
	}
	var submissions map[string]gradescopeSubmission
	if err := yaml.Unmarshal([]byte(text), &submissions); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	attempts, claimed := map[string][]Work{}, map[string]bool{gradescopeMetadata: true}
	for _, entry := range slices.Sorted(maps.Keys(submissions)) {
		s := submissions[entry]
		at, err := parseTime(s.CreatedAt, nil)
		if err != nil && s.CreatedAt != "" {
			return nil, nil, fmt.Errorf("%s: %s: :created_at: %w", name, entry, err)
		}
		for _, member := range s.Submitters {
			id := cmp.Or(member.SID, member.Email, member.Name)
			if id == "" {
				return nil, nil, fmt.Errorf("%s: %s has a submitter with no :sid, :email or :name", name, entry)
			}
			w := Work{Name: entry, Student: Student{id, member.Name, member.Email}, Files: f.files(entry), system: gradescope, submitted: at}
			if len(s.Submitters) > 1 {
				w.Name, w.Group = entry+"_"+id, f.join(entry)
				w.flag("a group of %d handed it in", len(s.Submitters))
			}
			// An account is its email address; two students may have typed the same id.
			account := fold(cmp.Or(member.Email, id))
			attempts[account], claimed[entry] = append(attempts[account], w), true
		}
	}
	if len(attempts) == 0 {
		return nil, nil, fmt.Errorf("%s names no :submitters", name)
	}
	for _, all := range attempts {
		w := slices.MaxFunc(all, func(a, b Work) int { return time.Time.Compare(a.submitted, b.submitted) })
		if len(all) > 1 {
			w.flag("only the latest of %d attempts is graded", len(all))
		}
		class = append(class, w)
	}
	return class, slices.DeleteFunc(f.names(), func(entry string) bool { return claimed[entry] }), nil
}
