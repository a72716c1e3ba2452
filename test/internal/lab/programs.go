package lab

import (
	"fmt"
	"os"
	"os/exec"
)

// programs are the real ones that no Debian release has, built from their makers' Go modules. Each
// recipe is shell that leaves its programs in $OUT.
var programs = map[string]string{
	"containerd-2.4.2": `
for program in containerd ctr containerd-shim-runc-v2; do
	GOBIN=$OUT go install -ldflags '-s -w' github.com/containerd/containerd/v2/cmd/$program@v2.4.2
done`,
	"crictl": `GOBIN=$OUT go install -ldflags '-s -w' sigs.k8s.io/cri-tools/cmd/crictl@v1.37.0`,
	"gvisor": `
export GOTOOLCHAIN=go1.27.3
cd "$(mktemp -d)"
go mod init build
go get gvisor.dev/gvisor@v0.0.0-20261203234649-79e94b173005
build() { go build -mod=mod -ldflags '-s -w' -o "$OUT/$2" "gvisor.dev/gvisor/$1"; }
build runsc runsc
build shim containerd-shim-runsc-v1
build runsc/cmd/sentry gvisor-bin/gvisor_sentry
source=$(go list -m -f '{{.Dir}}' gvisor.dev/gvisor)
helper() { gcc -O2 -static -nostdlib -ffreestanding -o "$OUT/gvisor-bin/$2" "$source/runsc/$1/$1.c"; }
helper prewarmer gvisor-sentry-prewarmer
helper fdparking runsc-fd-parking
helper procumounter gvisor-proc-umounter`,
}

// gvisorSite lays the programs in $IN out as upstream's server has them: today's tarball, the loose
// files of an older release, and a signed apt repository.
const gvisorSite = `
cd "$OUT"
mkdir -p release/latest/x86_64 release/20260101/x86_64 pool dists/release/main/binary-amd64
tar -C "$IN" -cjf release/latest/x86_64/gvisor.tar.bz2 runsc containerd-shim-runsc-v1 gvisor-bin
cp "$IN/runsc" "$IN/containerd-shim-runsc-v1" release/20260101/x86_64
for file in release/*/*/*; do (cd "${file%/*}" && sha512sum "${file##*/}") > "$file.sha512"; done

mkdir -p tree/usr tree/etc/containerd tree/DEBIAN
cp -r "$IN" tree/usr/bin
echo '# stock' > tree/etc/containerd/runsc.toml
echo /etc/containerd/runsc.toml > tree/DEBIAN/conffiles
printf '%s\n' 'Package: runsc' 'Version: 20261203.0' 'Architecture: amd64' 'Maintainer: trueup' 'Description: test' > tree/DEBIAN/control
dpkg-deb --build -Znone tree pool/runsc.deb
rm -r tree
export GNUPGHOME=$(mktemp -d)
gpg --batch --passphrase '' --quick-generate-key test ed25519 sign never
gpg --export --armor > archive.key
apt-ftparchive packages pool > dists/release/main/binary-amd64/Packages
apt-ftparchive -o APT::FTPArchive::Release::Suite=release -o APT::FTPArchive::Release::Components=main release dists/release | gpg --clearsign > InRelease
mv InRelease dists/release
gpgconf --kill all
rm -r "$GNUPGHOME"`

// Programs builds a set of programs, or "gvisor-site", unless it is cached, and returns its directory.
func Programs(name string) (string, error) {
	recipe, known := programs[name]
	if name == "gvisor-site" {
		in, err := Programs("gvisor")
		if err != nil {
			return "", err
		}
		recipe = "IN='" + in + "'" + gvisorSite
	} else if !known {
		return "", fmt.Errorf("there is no recipe for %s", name)
	}
	return cached(name, recipe, func(path string) error {
		cmd := exec.Command("sh", "-ec", `mkdir "$OUT"`+"\n"+recipe)
		cmd.Env = append(os.Environ(), "OUT="+path, "CGO_ENABLED=0")
		return run(cmd)
	})
}
