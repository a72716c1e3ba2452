package boot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/host"
	"trueup/internal/mode/boot/datasource"
	"trueup/internal/statedir"
)

const (
	instanceName = "instance.json"
	progressName = "progress.json"
)

// instance is the last answer of a source. It is a stored format.
type instance struct {
	statedir.Header
	Source string `json:"source"`
	datasource.Data
	// Includes has what each URL of an #include last gave.
	Includes map[string][]byte `json:"includes"`
}

// progress is what has been done. It is a stored format.
type progress struct {
	statedir.Header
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
	// Provisional is the step's digest, if it has run while a part of the user-data could not be read.
	Provisional string `json:"provisional,omitempty"`
	// Attempts counts a script's starts, and any other step's failures. Failed lists what is left of the latter.
	Attempts int      `json:"attempts,omitempty"`
	Failed   []string `json:"failed,omitempty"`
}

// read is statedir.Read, with advice for a file that is damaged.
func read(path string, into statedir.Document) (found bool, err error) {
	found, err = statedir.Read(path, into)
	if errors.Is(err, statedir.ErrDamaged) {
		err = fmt.Errorf("%w; trueup boot clean makes this a new instance", err)
	}
	return found, err
}

// readStored reads what earlier boots, and the earlier stages of this one, have kept.
func (b *booter) readStored() (err error) {
	if b.Stage != "" && b.Stage != cloudconfig.Local {
		b.status, _ = readStatus() // without the first stage, this one begins the boot
	}
	b.instance, err = readInstance(b.dir)
	if err != nil {
		return err
	}
	_, err = read(b.dir.Path(statedir.Boot, progressName), &b.progress)
	return err
}

func readInstance(dir statedir.Dir) (*instance, error) {
	var kept instance
	if found, err := read(dir.Path(statedir.Boot, instanceName), &kept); !found {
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

// writeWhole writes a file for other programs, with its directory. It leaves alone one that is right.
func writeWhole(path string, data []byte, mode fs.FileMode) error {
	if have, err := os.ReadFile(path); err == nil && bytes.Equal(have, data) {
		return nil
	}
	if err := host.NewWriter(host.NewReader(), host.Unjournalled{}).MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return host.WriteWhole(path, host.Put{Content: host.Bytes(data), Attrs: host.Attrs{Mode: new(uint32(mode))}})
}

func (b *booter) adopt(data *datasource.Data) error {
	fresh := &instance{Source: b.source.Name, Data: *data, Includes: map[string][]byte{}}
	if b.instance != nil && !b.status.NewInstance && b.instance.Includes != nil {
		fresh.Includes = b.instance.Includes
	}
	b.instance = fresh
	return b.saveInstance()
}

func (b *booter) saveInstance() error {
	return statedir.Write(b.dir.Path(statedir.Boot, instanceName), b.instance)
}

// records returns those of the present instance, or with once those of the machine.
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
		b.progress.unsaved = false
		b.check("Cannot record what is done", statedir.Write(b.dir.Path(statedir.Boot, progressName), &b.progress))
	}
}
