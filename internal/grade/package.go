package grade

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sandtrail/sandtrail/job"
)

// metadata is problem.yaml, in either version of the format.
type metadata struct {
	Version        string `yaml:"problem_format_version"`
	Type           words
	Validation     words
	ValidatorFlags words `yaml:"validator_flags"`
	Constants      map[string]constant
	Limits         struct {
		ValidationPasses int     `yaml:"validation_passes"`
		TimeLimit        float64 `yaml:"time_limit"`
		TimeResolution   float64 `yaml:"time_resolution"`
		TimeMultiplier   float64 `yaml:"time_multiplier"`
		TimeMultipliers  struct {
			Accepted float64 `yaml:"ac_to_time_limit"`
		} `yaml:"time_multipliers"`
		Memory, Output, Code float64
		CompilationTime      float64              `yaml:"compilation_time"`
		ValidationTime       float64              `yaml:"validation_time"`
		ValidationMemory     float64              `yaml:"validation_memory"`
		ValidationOutput     float64              `yaml:"validation_output"`
		Rest                 map[string]yaml.Node `yaml:",inline"`
	}
	Rest map[string]yaml.Node `yaml:",inline"`
}

// descriptiveKeys are the keys of problem.yaml that do not affect a verdict.
var descriptiveKeys = []string{
	"name", "uuid", "version", "author", "credits", "source", "source_url", "license", "rights_owner", "embargo_until", "keywords",
	"allow_file_writing", "time_safety_margin",
}

func unsupported(where, what string) error { return fmt.Errorf("%s: %s is not supported", where, what) }

func seconds(n float64) job.Duration { return job.Duration(n * float64(time.Second)) }

func mebibytes(n float64) job.Size { return job.Size(n * float64(job.MiB)) }

func (p *Problem) readPackage(name string, flags []string) error {
	var m metadata
	if err := readYAML(p.files, "problem.yaml", &m); err != nil {
		return err
	}
	where := path.Join(name, "problem.yaml")
	p.legacy = slices.Contains([]string{"", "legacy", "legacy-icpc"}, m.Version)
	if !p.legacy && !slices.Contains([]string{"2023-07-draft", "2023-07", "2025-09-draft", "2025-09"}, m.Version) {
		return unsupported(where, fmt.Sprintf("problem_format_version %.40q", m.Version))
	}
	kinds := slices.Concat(m.Type, m.Validation)
	for _, kind := range kinds {
		if !slices.Contains([]string{"pass-fail", "scoring", "interactive", "multi-pass", "submit-answer", "default", "custom", "score"}, kind) {
			return unsupported(where, fmt.Sprintf("a problem of the kind %.40q", kind))
		}
	}
	if len(p.files.under("static_validator")) > 0 {
		return unsupported(path.Join(name, "static_validator"), "a static validator")
	}
	for _, key := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(m.Rest)), maps.Keys(m.Limits.Rest)))) {
		if !slices.Contains(descriptiveKeys, key) {
			p.note("%s: %s is not supported, and has no effect", where, key)
		}
	}

	limits, given := &p.Job.Limits, m.Limits
	limits.CPU, limits.Setup = seconds(given.TimeLimit), cmp.Or(seconds(given.CompilationTime), limits.Setup)
	limits.Memory, limits.Output = cmp.Or(mebibytes(given.Memory), limits.Memory), cmp.Or(mebibytes(given.Output), limits.Output)
	p.codeLimit, p.resolution = job.Size(given.Code)*job.KiB, cmp.Or(given.TimeResolution, 1)
	if p.multiplier = cmp.Or(given.TimeMultipliers.Accepted, 2); p.legacy {
		p.multiplier = cmp.Or(given.TimeMultiplier, 5)
	}

	checker, answers := &p.Job.Checker, slices.Contains(kinds, "submit-answer")
	if checker.Interactive = slices.Contains(kinds, "interactive"); slices.Contains(kinds, "multi-pass") {
		checker.Passes = cmp.Or(given.ValidationPasses, 2)
	} else if given.ValidationPasses != 0 {
		p.note("%s: validation_passes has no effect, since the type is not multi-pass", where)
	}
	if answers && (checker.Interactive || checker.Passes != 0) {
		return fmt.Errorf("%s: a submit-answer problem cannot be interactive or multi-pass", where)
	}
	if err := replaceConstants(p.files, m.Constants); err != nil {
		return err
	}
	if err := p.readValidator(name, m, slices.Concat(m.ValidatorFlags, flags)); err != nil {
		return err
	}
	return p.readData(name, kinds)
}

// readData reads a package's tests, their groups, and the submissions that come with it.
func (p *Problem) readData(name string, kinds []string) error {
	data := p.files.under("data")
	maps.DeleteFunc(data, func(name string, _ file) bool {
		return path.Dir(name) != "." && !within(name, "sample") && !within(name, "secret")
	})
	if err := p.readTests(data, ".ans"); err != nil {
		return err
	}
	if err := p.readGroups(data, slices.Contains(kinds, "scoring") || slices.Contains(kinds, "score")); err != nil {
		return err
	}
	if slices.Contains(kinds, "submit-answer") {
		p.expectAnswers()
	}
	return p.readExamples(name)
}

func (p *Problem) readValidator(name string, m metadata, flags []string) (err error) {
	dir := "output_validator"
	if len(p.files.under(dir)) == 0 {
		dir += "s"
	}
	source, where := p.files.under(dir), path.Join(name, dir)
	switch asked := p.Job.Checker.Interactive || p.Job.Checker.Passes != 0 || slices.Contains(m.Validation, "custom"); {
	case asked && len(source) == 0:
		return fmt.Errorf("%s asks for a custom validator, and has none in output_validator or output_validators", path.Join(name, "problem.yaml"))
	case !asked && (p.legacy || len(source) == 0):
		if len(source) > 0 {
			p.note("%s is not used, since problem.yaml lacks `validation: custom`", where)
		}
		if p.Job.Checker, err = p.Job.Checker.With(flags); err != nil {
			return fmt.Errorf("%s: %w", path.Join(name, "problem.yaml"), err)
		}
		return nil
	case dir == "output_validators" && len(source.children()) > 1:
		return unsupported(where, "more than one validator")
	}
	source = source.unwrapped()
	v := &job.Validator{Args: flags, Limits: job.Limits{
		CPU: seconds(m.Limits.ValidationTime), Memory: mebibytes(m.Limits.ValidationMemory), Output: mebibytes(m.Limits.ValidationOutput),
	}}
	usual := Languages{Runtimes: p.languages.Runtimes}
	if v.Files, err = usual.read(source); err != nil {
		return err
	}
	v.Runtime, _, err = usual.sources(source.paths())
	if scripted := source.has("build") || source.has("run"); scripted && err != nil {
		v.Runtime, err = "python", nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	p.Job.Checker.Program = v
	return err
}
