package host

import (
	"encoding/json"
	"fmt"
)

// Store is what resources can keep between runs, for what the machine itself cannot tell them.
// Losing it may cost work, such as a download or the way back of a switch, but never a wrong result.
type Store interface {
	// Memo returns what was last kept under key, or nil.
	Memo(key string) (json.RawMessage, error)
	// SetMemo keeps value under key. Nil forgets it.
	SetMemo(key string, value json.RawMessage) error
	// CachePath names a file in a private directory, where files are dropped after some days.
	CachePath(name string) (string, error)
}

// Use gives the Reader its Store, before any resource sees it.
func (r *Reader) Use(s Store) { r.store = s }

// Recall returns the memo kept under key, or the zero T.
func Recall[T any](r *Reader, key string) (T, error) {
	var memo T
	data, err := r.store.Memo(key)
	if err == nil && data != nil {
		err = json.Unmarshal(data, &memo)
	}
	if err != nil {
		return memo, fmt.Errorf("read what is kept of %s: %w", key, err)
	}
	return memo, nil
}

// Remember keeps a memo under key, or with nil forgets it. Its JSON is a stored format.
func Remember[T any](w *Writer, key string, memo *T) (err error) {
	var data json.RawMessage
	if memo != nil {
		data, err = json.Marshal(memo)
	}
	if err == nil {
		err = w.store.SetMemo(key, data)
	}
	if err != nil {
		return fmt.Errorf("keep a note of %s: %w", key, err)
	}
	return nil
}

// CachePath names a file in which to keep a download until it has been used.
func (w *Writer) CachePath(name string) (string, error) { return w.store.CachePath(name) }
