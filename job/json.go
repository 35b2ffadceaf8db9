package job

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"
	"unicode/utf8"
)

// jobFields is Job without its methods.
type jobFields Job

// jobJSON is the JSON form of Job.
type jobJSON struct {
	jobFields
	Code        *string           `json:"code,omitempty"`
	CodeBase64  []byte            `json:"code_base64,omitempty"`
	Stdin       string            `json:"stdin,omitempty"`
	StdinBase64 []byte            `json:"stdin_base64,omitempty"`
	Files       map[string]string `json:"files,omitempty"`
	FilesBase64 map[string][]byte `json:"files_base64,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (j Job) MarshalJSON() ([]byte, error) {
	out := jobJSON{jobFields: jobFields(j)}
	if j.Cmd+j.CodeURL == "" || j.Code != "" {
		if utf8.ValidString(j.Code) {
			out.Code = &j.Code
		} else {
			out.CodeBase64 = []byte(j.Code)
		}
	}
	out.Stdin, out.StdinBase64 = splitText(j.Stdin)
	out.Files, out.FilesBase64 = SplitFiles(j.Files)
	return json.Marshal(out)
}

// SplitFiles separates the files that are UTF-8 from those that JSON must carry as base64.
func SplitFiles(files map[string]string) (text map[string]string, binary map[string][]byte) {
	text, binary = map[string]string{}, map[string][]byte{}
	for path, content := range files {
		if utf8.ValidString(content) {
			text[path] = content
		} else {
			binary[path] = []byte(content)
		}
	}
	return text, binary
}

// UnmarshalJSON reads a job strictly and validates it. Its error is a *FieldError.
func (j *Job) UnmarshalJSON(data []byte) error {
	if err := jsonLimits.Check(data); err != nil {
		return err
	}
	if !utf8.Valid(data) {
		return invalid("", "the text is not UTF-8; save it as UTF-8, and put other bytes in code_base64 or stdin_base64")
	}
	if hasLoneSurrogate(data) {
		return invalid("", `a \u escape names half a character; put bytes that are not UTF-8 in code_base64 or stdin_base64`)
	}
	var in jobJSON
	decoder := json.NewDecoder(bytes.NewReader(data))
	given, err := decodeObject(decoder, "", reflect.ValueOf(&in).Elem())
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return invalid("", "more text follows the job's closing brace")
	}
	switch {
	case given["code"] && given["code_base64"]:
		return invalid("code_base64", "give code or code_base64, not both")
	case given["stdin"] && given["stdin_base64"]:
		return invalid("stdin_base64", "give stdin or stdin_base64, not both")
	case !given["code"] && !given["code_base64"] && in.Cmd+in.CodeURL == "":
		return invalid("code", "give code, a code_url, or a cmd that is not empty")
	}
	*j = Job(in.jobFields)
	j.Code, j.Stdin = string(in.CodeBase64), in.Stdin+string(in.StdinBase64)
	if in.Code != nil {
		j.Code = *in.Code
	}
	if j.Files, err = joinFiles("", in.Files, in.FilesBase64); err != nil {
		return err
	}
	j.Runtime = strings.ToLower(j.Runtime)
	j.Isolation = Isolation(strings.ToLower(string(j.Isolation)))
	j.Priority = Priority(strings.ToLower(string(j.Priority)))
	j.Network.Mode = NetworkMode(strings.ToLower(string(j.Network.Mode)))
	return j.Validate()
}

// decodeObject fills a struct member by member, so that every error can name its field; encoding/json
// alone also lets a repeated member through. It returns the members that were not null.
func decodeObject(decoder *json.Decoder, path string, target reflect.Value) (map[string]bool, error) {
	switch opening, err := decoder.Token(); {
	case err != nil:
		return nil, malformed(err)
	case opening == nil && path != "":
		return nil, nil
	case opening != json.Delim('{'):
		return nil, invalid(path, "must be a JSON object")
	}
	given := map[string]bool{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, malformed(err)
		}
		name, _ := token.(string)
		index, known := fieldsOf[target.Type()][name]
		if !known {
			return nil, invalid(fieldPath(path, name), "unknown field")
		}
		if _, repeated := given[name]; repeated {
			return nil, invalid(fieldPath(path, name), "is given twice")
		}
		if given[name], err = decodeValue(decoder, fieldPath(path, name), target.FieldByIndex(index)); err != nil {
			return nil, err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return nil, malformed(err)
	}
	return given, nil
}

func decodeValue(decoder *json.Decoder, path string, field reflect.Value) (given bool, err error) {
	switch into := field.Addr().Interface().(type) {
	case *[]Test:
		return decodeTests(decoder, path, into)
	case *[]TestCase:
		return decodeList(decoder, path, into)
	case *map[string]Group:
		return decodeGroups(decoder, path, into)
	case *[]Repo:
		return decodeList(decoder, path, into)
	case *[]Check:
		return decodeList(decoder, path, into)
	case **Validator:
		return decodeValidator(decoder, path, into)
	case **Cell:
		var cell Cell
		members, err := decodeObject(decoder, path, reflect.ValueOf(&cell).Elem())
		if members != nil {
			*into = &cell
		}
		return members != nil, err
	}
	if field.Kind() == reflect.Struct {
		members, err := decodeObject(decoder, path, field)
		return members != nil, err
	}
	// Through a pointer, so that null can be told from zero.
	holder := reflect.New(reflect.PointerTo(field.Type()))
	err = decoder.Decode(holder.Interface())
	var (
		mismatch *json.UnmarshalTypeError
		corrupt  base64.CorruptInputError
	)
	switch {
	case errors.As(err, &mismatch):
		return false, invalid(path, "must be %s, not %s", describe(field.Type()), mismatch.Value)
	case errors.As(err, &corrupt):
		return false, invalid(path, "is not base64 (at byte %d)", int64(corrupt))
	case err != nil:
		return false, invalid(path, "%v", err)
	case holder.Elem().IsNil():
		return false, nil
	}
	field.Set(holder.Elem().Elem())
	if field.IsZero() && (field.CanInt() || field.CanFloat()) {
		return false, invalid(path, "must be above zero; leave it out for the default")
	}
	return true, nil
}

// decodeList reads a list of objects, of at most as many as the longest that a job may have.
func decodeList[T TestCase | Repo | Check](decoder *json.Decoder, path string, into *[]T) (given bool, err error) {
	return decodeEach(decoder, path, '[', "a list of objects", func() { *into = []T{} }, func() error {
		if len(*into) == MaxTests {
			return invalid(path, "there are more than %d", MaxTests)
		}
		var entry T
		_, err := decodeObject(decoder, fmt.Sprintf("%s[%d]", path, len(*into)), reflect.ValueOf(&entry).Elem())
		*into = append(*into, entry)
		return err
	})
}

func malformed(err error) error {
	if errors.Is(err, io.EOF) {
		return invalid("", "not valid JSON: it ends before the job's closing brace")
	}
	return invalid("", "not valid JSON: %v", err)
}

func describe(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[Duration]():
		return `a time with a unit, such as "5s"`
	case t == reflect.TypeFor[Size]():
		return `a size with a unit, such as "512MiB"`
	case t == reflect.TypeFor[[]string]():
		return "a list of strings"
	case t == reflect.TypeFor[map[string]Blob]():
		return "an object of blobs, by path"
	case t.Kind() == reflect.Map:
		return "an object of strings"
	case t.Kind() == reflect.Int:
		return "a whole number"
	case t.Kind() == reflect.Float64 || t == reflect.TypeFor[*float64]():
		return "a number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	}
	return "a string"
}

// fieldsOf maps each struct of a job to its fields' indexes by JSON name.
var fieldsOf = func() map[reflect.Type]map[string][]int {
	all := map[reflect.Type]map[string][]int{}
	for _, t := range []reflect.Type{
		reflect.TypeFor[jobJSON](), reflect.TypeFor[Limits](), reflect.TypeFor[Network](), reflect.TypeFor[Terminal](),
		reflect.TypeFor[testJSON](), reflect.TypeFor[Group](), reflect.TypeFor[Checker](), reflect.TypeFor[validatorJSON](),
		reflect.TypeFor[TestCase](), reflect.TypeFor[Repo](), reflect.TypeFor[Environment](), reflect.TypeFor[Check](), reflect.TypeFor[Cell](),
	} {
		all[t] = map[string][]int{}
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				all[t][name] = field.Index
			}
		}
	}
	return all
}()

var surrogateEscape = regexp.MustCompile(`(?i)^\\ud[89ab]..\\ud[c-f]..|^\\ud[89a-f]..`)

// hasLoneSurrogate finds the escapes that encoding/json would silently turn into U+FFFD.
func hasLoneSurrogate(data []byte) bool {
	const half = len(`\ud800`)
	for {
		at := bytes.IndexByte(data, '\\')
		if at < 0 || at+half > len(data) {
			return false
		}
		data = data[at:]
		escape := 2
		if data[1] == 'u' && data[2]|0x20 == 'd' {
			escape = max(escape, len(surrogateEscape.Find(data[:min(len(data), 2*half)])))
		}
		if escape == half {
			return true
		}
		data = data[escape:]
	}
}
