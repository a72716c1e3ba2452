// Package lab makes disposable machines for tests: real Debian under real systemd, with no network.
package lab

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Image is a recipe for a Debian root.
type Image struct {
	Suite string
	// Installed lists the packages that are installed in the root.
	Installed []string
	// Available lists packages that are only in the root's one apt repository, /srv/mirror. apt has not
	// read its index yet.
	Available []string
	// Finish is a shell script to run in the root at the end.
	Finish string
	// Last is shell that runs after all else, also after what makes the image bootable.
	Last string
	// NoInit means that its nodes run one command, and no systemd.
	NoInit bool
}

// mirror downloads packages into a local repository, and makes that the only one.
const mirror = `
apt-get install --yes --quiet --download-only %s
mkdir -p /srv/mirror && cd /srv/mirror
find /var/cache/apt/archives -name '*.deb' -exec mv -t . {} +
apt-ftparchive packages . > Packages
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] copy:/srv/mirror ./' > /etc/apt/sources.list
echo node > /etc/hostname
: > /etc/resolv.conf
`

// cacheDir is where built images stay between runs.
func cacheDir() string { return cmp.Or(os.Getenv("TRUEUP_LAB_CACHE"), "/var/cache/trueup-lab") }

// cached returns a path in the cache that build has filled. It is built once for each recipe.
func cached(name, recipe string, build func(path string) error) (string, error) {
	path := filepath.Join(cacheDir(), fmt.Sprintf("%s-%.6x", name, sha256.Sum256([]byte(recipe))))
	if err := os.MkdirAll(cacheDir(), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	partial := path + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := build(partial); err != nil {
		return "", fmt.Errorf("build %s: %w", name, err)
	}
	return path, os.Rename(partial, path)
}

// baseRoot returns a root with what every image has. Images start as copies of it, since unpacking the
// essential packages takes most of the time that a small image costs.
func baseRoot(suite string) (string, error) {
	// The downloaded packages are kept, and so end up in each image's repository.
	args := []string{"--variant=apt", "--skip=cleanup/apt/cache", "--include=apt-utils,systemd,systemd-sysv,procps", suite}
	return cached("base-"+suite, fmt.Sprint(args), func(path string) error {
		return run(mmdebstrap(append(args, path)...))
	})
}

// Root builds the image unless it is cached, and returns its directory.
func (i Image) Root() (string, error) {
	finish := fmt.Sprintf(mirror, strings.Join(i.Available, " ")) + i.Finish + i.Last
	recipe := fmt.Sprintf("{%s %v %v %s}%s", i.Suite, i.Installed, i.Available, i.Finish, finish)
	return cached(i.Suite, recipe, func(path string) error {
		base, err := baseRoot(i.Suite)
		if err != nil {
			return err
		}
		// mmdebstrap creates the device files and the list of sources, and expects neither to exist.
		if err := run(exec.Command("sh", "-ec", `cp -a "$1" "$2"; rm -r "$2"/dev/* "$2/etc/apt/sources.list"`, "copy", base, path)); err != nil {
			return err
		}
		// With this variant, mmdebstrap installs nothing itself. It mounts /proc and the like, keeps services
		// from starting while the hooks run, and cleans up. The upgrade is for a base that was built long ago.
		install := "apt-get dist-upgrade --yes --quiet\napt-get install --yes --quiet " + strings.Join(i.Installed, " ") + "\n"
		cmd := mmdebstrap("--variant=custom", "--skip=check/empty", "--skip=cleanup/apt/lists",
			`--customize-hook=chroot "$1" sh -ec "$SCRIPT"`,
			`--customize-hook=find "$1/var/lib/apt/lists" -type f -delete`, i.Suite, path)
		cmd.Env = append(os.Environ(), "SCRIPT="+install+finish)
		return run(cmd)
	})
}

// mmdebstrap returns a command that runs in its own mount namespace, so that a killed build cannot leave
// /proc or /dev mounted in the root.
func mmdebstrap(args ...string) *exec.Cmd {
	if slices.Contains(args, "sid") { // its index expires within a week, sooner than some mirrors renew it
		args = append([]string{`--aptopt=Acquire::Check-Valid-Until "false"`}, args...)
	}
	return exec.Command("unshare", append([]string{"--mount", "mmdebstrap"}, args...)...)
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, out)
	}
	return nil
}
