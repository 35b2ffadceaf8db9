package wire

import (
	"encoding/binary"
	"fmt"
	"unicode/utf8"
)

// Message is a payload with fields. Each is a varint, or a varint count followed by bytes or elements. Reflection
// would cost a short job more than all the rest of its handling.
type Message[M any] interface {
	*M
	// fields passes each field to the codec, in order.
	fields(c *codec)
}

// Encode makes a frame of a message.
func Encode[M any, P Message[M]](kind Kind, message M) Frame {
	c := codec{data: make([]byte, 0, 128)}
	P(&message).fields(&c)
	return Frame{Kind: kind, Payload: c.data}
}

// Decode reads a frame's message. Bytes of a string that are not UTF-8 become U+FFFD.
func Decode[M any, P Message[M]](frame Frame) (message M, err error) {
	c := codec{data: frame.Payload, decoding: true}
	if P(&message).fields(&c); c.malformed || len(c.data) > 0 {
		var none M
		return none, fmt.Errorf("decode frame of kind %d: it is malformed", frame.Kind)
	}
	return message, nil
}

// codec appends fields to data, or if decoding, takes them from it.
type codec struct {
	data                []byte
	decoding, malformed bool
}

func number[N ~int | ~int64 | ~uint16 | ~uint32](c *codec, field *N) {
	if !c.decoding {
		c.data = binary.AppendVarint(c.data, int64(*field))
		return
	}
	value, size := binary.Varint(c.data)
	*field, c.data = N(value), c.data[max(size, 0):]
	c.malformed = c.malformed || size <= 0 || int64(*field) != value
}

// count codes a number of bytes or elements. None takes less than a byte, which bounds what a peer can have allocated.
func count(c *codec, n int) int {
	if number(c, &n); c.decoding && (n < 0 || n > len(c.data)) {
		c.malformed = true
		return 0
	}
	return n
}

func flag(c *codec, field *bool) {
	var value int
	if *field {
		value = 1
	}
	number(c, &value)
	*field = value != 0
}

// exact codes a string of any bytes.
func exact[S ~string](c *codec, field *S) {
	if n := count(c, len(*field)); c.decoding {
		*field, c.data = S(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *field...)
	}
}

func text[S ~string](c *codec, field *S) {
	if exact(c, field); c.decoding && !utf8.ValidString(string(*field)) {
		*field = S([]rune(string(*field)))
	}
}

func list[E any](c *codec, field *[]E, element func(*codec, *E)) {
	if n := count(c, len(*field)); c.decoding && n > 0 {
		*field = make([]E, n)
	}
	for i := range *field {
		element(c, &(*field)[i])
	}
}

func (m *Hello) fields(c *codec) {
	if number(c, &m.Version); c.decoding && m.Version != Version {
		c.data = nil // The rest may mean anything.
		return
	}
	text(c, &m.Fault)
	list(c, &m.Cores, number)
}

func (m *File) fields(c *codec) {
	text(c, &m.Path)
	number(c, &m.Size)
	number(c, &m.Mode)
	exact(c, &m.Link)
	flag(c, &m.Archive)
}

func (m *Lease) fields(c *codec) { number(c, &m.Until) }

func (m *Exec) fields(c *codec) {
	list(c, &m.Argv, text)
	list(c, &m.Env, text)
	text(c, &m.Path)
	text(c, &m.User)
	resident := m.Resident != nil
	if flag(c, &resident); resident {
		if c.decoding {
			m.Resident = new(Resident)
		}
		list(c, &m.Resident.Argv, text)
		list(c, &m.Resident.Env, text)
	}
	text(c, &m.Dir)
	number(c, &m.Wall)
	number(c, &m.CPU)
	number(c, &m.Output)
	number(c, &m.Processes)
	number(c, &m.Memory)
	flag(c, &m.Alone)
	text(c, &m.Private)
	m.Terminal.fields(c)
	number(c, &m.OwnWall)
	flag(c, &m.Interactive)
	flag(c, &m.MergeStderr)
	number(c, &m.Stack)
	list(c, &m.Cores, number)
	m.Lease.fields(c)
}

func (m *Exit) fields(c *codec) {
	number(c, &m.Code)
	text(c, &m.Signal)
	text(c, &m.Cause)
	text(c, &m.Fault)
	number(c, &m.Wall)
	number(c, &m.CPU)
	number(c, &m.Memory)
}

func (m *Get) fields(c *codec) {
	text(c, &m.In)
	list(c, &m.Globs, text)
	text(c, &m.Except)
	number(c, &m.Bytes)
	number(c, &m.Files)
	flag(c, &m.Links)
}

func (m *Denied) fields(c *codec) {
	text(c, &m.Syscall)
	number(c, &m.Count)
}

func (m *Skipped) fields(c *codec) {
	text(c, &m.Path)
	text(c, &m.Reason)
}

func (m *Done) fields(c *codec) { text(c, &m.Fault) }

func (m *Network) fields(c *codec) { list(c, &m.Credentials, text) }

func (m *Open) fields(c *codec) {
	text(c, &m.Name)
	number(c, &m.Port)
	text(c, &m.Credential)
}

func (m *Window) fields(c *codec) {
	number(c, &m.Rows)
	number(c, &m.Columns)
}

func (m *Entry) fields(c *codec) {
	exact(c, &m.Path)
	exact(c, &m.Link)
	number(c, &m.Mode)
	number(c, &m.Size)
	number(c, &m.Modified)
	number(c, &m.Changed)
	number(c, &m.Inode)
	flag(c, &m.Shared)
	flag(c, &m.Recent)
	list(c, &m.Attributes, exact)
	owned := m.Owner != nil
	if flag(c, &owned); owned {
		if c.decoding {
			m.Owner = new(Owner)
		}
		number(c, &m.Owner.User)
		number(c, &m.Owner.Group)
	}
}

func (m *Seek) fields(c *codec) { number(c, &m.Offset) }

func (m *Started) fields(c *codec) { number(c, &m.PID) }
