package host

import (
	"cmp"
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/zclconf/go-cty/cty"
)

// An image that has not been booted runs on someone else's kernel, so what is asked of that is
// answered from the image's files instead. What they do not tell is unknown.

func (r *Reader) unbooted() bool {
	booted, _ := r.Exists("/run/systemd/system") // if we cannot look, it is not our systemd
	return r.IsImage() && !booted
}

// elfArchitectures has Go's name for each kind of program.
var elfArchitectures = map[elf.Machine]string{
	elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_ARM: "arm",
	elf.EM_386: "386", elf.EM_RISCV: "riscv64", elf.EM_S390: "s390x",
}

func architecture(r *Reader) (string, error) {
	if !r.unbooted() {
		return runtime.GOARCH, nil
	}
	shell, err := elf.Open("/bin/sh")
	if err != nil {
		return runtime.GOARCH, nil // an image without a shell is taken to be like its builder
	}
	defer func() { _ = shell.Close() }()
	return cmp.Or(elfArchitectures[shell.Machine], runtime.GOARCH), nil
}

func kernelFact(r *Reader) (cty.Value, error) {
	if !r.unbooted() {
		release, err := r.KernelRelease()
		return cty.StringVal(release), err
	}
	found := cty.UnknownVal(cty.String)
	var newest *version.Version
	dirs, _ := filepath.Glob("/lib/modules/*/kernel") // the pattern is ours
	for _, dir := range dirs {
		release := filepath.Base(filepath.Dir(dir))
		numbers := regexp.MustCompile(`\d+`).FindAllString(release, 4)
		if v, err := version.NewVersion(strings.Join(numbers, ".")); err == nil && (newest == nil || v.GreaterThan(newest)) {
			newest = v
			found = cty.StringVal(release)
		}
	}
	return found, nil
}

// imageCgroups goes by systemd's release, with which distributions went over to version 2, unless GRUB says otherwise.
func imageCgroups() cty.Value {
	grub, _ := os.ReadFile("/etc/default/grub") // mostly there is none
	if match := regexp.MustCompile(`(?m)^[^#\n]*unified_cgroup_hierarchy=(\w+)`).FindSubmatch(grub); match != nil {
		if unified, _ := strconv.ParseBool(string(match[1])); unified || string(match[1]) == "yes" {
			return cty.NumberIntVal(2)
		}
		return cty.NumberIntVal(1)
	}
	for _, dir := range []string{"/usr/lib*/systemd", "/usr/lib/*/systemd", "/lib/systemd"} {
		libraries, _ := filepath.Glob(dir + "/libsystemd-shared-[0-9][0-9][0-9]*") // the pattern is ours
		for _, library := range libraries {
			if strings.TrimPrefix(filepath.Base(library), "libsystemd-shared-") < "247" {
				return cty.NumberIntVal(1)
			}
			return cty.NumberIntVal(2)
		}
	}
	return cty.UnknownVal(cty.Number)
}
