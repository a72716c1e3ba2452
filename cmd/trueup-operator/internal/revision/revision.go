// Package revision turns a NodeState's source and values into one checked archive, by running trueup.
package revision

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
	"trueup/cmd/trueup-operator/internal/report"
)

// buildTime bounds the fetch and the check.
const buildTime = 5 * time.Minute

// Input is all that a revision is made from.
type Input struct {
	State *api.NodeState
	// Files are the states, unless the source is a URL. Login is the content of the source's Secret.
	Files, Login map[string][]byte
	// SecretVersions tell the Secrets of the sensitive values from any other content of theirs, without being a digest of it.
	SecretVersions []string
}

// Built is a revision.
type Built struct {
	api.Revision
	Archive []byte
}

// Build runs the trueup at the given path.
func Build(ctx context.Context, trueup string, in Input) (*Built, error) {
	ctx, cancel := context.WithTimeout(ctx, buildTime)
	defer cancel()
	dir, err := os.MkdirTemp("", "revision")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	b := &builder{Input: in, dir: dir}
	cmd, err := b.command(ctx, trueup)
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, b.explain(out, errors.Join(err, errors.New(stderr.String())))
	}
	return b.pack()
}

type builder struct {
	Input
	dir string
}

func (b *builder) path(name string) string { return filepath.Join(b.dir, name) }

func (b *builder) write(name string, data []byte, mode os.FileMode) error {
	return errors.Join(os.MkdirAll(filepath.Dir(b.path(name)), 0o755), os.WriteFile(b.path(name), data, mode))
}

func (b *builder) values() []byte {
	if b.State.Spec.Values == nil {
		return []byte("{}")
	}
	return b.State.Spec.Values.Raw
}

func (b *builder) command(ctx context.Context, trueup string) (*exec.Cmd, error) {
	source := b.State.Spec.Source
	args := []string{"vendor", "--name", b.State.Name, "--out", b.path("out"), "--var-file", b.path(api.ValuesFile)}
	err := b.write(api.ValuesFile, b.values(), 0o644)
	if b.SecretVersions != nil { // the check opens no encrypted file, and takes any value for one that it may hold
		args = append(args, "--var-file", b.path("secrets.json.age"))
		err = errors.Join(err, b.write("secrets.json.age", []byte("age-encryption.org/v1\n"), 0o644))
	}
	if source.Checksum != "" {
		args = append(args, "--checksum", source.Checksum)
	}
	for i, key := range source.SignedBy {
		name := fmt.Sprint("signer", i)
		args = append(args, "--signed-by", b.path(name))
		err = errors.Join(err, b.write(name, []byte(key), 0o644))
	}
	for name, data := range b.Files {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("the file %q is not within the states", name)
		}
		mode := os.FileMode(0o644)
		if bytes.HasPrefix(data, []byte("#!")) { // these files have no mode of their own
			mode = 0o755
		}
		err = errors.Join(err, b.write(filepath.Join("states", name), data, mode))
	}
	path := b.path("states")
	if source.URL != "" {
		path = source.URL
		if !strings.Contains(path, ":") {
			return nil, fmt.Errorf("%q is no URL", path)
		}
	}
	env, loginErr := b.logIn()
	cmd := exec.CommandContext(ctx, trueup, append(args, "--", path)...)
	cmd.Dir = b.dir
	cmd.Env = append(os.Environ(), env...)
	cmd.WaitDelay = time.Second
	return cmd, errors.Join(err, loginErr)
}

// logIn returns the environment in which git has the source's credentials. A password goes only to the source's own server.
func (b *builder) logIn() (env []string, err error) {
	if key := b.Login["ssh-privatekey"]; key != nil {
		err = errors.Join(b.write("key", append(key, '\n'), 0o600), b.write("known_hosts", b.Login["known_hosts"], 0o600))
		env = append(env, "GIT_SSH_COMMAND=ssh -o BatchMode=yes -i "+b.path("key")+" -o UserKnownHostsFile="+b.path("known_hosts"))
	}
	scheme, rest, _ := strings.Cut(strings.TrimPrefix(b.State.Spec.Source.URL, "git::"), "://")
	server, _, _ := strings.Cut(rest, "/")
	if password := b.Login["password"]; password != nil && server != "" {
		login := fmt.Appendf(nil, "username=%s\npassword=%s\n", bytes.TrimSpace(b.Login["username"]), bytes.TrimRight(password, "\r\n"))
		err = errors.Join(err, b.write("login", login, 0o600))
		env = append(env, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=credential."+scheme+"://"+server+".helper", "GIT_CONFIG_VALUE_0=!cat "+b.path("login")+" #")
	}
	return env, err
}

// explain words a failed check by the errors in its report, or else returns what else is known.
func (b *builder) explain(out []byte, otherwise error) error {
	var r report.Document
	if json.Unmarshal(out, &r) != nil || r.Errors() == nil {
		return otherwise
	}
	return errors.New(strings.NewReplacer(b.dir+"/states/", "", b.dir+"/", "").Replace(strings.Join(r.Errors(), "\n")))
}

func (b *builder) pack() (*Built, error) {
	var vendored struct {
		Revision string `json:"revision"`
	}
	text, err := os.ReadFile(b.path("out/" + api.VendoredFile))
	if err == nil {
		err = errors.Join(json.Unmarshal(text, &vendored), b.write("out/"+api.ValuesFile, b.values(), 0o644))
	}
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	archive, err := compress(b.path("out"), hash)
	if err != nil {
		return nil, err
	}
	_, _ = fmt.Fprintln(hash, b.State.UID, b.State.Annotations[api.RetryAnnotation], b.SecretVersions) // a hash takes all
	id := fmt.Sprintf("%x", hash.Sum(nil)[:6])
	return &Built{Revision: api.Revision{ID: id, Commit: vendored.Revision, HasSecrets: b.SecretVersions != nil}, Archive: archive}, nil
}
