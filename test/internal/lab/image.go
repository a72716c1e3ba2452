// Package lab makes disposable machines for tests: real Debian under real systemd, with no network.
package lab

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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

// Root builds the image unless it is cached, and returns its directory.
func (i Image) Root() (string, error) {
	finish := fmt.Sprintf(mirror, strings.Join(i.Available, " ")) + i.Finish
	return cached(i.Suite, fmt.Sprint(i, finish), func(path string) error {
		// Its own mount namespace keeps a killed build from leaving /proc or /dev mounted in the root.
		cmd := exec.Command("unshare", "--mount", "mmdebstrap", "--variant=apt", "--include="+strings.Join(append(i.Installed, "apt-utils"), ","),
			`--customize-hook=chroot "$1" sh -ec "$FINISH"`, "--skip=cleanup/apt/lists",
			`--customize-hook=find "$1/var/lib/apt/lists" -type f -delete`, i.Suite, path)
		cmd.Env = append(os.Environ(), "FINISH="+finish)
		return run(cmd)
	})
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, out)
	}
	return nil
}
