//go:build linux

package loopdisk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// ServeArgument, given to the guest program, has it call Serve. ServeDir is where it then keeps the file.
const (
	ServeArgument = "attach-disk"
	ServeDir      = "/.disk"
)

// extent heads a part of a file. The last one is empty, and at the file's end.
type extent struct{ Offset, Size int64 }

// Send has Serve, at the other end of a connection, attach a copy of a file. It returns the device's number.
func Send(conn io.ReadWriter, file *os.File) (number int, err error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	for end := int64(0); ; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return 0, err
		}
		if end, err = file.Seek(start, unix.SEEK_HOLE); err == nil {
			err = binary.Write(conn, binary.BigEndian, extent{start, end - start})
		}
		if err == nil {
			_, err = io.Copy(conn, io.NewSectionReader(file, start, end-start))
		}
		if err != nil {
			return 0, err
		}
	}
	if err := binary.Write(conn, binary.BigEndian, extent{Offset: info.Size()}); err != nil {
		return 0, err
	}
	_, err = fmt.Fscanln(conn, &number)
	return number, err
}

// Serve answers one Send, and holds the device until its input ends.
func Serve(in io.Reader, out io.Writer) error {
	file, err := NewFile(ServeDir)
	if err != nil {
		return err
	}
	defer file.Close()
	var next extent
	for more := true; more; more = next.Size > 0 {
		if err := binary.Read(in, binary.BigEndian, &next); err != nil {
			return err
		} else if _, err := io.CopyN(io.NewOffsetWriter(file, next.Offset), in, next.Size); err != nil {
			return err
		}
	}
	if err := file.Truncate(next.Offset); err != nil {
		return err
	}
	device, number, err := Attach(file)
	if err != nil {
		return err
	}
	defer device.Close()
	fmt.Fprintln(out, number)
	_, err = io.Copy(io.Discard, in)
	return err
}
