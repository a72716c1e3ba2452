package usertype

import (
	"bytes"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strconv"
	"strings"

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
	// Printed names those that the read command printed afterwards. If it leaves one of them out, that has drifted.
	Printed []string `json:"printed,omitempty"`
}

func (t *thing) memoKey() string { return memoKeyOf(t.identity()) }

func memoKeyOf(what resource.Thing) string { return "type " + what.String() }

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
		hash, err := t.hash(memo.Salt, a.Name)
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

// hash covers the commands too, since others may reach another thing. It leaves out where the states lie,
// which differs in each push.
func (t *thing) hash(salt, arg string) ([]byte, error) {
	commands := t.Commands.fingerprint()
	for _, dir := range []string{t.Commands.Read.Dir, t.RootDir} {
		quoted := strconv.Quote(dir)
		commands = strings.ReplaceAll(commands, quoted[1:len(quoted)-1], "")
	}
	return pbkdf2.Key(sha256.New, spell(t.value(arg).Value)+commands, []byte(salt+arg), hashRounds, sha256.Size)
}

// wasApplied reports whether an argument has the value that it had in the last apply.
func (t *thing) wasApplied(last applied, arg string) bool {
	hash, err := t.hash(last.Salt, arg)
	return err == nil && bytes.Equal(hash, last.Hashes[arg])
}
