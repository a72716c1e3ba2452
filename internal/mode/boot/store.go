package boot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"trueup/internal/host"
	"trueup/internal/mode/boot/datasource"
)

const (
	formatVersion = 1
	instanceName  = "instance.json"
	progressName  = "progress.json"
)

// instance is the last answer of a source. It is a stored format.
type instance struct {
	FormatVersion int    `json:"format_version"`
	Source        string `json:"source"`
	datasource.Data
	// Includes has what each URL of an #include last gave.
	Includes map[string][]byte `json:"includes"`
}

// progress is what has been done. It is a stored format.
type progress struct {
	FormatVersion int `json:"format_version"`
	// Steps are those of the instance InstanceID. Once are those that no instance repeats.
	InstanceID string            `json:"instance_id"`
	Steps      map[string]record `json:"steps"`
	Once       map[string]record `json:"once"`
	// Network is the digest of the network's files as they were last written.
	Network string `json:"network"`

	unsaved bool
}

type record struct {
	Done     bool   `json:"done"`
	Revision string `json:"revision,omitempty"`
	// Attempts counts a script's starts, and any other step's failures. Failed lists what is left of the latter.
	Attempts int      `json:"attempts,omitempty"`
	Failed   []string `json:"failed,omitempty"`
}

func readStored[T any](path string, into *T) (found bool, err error) {
	var head struct {
		FormatVersion int `json:"format_version"`
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	err = json.Unmarshal(data, &head)
	if head.FormatVersion > formatVersion {
		return false, fmt.Errorf("%s was written by a later release of trueup", path)
	}
	err = errors.Join(err, json.Unmarshal(data, into))
	if err != nil {
		return false, fmt.Errorf("%s is damaged: %w; trueup boot clean makes this a new instance", path, err)
	}
	return true, nil
}

func readInstance(dir string) (*instance, error) {
	var kept instance
	if found, err := readStored(filepath.Join(dir, instanceName), &kept); !found {
		return nil, err
	}
	return &kept, nil
}

func writeJSON[T any](path string, value T, mode fs.FileMode) error {
	data, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return err
	}
	return writeWhole(path, append(data, '\n'), mode)
}

// writeWhole leaves the old content or the new, whenever the power goes. It leaves a file alone that is right.
func writeWhole(path string, data []byte, mode fs.FileMode) error {
	if have, err := os.ReadFile(path); err == nil && bytes.Equal(have, data) {
		return nil
	}
	fresh := filepath.Join(filepath.Dir(path), ".trueup-new")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(fresh)); err != nil {
		return err
	}
	f, err := os.OpenFile(fresh, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.Write(data)
	if err := errors.Join(err, f.Chmod(mode), f.Sync()); err != nil {
		return errors.Join(err, os.Remove(fresh))
	}
	if err := os.Rename(fresh, path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func (b *booter) adopt(data *datasource.Data) error {
	fresh := &instance{formatVersion, b.source.Name, *data, map[string][]byte{}}
	if b.instance != nil && !b.status.NewInstance && b.instance.Includes != nil {
		fresh.Includes = b.instance.Includes
	}
	b.instance = fresh
	return b.saveInstance()
}

func (b *booter) saveInstance() error {
	return writeJSON(filepath.Join(b.dir, instanceName), b.instance, 0o600)
}

// records returns those of the instance in hand, or with once those of the machine.
func (b *booter) records(once bool) map[string]record {
	p := &b.progress
	if p.Steps == nil || p.InstanceID != b.instance.InstanceID {
		p.InstanceID = b.instance.InstanceID
		p.Steps = map[string]record{}
	}
	if p.Once == nil {
		p.Once = map[string]record{}
	}
	if once {
		return p.Once
	}
	return p.Steps
}

// saveProgress first has all work reach the disk, since it counts as done only then.
func (b *booter) saveProgress() {
	if b.progress.unsaved {
		host.SyncAll("/", "/etc", "/home", "/var", "/usr", "/opt", "/srv")
		b.progress.FormatVersion = formatVersion
		b.progress.unsaved = false
		b.check("Cannot record what is done", writeJSON(filepath.Join(b.dir, progressName), b.progress, 0o600))
	}
}
