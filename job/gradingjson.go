package job

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"unicode/utf8"
)

type (
	testFields      Test
	validatorFields Validator
)

// testJSON is the JSON form of Test.
type testJSON struct {
	testFields
	Stdin          string `json:"stdin,omitempty"`
	StdinBase64    []byte `json:"stdin_base64,omitempty"`
	Expected       string `json:"expected,omitempty"`
	ExpectedBase64 []byte `json:"expected_base64,omitempty"`

	Files       map[string]string `json:"files,omitempty"`
	FilesBase64 map[string][]byte `json:"files_base64,omitempty"`
}

// validatorJSON is the JSON form of Validator.
type validatorJSON struct {
	validatorFields
	Code        string            `json:"code,omitempty"`
	CodeBase64  []byte            `json:"code_base64,omitempty"`
	Files       map[string]string `json:"files,omitempty"`
	FilesBase64 map[string][]byte `json:"files_base64,omitempty"`
}

// splitText returns content as text if it is UTF-8, and else as bytes.
func splitText(content string) (text string, binary []byte) {
	if utf8.ValidString(content) {
		return content, nil
	}
	return "", []byte(content)
}

// MarshalJSON implements json.Marshaler.
func (t Test) MarshalJSON() ([]byte, error) {
	out := testJSON{testFields: testFields(t)}
	out.Stdin, out.StdinBase64 = splitText(t.Stdin)
	out.Expected, out.ExpectedBase64 = splitText(t.Expected)
	if len(t.Files) > 0 {
		out.Files, out.FilesBase64 = SplitFiles(t.Files)
	}
	return json.Marshal(out)
}

// MarshalJSON implements json.Marshaler.
func (v Validator) MarshalJSON() ([]byte, error) {
	out := validatorJSON{validatorFields: validatorFields(v)}
	out.Code, out.CodeBase64 = splitText(v.Code)
	out.Files, out.FilesBase64 = SplitFiles(v.Files)
	return json.Marshal(out)
}

// decodeWithBase64 is like decodeObject, but rejects an object that gives one of the named fields both as text and as
// NAME_base64.
func decodeWithBase64(decoder *json.Decoder, path string, into any, contents ...string) (given bool, err error) {
	members, err := decodeObject(decoder, path, reflect.ValueOf(into).Elem())
	for _, name := range contents {
		if members[name] && members[name+"_base64"] {
			return false, invalid(fieldPath(path, name+"_base64"), "give %s or %[1]s_base64, not both", name)
		}
	}
	return members != nil, err
}

func decodeTests(decoder *json.Decoder, path string, into *[]Test) (given bool, err error) {
	return decodeEach(decoder, path, '[', "a list of tests", func() { *into = []Test{} }, func() (err error) {
		var in testJSON
		place := fmt.Sprintf("%s[%d]", path, len(*into))
		if given, err := decodeWithBase64(decoder, place, &in, "stdin", "expected"); err != nil {
			return err
		} else if !given {
			return invalid(place, "must be a JSON object")
		}
		t := Test(in.testFields)
		t.Stdin, t.Expected = in.Stdin+string(in.StdinBase64), in.Expected+string(in.ExpectedBase64)
		t.Scoring = Scoring(strings.ToLower(string(t.Scoring)))
		t.Files, err = joinFiles(place, in.Files, in.FilesBase64)
		*into = append(*into, t)
		return err
	})
}

func decodeGroups(decoder *json.Decoder, path string, into *map[string]Group) (given bool, err error) {
	return decodeEach(decoder, path, '{', "an object of groups, by name", func() { *into = map[string]Group{} }, func() error {
		token, err := decoder.Token()
		if err != nil {
			return malformed(err)
		}
		name, _ := token.(string)
		if _, repeated := (*into)[name]; repeated {
			return invalid(fieldPath(path, name), "is given twice")
		}
		var g Group
		_, err = decodeObject(decoder, fieldPath(path, name), reflect.ValueOf(&g).Elem())
		g.Rule = Rule(strings.ToLower(string(g.Rule)))
		(*into)[name] = g
		return err
	})
}

// decodeEach reads a list or an object, unless it is null. It calls begin once, and next for each entry.
func decodeEach(decoder *json.Decoder, path string, opening json.Delim, what string, begin func(), next func() error) (given bool, err error) {
	switch token, err := decoder.Token(); {
	case err != nil:
		return false, malformed(err)
	case token == nil:
		return false, nil
	case token != opening:
		return false, invalid(path, "must be %s", what)
	}
	for begin(); decoder.More(); {
		if err := next(); err != nil {
			return false, err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return false, malformed(err)
	}
	return true, nil
}

func decodeValidator(decoder *json.Decoder, path string, into **Validator) (given bool, err error) {
	var in validatorJSON
	if given, err = decodeWithBase64(decoder, path, &in, "code"); err != nil || !given {
		return false, err
	}
	v := Validator(in.validatorFields)
	v.Runtime, v.Code = strings.ToLower(v.Runtime), in.Code+string(in.CodeBase64)
	v.Files, err = joinFiles(path, in.Files, in.FilesBase64)
	*into = &v
	return true, err
}

// joinFiles undoes SplitFiles.
func joinFiles(parent string, text map[string]string, binary map[string][]byte) (map[string]string, error) {
	if len(binary) == 0 {
		return text, nil
	}
	files := map[string]string{}
	maps.Copy(files, text)
	for path, content := range binary {
		if _, repeated := files[path]; repeated {
			return nil, invalid(fieldPath(fieldPath(parent, "files_base64"), path), "is in files too")
		}
		files[path] = string(content)
	}
	return files, nil
}
