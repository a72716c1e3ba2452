package states

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

// An SSH server's host key, known to the machine or to one user.
//
// The host's other keys of the same type are removed, hashed entries too. The server is never asked.
//
//	known_host "git.example.com" {
//	  key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIG0ZUqBCbD0XzMoRFdYOCbzM1eBeGTSZVCE5BDDP3fbs"
//	}
type knownHost struct {
	// The server's name or address.
	Name string `arg:"name,label"`
	// With `"absent"`, all of its keys for this `port` are removed.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Its public key, or several, as in its `.pub` files.
	Key resource.Strings `arg:"key"`
	// Its port.
	Port int `arg:"port,early" default:"22"`
	// The user whose `~/.ssh/known_hosts` it goes in. Without this, `/etc/ssh/ssh_known_hosts`.
	User string `arg:"user,early"`

	keys []string // each a type and its base64
}

var _ interface {
	resource.Validator
	resource.Related
} = (*knownHost)(nil)

const systemKnownHosts = "/etc/ssh/ssh_known_hosts"

// anyKnownHost is what every known_host offers, and a checkout comes after.
var anyKnownHost = resource.Kind("known host").Named("")

func (k *knownHost) pattern() string {
	if k.Port == 22 {
		return strings.ToLower(k.Name)
	}
	return fmt.Sprintf("[%s]:%d", strings.ToLower(k.Name), k.Port)
}

func (k *knownHost) Validate(known resource.Known) error {
	keys, err := parseKeys(k.Key)
	if err != nil {
		return resource.BadArg("key", "%v", err)
	}
	for _, key := range keys {
		fields := strings.Fields(key.line)
		k.keys = append(k.keys, fields[slices.Index(fields, key.blob)-1]+" "+key.blob)
	}
	return errors.Join(oneWord("name", k.Name), plainText("name", k.Name, ",*?!|@[]"), needed(known, k.Ensure, given{"key", keys != nil}))
}

func (k *knownHost) Relations(resource.Known) resource.Relations {
	path := systemKnownHosts
	if k.User != "" {
		path = filepath.Join(usualHome(k.User), ".ssh", "known_hosts")
	}
	r := editRelations(path, k.Ensure, resource.Kind("host key of").Named(k.pattern()).In(path))
	r.Needs = ownership{Owner: k.User}.needs()
	r.Offers = []resource.Thing{anyKnownHost}
	return r
}

// isNamedBy tells whether one name of an entry, plain or hashed, is this host.
func (k *knownHost) isNamedBy(name string) bool {
	parts := strings.Split(name, "|")
	if len(parts) != 4 {
		return strings.EqualFold(name, k.pattern())
	}
	salt, _ := base64.StdEncoding.DecodeString(parts[2]) // a bad salt gives no match
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(k.pattern()))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil)) == parts[3]
}

func (k *knownHost) rewrite(text string) string {
	t := lines.Split(text)
	missing := slices.Clone(k.keys)
	for i, line := range slices.Backward(t.Lines) {
		f := strings.Fields(line)
		if len(f) < 3 || !slices.ContainsFunc(strings.Split(f[0], ","), k.isNamedBy) {
			continue
		}
		if k.Ensure == present {
			missing = slices.DeleteFunc(missing, func(key string) bool { return key == f[1]+" "+f[2] })
			sameType := slices.ContainsFunc(k.keys, func(key string) bool { return strings.HasPrefix(key, f[1]+" ") })
			if !sameType || slices.Contains(k.keys, f[1]+" "+f[2]) {
				continue
			}
		}
		if others := slices.DeleteFunc(strings.Split(f[0], ","), k.isNamedBy); len(others) > 0 {
			t.Lines[i] = strings.Replace(line, f[0], strings.Join(others, ","), 1)
		} else {
			t.Replace(i, i+1)
		}
	}
	for _, key := range missing {
		if k.Ensure == present {
			t.Append(k.pattern() + " " + key)
		}
	}
	return t.String()
}

func (k *knownHost) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	if k.User == "" {
		rewrite := func(text string) (string, error) { return k.rewrite(text), nil }
		return edit{path: systemKnownHosts, summary: "update " + systemKnownHosts, create: true, rewrite: rewrite}.plan(h)
	}
	path, missing, err := sshFile(ctx, h, k.User, "known_hosts")
	changes, planErr := planKeyFile(h, k.User, path, k.rewrite)
	if changes != nil {
		changes[0].Missing = append(changes[0].Missing, missing...)
	}
	return changes, errors.Join(err, planErr)
}
