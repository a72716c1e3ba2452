package resource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"trueup/internal/event"
	"trueup/internal/statedir"
)

// Memos is what resources can keep between runs, for what the machine itself cannot tell them.
// Losing it may cost work, such as a download or the way back of a switch, but never a wrong result.
// In a plan it can only be read.
type Memos interface {
	// Memo returns what was last kept under key, or nil.
	Memo(key string) (json.RawMessage, error)
	// SetMemo keeps value under key. Nil forgets it.
	SetMemo(key string, value json.RawMessage) error
	// CachePath names a file in a private directory, where files are dropped after some days.
	CachePath(name string) (string, error)
}

type memosKey struct{}

// WithMemos returns the context of a run whose resources keep their memos in m.
func WithMemos(ctx context.Context, m Memos) context.Context {
	return context.WithValue(ctx, memosKey{}, m)
}

func memosOf(ctx context.Context) Memos { return ctx.Value(memosKey{}).(Memos) }

// Recall returns the memo kept under key, or the zero T. One that is damaged counts as lost.
func Recall[T any](ctx context.Context, key string) (T, error) {
	var memo, none T
	data, err := memosOf(ctx).Memo(key)
	if err != nil && !errors.Is(err, statedir.ErrDamaged) {
		return none, fmt.Errorf("read what is kept of %s: %w", key, err)
	}
	if err == nil && data != nil {
		err = json.Unmarshal(data, &memo)
	}
	if err != nil {
		event.Note(ctx, "what was kept of "+key+" is damaged, so it is worked out again")
		_ = memosOf(ctx).SetMemo(key, nil) // a plan cannot, and the next apply will
		memo = none
	}
	return memo, nil
}

// Remember keeps a memo under key, or with nil forgets it. Its JSON is a stored format.
func Remember[T any](ctx context.Context, key string, memo *T) (err error) {
	var data json.RawMessage
	if memo != nil {
		data, err = json.Marshal(memo)
	}
	if err == nil {
		err = memosOf(ctx).SetMemo(key, data)
	}
	if err != nil {
		return fmt.Errorf("keep a note of %s: %w", key, err)
	}
	return nil
}

// CachePath names a file in which to keep a download until it has been used.
func CachePath(ctx context.Context, name string) (string, error) { return memosOf(ctx).CachePath(name) }
