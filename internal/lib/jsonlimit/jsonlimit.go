// Package jsonlimit counts the entries of JSON lists and objects without decoding them. A decoder needs many times
// the memory of a long list of short values, so such a list must be refused before a decoder sees it.
package jsonlimit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

const (
	// defaultEntries leaves room for the fields of any struct.
	defaultEntries = 100
	maxDepth       = 16
	// maxName is how much of a member's name is kept.
	maxName = 200
)

// Limits bounds each of the values in a text. It does not check syntax, which is left to the decoder.
type Limits struct {
	// ByName has the most entries of a list or object, by the lower-case name of the member that holds it. Any other may
	// have 100.
	ByName map[string]int
	// Total, if set, is the most entries of all of a value's lists and objects together.
	Total int
	// Refuse makes the error for a path such as tests[3].args.
	Refuse func(path, format string, args ...any) error
}

// Check returns the error for the first list or object that is past its limit.
func (l Limits) Check(text []byte) error {
	_, err := (&counter{Limits: l}).scan(text)
	return err
}

// Reader passes text on as far as the first entry past a limit. Only the Read after that returns the error, so a
// caller first gets all of the values before it.
func (l Limits) Reader(text io.Reader) io.Reader {
	return &reader{text: text, counter: counter{Limits: l}}
}

type reader struct {
	counter
	text    io.Reader
	refusal error
}

func (r *reader) Read(p []byte) (int, error) {
	if r.refusal != nil {
		return 0, r.refusal
	}
	n, err := r.text.Read(p)
	if n, r.refusal = r.scan(p[:n]); r.refusal != nil {
		err = nil
	}
	return n, err
}

// container is a list or object that is open.
type container struct {
	isList bool
	// commas is the index of the current entry, and member its name, without quotes but with its escapes.
	commas, limit int
	member        []byte
	hasName       bool
}

func (c *container) memberName() string {
	name := string(c.member)
	if strings.Contains(name, `\`) {
		_ = json.Unmarshal([]byte(`"`+name+`"`), &name) // A bad or shortened escape stays as it is.
	}
	return name
}

type counter struct {
	Limits
	open                      []container
	total                     int
	inString, inName, escaped bool
}

// scan takes the next piece of the text. With an error, it returns the offset of the byte that caused it.
func (c *counter) scan(text []byte) (at int, err error) {
	for ; at < len(text); at++ {
		if c.inString {
			at += c.scanString(text[at:]) - 1
		} else if err := c.step(text[at]); err != nil {
			return at, err
		}
	}
	return at, nil
}

// scanString returns how much of text belongs to the string that is open.
func (c *counter) scanString(text []byte) int {
	end := bytes.IndexByte(text, '"')
	if end < 0 {
		end = len(text)
	}
	// The byte after an odd number of backslashes is escaped.
	backslashes := end - len(bytes.TrimRight(text[:end], `\`))
	c.escaped = (backslashes%2 == 1) != (backslashes == end && c.escaped)
	taken := min(end+1, len(text))
	if end < len(text) {
		if c.inString, c.escaped = c.escaped, false; c.inString {
			end++
		}
	}
	if c.inName {
		top := &c.open[len(c.open)-1]
		top.member = append(top.member, text[:min(end, maxName-len(top.member))]...)
	}
	return taken
}

func (c *counter) step(b byte) error {
	depth := len(c.open)
	switch {
	case b == '"':
		c.inString, c.inName = true, depth > 0 && !c.open[depth-1].isList && !c.open[depth-1].hasName
		if c.inName {
			c.open[depth-1].member, c.open[depth-1].hasName = c.open[depth-1].member[:0], true
		}
	case (b == '[' || b == '{') && depth == maxDepth:
		return c.Refuse(c.path(depth), "is nested more than %d deep", maxDepth)
	case b == '[' || b == '{':
		opened := container{isList: b == '[', limit: defaultEntries}
		if depth == 0 {
			c.total = 0
		} else if limit, named := c.ByName[strings.ToLower(c.open[depth-1].memberName())]; named {
			opened.limit = limit
		}
		c.open = append(c.open, opened)
	case depth == 0:
	case b == ']' || b == '}':
		c.open = c.open[:depth-1]
	case b == ',':
		top := &c.open[depth-1]
		if top.commas, top.hasName, c.total = top.commas+1, false, c.total+1; top.commas >= top.limit {
			return c.Refuse(c.path(depth-1), "has more entries than the limit of %d", top.limit)
		} else if c.total == c.Total {
			return c.Refuse(c.path(depth-1), "brings all of the lists and objects past the limit of %d entries", c.Total)
		}
	}
	return nil
}

// path names the current entry of the first depth containers. Names come from the caller, so they are escaped.
func (c *counter) path(depth int) string {
	var path strings.Builder
	for _, outer := range c.open[:depth] {
		if quoted := fmt.Sprintf("%q", outer.memberName()); outer.isList {
			fmt.Fprintf(&path, "[%d]", outer.commas)
		} else {
			path.WriteString("." + quoted[1:len(quoted)-1])
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}
