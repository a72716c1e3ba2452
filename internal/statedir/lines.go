package statedir

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Log is a versioned file of JSON lines, each a T, that is only ever added to. Its caller serialises Add.
type Log[T any] struct {
	file *os.File
	size int64
}

// OpenLog opens a log, and makes it if need be.
func OpenLog[T any](path string) (*Log[T], error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	l := &Log[T]{file: f}
	l.size, err = f.Seek(0, io.SeekEnd)
	if err == nil && l.size == 0 {
		err = l.write(headerLine())
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return l, nil
}

// OpenDurableLog is OpenLog for a file whose name must survive a power cut.
func OpenDurableLog[T any](path string) (*Log[T], error) {
	l, err := OpenLog[T](path)
	if err != nil {
		return nil, err
	}
	if err := Sync(filepath.Dir(path)); err != nil {
		_ = l.Close()
		return nil, err
	}
	return l, nil
}

func headerLine() []byte { return fmt.Appendf(nil, "{\"format_version\":%d}\n", FormatVersion) }

// Add adds a line. It survives the death of this process, and after Sync a power cut.
func (l *Log[T]) Add(line T) error {
	data, err := json.Marshal(line)
	if err != nil {
		return err
	}
	return l.write(append(data, '\n'))
}

func (l *Log[T]) write(line []byte) error {
	n, err := l.file.Write(line)
	if err != nil {
		// On a full disk, half a line must not swallow the next one.
		return errors.Join(err, l.file.Truncate(l.size))
	}
	l.size += int64(n)
	return nil
}

// Sync has all lines reach the disk.
func (l *Log[T]) Sync() error { return l.file.Sync() }

// Close closes the file.
func (l *Log[T]) Close() error { return l.file.Close() }

// ReadLines calls each for every line after the header, and reports whether the last was cut short.
// Such a line was never synced, so the change that it announced had not begun. A line that cannot be
// read is passed over, and the error then wraps ErrDamaged.
func ReadLines[T any](path string, each func(T)) (torn bool, err error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	var damage error
	r := bufio.NewReader(f)
	for number := 1; ; number++ {
		data, err := r.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return len(data) > 0, damage
		}
		if err != nil {
			return false, fmt.Errorf("%s %w: %w", path, ErrDamaged, err)
		}
		if data[0] == 0 { // blocks that a power cut left unwritten
			return true, damage
		}
		if number == 1 {
			if err := refuseLater(path, data); err != nil {
				return false, err
			}
			err = json.Unmarshal(data, &Header{})
		} else {
			err = decodeLine(data, each)
		}
		if err != nil && damage == nil {
			damage = fmt.Errorf("%s %w at line %d (%w); mend or remove that line", path, ErrDamaged, number, err)
		}
	}
}

func decodeLine[T any](data []byte, each func(T)) error {
	var line T
	if err := json.Unmarshal(data, &line); err != nil {
		return err
	}
	each(line)
	return nil
}

// ReplaceLines writes a file of lines in d whole, or not at all. The caller holds the lock, and the
// next holder clears up if it is killed.
func ReplaceLines[T any](d Dir, path string, lines []T) error {
	scratch, err := d.MakeSubdir(Scratch)
	if err != nil {
		return err
	}
	return replaceLines(path, lines, scratch)
}

func replaceLines[T any](path string, lines []T, stageIn string) error {
	text := bytes.NewBuffer(headerLine())
	for _, line := range lines {
		if err := json.NewEncoder(text).Encode(line); err != nil {
			return err
		}
	}
	return replace(path, text.Bytes(), 0o600, stageIn)
}
