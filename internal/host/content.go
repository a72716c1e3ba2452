package host

import (
	"bytes"
	"errors"
	"io"
	"os"
)

// Content is the bytes of a file, which can be read many times and need not fit in memory.
type Content struct {
	Size int64
	Open func() (io.ReadCloser, error)
	// Secret means that no diff may show any of it.
	Secret bool
	// Wording is text in it that is trueup's own, and so may be shown even if the file is private.
	Wording string
}

// Bytes returns data as Content.
func Bytes(data []byte) *Content {
	return &Content{Size: int64(len(data)), Open: func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data)), nil
	}}
}

// Content returns what the file at path holds, or nil if info says that it is no file.
func (r *Reader) Content(path string, info Info) *Content {
	if info.Kind != File {
		return nil
	}
	seen := r.machine.Forecast.lookUp(path, false)
	if seen.planned != nil && seen.planned.content != nil {
		return seen.planned.content
	}
	return &Content{Size: info.Size, Open: func() (io.ReadCloser, error) { return r.Open(seen.diskPath) }}
}

// ReadFile reads one of the system's own files, following links. Managed files go through Content.
func (r *Reader) ReadFile(path string) ([]byte, error) {
	r.NoticePath(path, true)
	seen := r.machine.Forecast.lookUp(path, true)
	if info, ok := seen.described(); ok && info.Kind != File {
		return nil, notThere(path, info)
	}
	if seen.planned != nil && seen.planned.content != nil {
		return seen.planned.content.ReadAll()
	}
	return os.ReadFile(seen.diskPath)
}

// ReadAll returns all the bytes. Nil Content is empty.
func (c *Content) ReadAll() ([]byte, error) {
	if c == nil {
		return nil, nil
	}
	f, err := c.Open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	all := bytes.NewBuffer(make([]byte, 0, c.Size+bytes.MinRead))
	_, err = all.ReadFrom(f)
	return all.Bytes(), err
}

// Equal compares two contents in constant memory.
func (c *Content) Equal(other *Content) (bool, error) {
	if c.Size != other.Size {
		return false, nil
	}
	a, err := c.Open()
	if err != nil {
		return false, err
	}
	defer a.Close()
	b, err := other.Open()
	if err != nil {
		return false, err
	}
	defer b.Close()

	chunk := min(c.Size+1, 256<<10)
	bufA := make([]byte, chunk)
	bufB := make([]byte, chunk)
	for {
		n, err := fill(a, bufA)
		if err != nil {
			return false, err
		}
		m, err := fill(b, bufB)
		if err != nil {
			return false, err
		}
		if same := bytes.Equal(bufA[:n], bufB[:m]); !same || n < len(bufA) {
			return same, nil
		}
	}
}

func fill(r io.Reader, buf []byte) (int, error) {
	n, err := io.ReadFull(r, buf)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return n, err
}
