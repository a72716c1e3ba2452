package journal

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// header is the first line of every JSON file here.
type header struct {
	FormatVersion int `json:"format_version"`
}

// lines is a file of JSON lines that is only ever added to. Its caller serialises add.
type lines struct {
	file *os.File
	size int64
}

func openLines(path string) (*lines, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	l := &lines{file: f}
	l.size, err = f.Seek(0, io.SeekEnd)
	if err == nil && l.size == 0 {
		err = add(l, header{formatVersion})
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return l, nil
}

// openDurableLines is openLines for a file whose name must survive a power cut.
func openDurableLines(path string) (*lines, error) {
	l, err := openLines(path)
	if err != nil {
		return nil, err
	}
	if err := syncDir(filepath.Dir(path)); err != nil {
		_ = l.file.Close()
		return nil, err
	}
	return l, nil
}

func add[T any](l *lines, line T) error {
	data, err := json.Marshal(line)
	if err != nil {
		return err
	}
	n, err := l.file.Write(append(data, '\n'))
	if err != nil {
		// On a full disk, half a line must not swallow the next one.
		return errors.Join(err, l.file.Truncate(l.size))
	}
	l.size += int64(n)
	return nil
}

// readLines calls each for every line after the header, and reports whether the last was cut short.
// Such a line was never synced, so the change that it announced had not begun.
func readLines[T any](path string, each func(T)) (torn bool, err error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	r := bufio.NewReader(f)
	for number := 1; ; number++ {
		data, err := r.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return len(data) > 0, nil
		}
		if err != nil {
			return false, err
		}
		var (
			head header
			line T
		)
		if number == 1 {
			err = json.Unmarshal(data, &head)
			if err == nil && head.FormatVersion > formatVersion {
				return false, fmt.Errorf("%s has format version %d, which a newer trueup wrote; upgrade this one", path, head.FormatVersion)
			}
		} else {
			err = json.Unmarshal(data, &line)
			if err == nil {
				each(line)
			}
		}
		switch {
		case err != nil && data[0] == 0: // blocks that a power cut left unwritten
			return true, nil
		case err != nil:
			return false, fmt.Errorf("%s is damaged at line %d (%w); mend or remove that line", path, number, err)
		}
	}
}
