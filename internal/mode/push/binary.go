package push

import (
	"cmp"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// machines has Go's name and ELF's for what uname -m prints.
var machines = map[string]struct {
	arch string
	elf  elf.Machine
}{
	"x86_64": {"amd64", elf.EM_X86_64}, "aarch64": {"arm64", elf.EM_AARCH64}, "arm64": {"arm64", elf.EM_AARCH64},
	"armv6l": {"arm", elf.EM_ARM}, "armv7l": {"arm", elf.EM_ARM}, "armv8l": {"arm", elf.EM_ARM},
	"i686": {"386", elf.EM_386}, "riscv64": {"riscv64", elf.EM_RISCV}, "ppc64le": {"ppc64le", elf.EM_PPC64}, "s390x": {"s390x", elf.EM_S390},
}

// binary is a build of trueup to send. It is held open, so that an upgrade in mid-push changes nothing.
type binary struct {
	file   *os.File
	size   int64
	sha256 string
}

// binaries finds the build for each kind of machine, once.
type binaries struct{ found sync.Map }

// forSystem returns the build for a machine of which uname -sm prints system.
func (b *binaries) forSystem(system string) (*binary, error) {
	kernel, machine, _ := strings.Cut(system, " ")
	if kernel != "Linux" || machines[machine].arch == "" {
		return nil, fmt.Errorf("trueup does not run on %s", system)
	}
	find, _ := b.found.LoadOrStore(machine, sync.OnceValues(func() (*binary, error) { return findBinary(machine) }))
	return find.(func() (*binary, error))()
}

// BinaryFor returns the path of the trueup for a machine of which uname -sm prints system.
func BinaryFor(system string) (string, error) {
	found, err := (&binaries{}).forSystem(system)
	if err != nil {
		return "", err
	}
	return found.file.Name(), found.file.Close()
}

// warm starts hashing our own binary in the background, which most hosts will ask for.
func (b *binaries) warm() {
	for machine, names := range machines {
		if names.arch == runtime.GOARCH && machine != "arm64" {
			go func() { _, _ = b.forSystem("Linux " + machine) }() // an error is for the host that needs it
		}
	}
}

func findBinary(machine string) (*binary, error) {
	arch := machines[machine].arch
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	path := self
	if runtime.GOOS != "linux" || runtime.GOARCH != arch {
		real, _ := filepath.EvalSymlinks(self) // then the link's own directory will do
		path = filepath.Join(filepath.Dir(cmp.Or(real, self)), "trueup-linux-"+arch)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("it is Linux on %s, and needs another build of trueup beside this one: %w. In trueup's source, `make bin/trueup-linux-%s` builds it", arch, err, arch)
	}
	if header, err := elf.NewFile(f); err != nil || header.Machine != machines[machine].elf {
		_ = f.Close()
		return nil, fmt.Errorf("%s is not a program for Linux on %s", path, arch)
	}
	hash := sha256.New()
	size, err := io.Copy(hash, f)
	return &binary{file: f, size: size, sha256: hex.EncodeToString(hash.Sum(nil))}, err
}
