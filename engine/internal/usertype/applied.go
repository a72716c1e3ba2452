package usertype

import (
	"bytes"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"trueup/internal/resource"
)

// hashRounds makes a guess at a secret cost as much as it does with PostgreSQL's verifiers.
const hashRounds = 4096

// applied is what is kept of the last apply of a thing, for the arguments that its read command leaves
// out. It is a stored format.
type applied struct {
	// Unfinished means that a command was started and not seen to succeed, so nothing is known.
	Unfinished bool   `json:"unfinished,omitempty"`
	Salt       string `json:"salt,omitempty"`
	// Hashes has one for each argument that was not null.
	Hashes map[string][]byte `json:"hashes,omitempty"`
	// Secret names the arguments that were sensitive. What the thing has for those is never shown.
	Secret []string `json:"secret,omitempty"`
}

func (t *thing) memoKey() string { return "type " + t.identity().String() }

func (t *thing) recall(ctx context.Context) (applied, error) {
	return resource.Recall[applied](ctx, t.memoKey())
}

func (t *thing) remember(ctx context.Context, memo *applied) error {
	if memo != nil {
		slices.Sort(memo.Secret)
		memo.Secret = slices.Compact(memo.Secret)
	}
	return resource.Remember(ctx, t.memoKey(), memo)
}

// applied returns what is to be kept once the present arguments have been applied.
func (t *thing) applied() (*applied, error) {
	memo := &applied{Salt: rand.Text(), Hashes: map[string][]byte{}}
	for _, a := range t.def.Arguments {
		v := t.value(a.Name)
		if v.IsNull() || a.Identity {
			continue
		}
		hash, err := memo.hash(a.Name, v.Value)
		if err != nil {
			return nil, err
		}
		memo.Hashes[a.Name] = hash
		if v.secret {
			memo.Secret = append(memo.Secret, a.Name)
		}
	}
	return memo, nil
}

func (a applied) hash(name string, v cty.Value) ([]byte, error) {
	return pbkdf2.Key(sha256.New, spell(v), []byte(a.Salt+name), hashRounds, sha256.Size)
}

// has reports whether an argument had this value.
func (a applied) has(name string, v cty.Value) bool {
	hash, err := a.hash(name, v)
	return err == nil && bytes.Equal(hash, a.Hashes[name])
}
