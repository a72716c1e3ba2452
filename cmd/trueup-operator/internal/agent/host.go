package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"

	api "trueup/cmd/trueup-operator/api/v1alpha1"
	"trueup/cmd/trueup-operator/internal/revision"
)

// Host is the Machine that the agent runs on. Its directory has the same path in the agent's container:
//
//	trueup             the binary
//	age.key            the node's private key
//	revisions/NAME/    the states
//	job/               the unfinished job, its encrypted values, and what it has printed
type Host struct {
	dir, node string
	cluster   *Cluster
	recipient string
}

const (
	binaryName = "trueup"
	keyName    = "age.key"
	jobFile    = "job/job.json"
)

// OpenHost installs the trueup at the given path in dir, and makes the node's key if it has none.
func OpenHost(dir, trueup string, cluster *Cluster) (*Host, error) {
	h := &Host{dir: dir, node: cluster.node, cluster: cluster}
	if err := errors.Join(os.MkdirAll(h.path("revisions"), 0o700), os.Chmod(dir, 0o700)); err != nil {
		return nil, err
	}
	binary, err := os.Open(trueup)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	if err := h.write(binaryName, binary, 0o755); err != nil {
		return nil, err
	}
	return h, h.openKey()
}

func (h *Host) path(names ...string) string { return filepath.Join(h.dir, filepath.Join(names...)) }

// write replaces a file whole, also one that is running.
func (h *Host) write(name string, content io.Reader, mode os.FileMode) error {
	path := h.path(name)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// openKey makes a new key if the stored one is another node's, as on a clone of its disk.
func (h *Host) openKey() error {
	heading := "# " + h.node + "\n"
	stored, _ := os.ReadFile(h.path(keyName)) // nothing is lost with it: the controller encrypts anew
	text, isOwn := strings.CutPrefix(string(stored), heading)
	key, err := age.ParseX25519Identity(strings.TrimSpace(text))
	if err != nil || !isOwn {
		key, err = age.GenerateX25519Identity()
		if err != nil {
			return err
		}
		if err := h.write(keyName, strings.NewReader(heading+key.String()+"\n"), 0o600); err != nil {
			return err
		}
	}
	h.recipient = key.Recipient().String()
	return nil
}

// Recipient implements Machine.
func (h *Host) Recipient() string { return h.recipient }

// started is a job on the host. It is a stored format.
type started struct {
	Job Job `json:"job"`
	// Unit is the name of its latest run's, Boot the boot in which that began, and Tries counts them.
	Unit  string `json:"unit"`
	Boot  string `json:"boot"`
	Tries int    `json:"tries"`
	// HasRebooted means that the run goes on by itself, after its reboot.
	HasRebooted bool `json:"has_rebooted,omitempty"`
}

func (h *Host) started() *started {
	var s started
	if text, err := os.ReadFile(h.path(jobFile)); err != nil || json.Unmarshal(text, &s) != nil {
		return nil
	}
	return &s
}

func (h *Host) store(s *started) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return h.write(jobFile, bytes.NewReader(text), 0o600)
}

// Unfinished implements Machine.
func (h *Host) Unfinished() *Job {
	if s := h.started(); s != nil {
		return &s.Job
	}
	return nil
}

// Forget implements Machine.
func (h *Host) Forget(keep []api.Subject) error {
	err := errors.Join(os.RemoveAll(h.path(jobFile)), os.RemoveAll(h.path("job")))
	entries, listErr := os.ReadDir(h.path("revisions"))
	for _, entry := range entries {
		if !slices.ContainsFunc(keep, func(s api.Subject) bool { return s.Name() == entry.Name() }) {
			err = errors.Join(err, os.RemoveAll(h.path("revisions", entry.Name())))
		}
	}
	return errors.Join(err, listErr)
}

// fetch unpacks a revision, unless the host has it.
func (h *Host) fetch(ctx context.Context, subject api.Subject) error {
	dir := h.path("revisions", subject.Name())
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var archive bytes.Buffer
	if err := h.cluster.Download(ctx, subject, &archive); err != nil {
		return fmt.Errorf("fetch the revision %s: %w", subject.Name(), err)
	}
	partial := h.path("revisions", ".new")
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return err
	}
	if err := revision.Extract(&archive, partial); err != nil {
		return fmt.Errorf("unpack the revision %s: %w", subject.Name(), err)
	}
	return os.Rename(partial, dir)
}
