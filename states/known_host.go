package states

import (
	"cmp"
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
	// Another file than those.
	Path string `arg:"path,early,path"`
	// Write the name of a new entry as a hash, as `ssh-keygen -H` does.
	Hashed bool `arg:"hashed" default:"false"`

	resource.Secrecy
	keys []string // each a type and its base64
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Implier
} = (*knownHost)(nil)

func (k *knownHost) Validate(known resource.Known) error {
	keys, err := parseKeys(k.Key)
	if err != nil {
		return resource.BadArg("key", "%v", err)
	}
	for _, key := range keys {
		fields := strings.Fields(key.line)
		keyType := fields[slices.Index(fields, key.blob)-1]
		k.keys = append(k.keys, keyType+" "+key.blob)
	}
	return errors.Join(oneWord("name", k.Name), plainText("name", k.Name, ",*?!|@[]"), needed(known, k.Ensure, given{"key", keys != nil}))
}

func (k *knownHost) Relations(resource.Known) resource.Relations {
	path := systemKnownHosts
	if k.User != "" {
		path = filepath.Join(usualHome(k.User), ".ssh", "known_hosts")
	}
	path = cmp.Or(k.Path, path)
	r := editRelations(path, k.Ensure, resource.Kind("host key of").Named(k.pattern()).In(path))
	r.Needs = ownership{Owner: k.User}.needs()
	r.Offers = []resource.Thing{anyKnownHost}
	return r
}

func (k *knownHost) Manages(ctx context.Context, h *host.Reader) []resource.Managed {
	if k.User == "" || k.Path != "" || k.Ensure == absent {
		return nil
	}
	path, _, _ := sshFile(ctx, h, k.User, "known_hosts")
	return managedInSSH(path)
}

func (k *knownHost) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	if k.User == "" {
		return keyFile(cmp.Or(k.Path, systemKnownHosts), k.rewrite).plan(h)
	}
	path, missing, err := sshFile(ctx, h, k.User, "known_hosts")
	if err != nil {
		return nil, err
	}
	changes, err := userKeyFile(k.User, cmp.Or(k.Path, path), k.rewrite).plan(h)
	if changes != nil {
		changes[0].Missing = append(changes[0].Missing, missing...)
	}
	return changes, err
}

const systemKnownHosts = "/etc/ssh/ssh_known_hosts"

// anyKnownHost is what every known_host offers, and a checkout comes after.
var anyKnownHost = resource.Kind("known host").Named("")

func (k *knownHost) pattern() string {
	if k.Port == 22 {
		return strings.ToLower(k.Name)
	}
	return fmt.Sprintf("[%s]:%d", strings.ToLower(k.Name), k.Port)
}

// isNamedBy tells whether one name of an entry, plain or hashed, is this host.
func (k *knownHost) isNamedBy(name string) bool {
	parts := strings.Split(name, "|")
	if len(parts) != 4 {
		return strings.EqualFold(name, k.pattern())
	}
	salt, _ := base64.StdEncoding.DecodeString(parts[2]) // a bad salt gives no match
	return k.hash(salt) == parts[3]
}

func (k *knownHost) hash(salt []byte) string {
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(k.pattern()))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// writtenName returns the name for a new entry.
func (k *knownHost) writtenName() string {
	if !k.Hashed {
		return k.pattern()
	}
	// The salt is not random, so that a plan shows the line that an apply writes. Keyed by the name,
	// it tells no more than the hash does.
	salt, _ := base64.StdEncoding.DecodeString(k.hash(fmt.Append(nil, k.keys))) // hash has encoded it
	return "|1|" + base64.StdEncoding.EncodeToString(salt) + "|" + k.hash(salt)
}

func (k *knownHost) rewrite(text string) string {
	t := lines.Split(text)
	var missing []string
	if k.Ensure == present {
		missing = slices.Clone(k.keys)
	}
	for i, line := range slices.Backward(t.Lines) {
		fields := strings.Fields(line)
		if len(fields) < 3 {
			continue
		}
		names := strings.Split(fields[0], ",")
		if !slices.ContainsFunc(names, k.isNamedBy) {
			continue
		}
		key := fields[1] + " " + fields[2]
		missing = slices.DeleteFunc(missing, func(declared string) bool { return declared == key })
		if k.Ensure == present && (slices.Contains(k.keys, key) || !k.declaresType(fields[1])) {
			continue
		}
		if others := slices.DeleteFunc(names, k.isNamedBy); len(others) > 0 {
			t.Lines[i] = strings.Replace(line, fields[0], strings.Join(others, ","), 1)
		} else {
			t.Replace(i, i+1)
		}
	}
	for _, key := range missing {
		t.Append(k.writtenName() + " " + key)
	}
	return t.String()
}

func (k *knownHost) declaresType(keyType string) bool {
	return slices.ContainsFunc(k.keys, func(key string) bool { return strings.HasPrefix(key, keyType+" ") })
}
