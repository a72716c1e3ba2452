package journal

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"trueup/internal/statedir"
)

const (
	// cacheAge is how long a download that was never finished or used is kept.
	cacheAge = 7 * 24 * time.Hour
)

var errPlan = errors.New("a plan writes nothing")

type memoLine struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
}

func (j *Journal) memoPath(key string) string {
	return j.dir.Path(statedir.Memos, fmt.Sprintf("%x.jsonl", sha256.Sum256([]byte(key))))
}

// Memo implements resource.Memos.
func (j *Journal) Memo(key string) (value json.RawMessage, err error) {
	_, err = statedir.ReadLines(j.memoPath(key), func(line memoLine) { value = line.Value })
	return value, unlessMissing(err)
}

// SetMemo implements resource.Memos.
func (j *Journal) SetMemo(key string, value json.RawMessage) error {
	if j.lock == nil {
		return errPlan
	}
	if value == nil {
		return unlessMissing(os.Remove(j.memoPath(key)))
	}
	if _, err := j.dir.MakeSubdir(statedir.Memos); err != nil {
		return err
	}
	return statedir.ReplaceLines(j.dir, j.memoPath(key), []memoLine{{key, value}})
}

// CachePath implements resource.Memos.
func (j *Journal) CachePath(name string) (string, error) {
	if j.lock == nil {
		return "", errPlan
	}
	dir, err := j.dir.MakeSubdir(statedir.Cache, layout)
	return filepath.Join(dir, name), err
}

func (j *Journal) pruneCache() error {
	entries, err := os.ReadDir(j.dir.Path(statedir.Cache, layout))
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && time.Since(info.ModTime()) > cacheAge {
			err = errors.Join(err, os.Remove(j.dir.Path(statedir.Cache, layout, entry.Name())))
		}
	}
	return unlessMissing(err)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
