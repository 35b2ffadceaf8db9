package dataset

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
)

// Sample is one answer of a model to one problem.
type Sample struct {
	// Name is the sample's place in its file.
	Name, Task string
	// err says why the record is no sample.
	err  error
	text string
	// isCompletion says that the text follows its problem's prompt.
	isCompletion bool
}

// sampleRecord leaves its fields undecoded, since a null is a sample that fails and a missing field is no sample.
type sampleRecord struct {
	identifiers
	Solution   json.RawMessage `json:"solution"`
	Completion json.RawMessage `json:"completion"`
	Code       json.RawMessage `json:"code"`
	CodeList   json.RawMessage `json:"code_list"`
}

// Samples yields the samples of some files in order. An error ends the sequence.
func Samples(files []string) iter.Seq2[Sample, error] {
	return func(yield func(Sample, error) bool) {
		for _, name := range files {
			first := true
			for r, err := range records(name) {
				if err == nil && first && unmarshal(r.text, &struct{}{}) != nil {
					err = fmt.Errorf("%s: the file must be JSON Lines with one sample's object on each line, or a JSON array of them", r.place)
				}
				if first = false; err != nil {
					yield(Sample{}, err)
					return
				}
				for _, sample := range readSamples(r) {
					if !yield(sample, nil) {
						return
					}
				}
			}
		}
	}
}

func readSamples(r record) []Sample {
	var fields sampleRecord
	if err := unmarshal(r.text, &fields); err != nil {
		return []Sample{{Name: r.place, err: fmt.Errorf("it is not a sample: %w", err)}}
	}
	s := Sample{Name: r.place, Task: fields.id()}
	var list []json.RawMessage
	switch {
	case !isNull(fields.Solution):
		s.text, s.err = readCode("solution", fields.Solution)
	case !isNull(fields.Completion):
		s.isCompletion = true
		s.text, s.err = readCode("completion", fields.Completion)
	case !isNull(fields.CodeList):
		if json.Unmarshal(fields.CodeList, &list) != nil {
			s.err = errors.New("its code_list is not a list")
		}
	case !isNull(fields.Code):
		s.text, s.err = readCode("code", fields.Code)
	case fields.Solution == nil && fields.Completion == nil && fields.CodeList == nil && fields.Code == nil:
		s.err = errors.New("it has no completion, solution, code or code_list")
	}
	if len(list) == 0 {
		return []Sample{s}
	}
	all := make([]Sample, len(list))
	for i, item := range list {
		all[i] = Sample{Name: fmt.Sprintf("%s[%d]", s.Name, i), Task: s.Task}
		if !isNull(item) {
			all[i].text, all[i].err = readCode("code", item)
		}
	}
	return all
}

// isNull takes NaN for null too, since that is what a data frame has for a missing text.
func isNull(value json.RawMessage) bool { return !isGiven(value) || string(value) == nanLiteral }

func readCode(field string, value json.RawMessage) (code string, err error) {
	if json.Unmarshal(value, &code) != nil {
		return "", fmt.Errorf("its %s is not a string; several samples go in code_list", field)
	}
	return code, nil
}
