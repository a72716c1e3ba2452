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
)

const (
	memosDir = "memos"
	cacheDir = "cache/v1"
	// cacheAge is how long a download that was never finished or used is kept.
	cacheAge = 7 * 24 * time.Hour
)

type memoLine struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
}

func (j *Journal) memoPath(key string) string {
	return filepath.Join(j.dir, memosDir, fmt.Sprintf("%x.jsonl", sha256.Sum256([]byte(key))))
}

// Memo implements host.Store.
func (j *Journal) Memo(key string) (value json.RawMessage, err error) {
	_, err = readLines(j.memoPath(key), func(line memoLine) { value = line.Value })
	return value, unlessMissing(err)
}

// SetMemo implements host.Store.
func (j *Journal) SetMemo(key string, value json.RawMessage) error {
	if value == nil {
		return unlessMissing(os.Remove(j.memoPath(key)))
	}
	if _, err := j.subdir(memosDir); err != nil {
		return err
	}
	return replaceLines(j, j.memoPath(key), []memoLine{{key, value}})
}

// CachePath implements host.Store.
func (j *Journal) CachePath(name string) (string, error) {
	dir, err := j.subdir(cacheDir)
	return filepath.Join(dir, name), err
}

func (j *Journal) pruneCache() error {
	entries, err := os.ReadDir(filepath.Join(j.dir, cacheDir))
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && time.Since(info.ModTime()) > cacheAge {
			err = errors.Join(err, os.Remove(filepath.Join(j.dir, cacheDir, entry.Name())))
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
