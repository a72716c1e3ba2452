package lab

import (
	"fmt"
	"os"
	"os/exec"
)

// programs holds the recipes for programs that no package registry has, which are built from their makers'
// Go modules. Each recipe is a shell script that leaves its programs in $OUT.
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

// condaPackage is a build from conda-forge, and a glob of the programs that are taken from it.
type condaPackage struct{ file, sha256, programs string }

// packaged are the programs whose Go modules cannot be built on their own.
var packaged = map[string]condaPackage{
	"kubelet-1.17":             {"kubernetes-node-1.17.5-haa36a5b_0.tar.bz2", "3b6c8beb9a9caccaa3013421236d680ea93425595e12efa23464c7355a1d5c7e", "kubelet"},
	"kubelet-1.23":             {"kubernetes-node-1.23.6-h77c71de_0.tar.bz2", "1ff0f058dc3cb67b0db55fdd16e6ce885d744507fbb88f73f5fb67dcff734a39", "kubelet"},
	"kubelet-1.24":             {"kubernetes-node-1.24.3-h889fc20_0.tar.bz2", "0e76f5b6d9ee2176fea188412091b6366cb4240c6754979cb65271b12fc0cace", "kubelet"},
	"kubelet-1.29":             {"kubernetes-node-1.29.4-hca7a7c1_0.conda", "1b2c35e8f021cb8aa0f98c54456645bb42dd646ad32a060bf58ab0fb7942db6b", "kubelet"},
	"kubelet-1.34":             {"kubernetes-node-1.34.3-h6950dcc_0.conda", "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16", "kubelet"},
	"kube-apiserver":           {"kubernetes-server-1.34.3-h6950dcc_0.conda", "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907", "kube-apiserver"},
	"kubernetes-node-1.33.4":   {"kubernetes-node-1.33.4-hc050d84_0.conda", "9b18045f00f969cfd1691a7744bdd536e531c80b01178b73fadfc3fc181cb8aa", "kube[la]*"},
	"kubernetes-node-1.34.3":   {"kubernetes-node-1.34.3-h6950dcc_0.conda", "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16", "kube[la]*"},
	"kubernetes-server-1.33.4": {"kubernetes-server-1.33.4-hc050d84_0.conda", "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9", "kube-*"},
	"kubernetes-server-1.34.3": {"kubernetes-server-1.34.3-h6950dcc_0.conda", "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907", "kube-*"},
	"packer":                   {"packer-1.15.1-h76a2195_0.conda", "ab8e627cab6980a4833d3cb51797674dfe7ef0dd3a0f7268176f75cc75008f8f", "packer"},
	"helm":                     {"kubernetes-helm-4.2.0-h519d9b9_0.conda", "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b", "helm"},
	"kubectl":                  {"kubernetes-client-1.34.3-h6950dcc_0.conda", "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e", "kubectl"},
}

func (p condaPackage) recipe() string {
	return fmt.Sprintf(`
cd "$OUT"
curl --fail --silent --show-error --location --retry 3 --output package https://conda.anaconda.org/conda-forge/linux-64/%[1]s
echo '%[2]s  package' | sha256sum --check --quiet
case %[1]s in
*.conda) unzip -p package 'pkg-*' | tar --zstd -x --strip-components=1 --wildcards 'bin/%[3]s' ;;
*) tar -xf package --strip-components=1 --wildcards 'bin/%[3]s' ;;
esac
rm package`, p.file, p.sha256, p.programs)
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

// recipeFor returns the shell script that builds a set of programs.
func recipeFor(name string) (string, error) {
	if recipe, ok := programs[name]; ok {
		return recipe, nil
	}
	if conda, ok := packaged[name]; ok {
		return conda.recipe(), nil
	}
	if name == "gvisor-site" {
		in, err := Programs("gvisor")
		return "IN='" + in + "'" + gvisorSite, err
	}
	return "", fmt.Errorf("there is no recipe for %s", name)
}

// Programs builds a set of programs, or "gvisor-site", unless it is cached, and returns its directory.
func Programs(name string) (string, error) {
	recipe, err := recipeFor(name)
	if err != nil {
		return "", err
	}
	return cached(name, recipe, func(path string) error {
		cmd := exec.Command("sh", "-ec", `mkdir "$OUT"`+"\n"+recipe)
		// With a higher GOGC, the compiler uses more memory and less time. The programs are stripped, so it need
		// not write debugging data either.
		cmd.Env = append(os.Environ(), "OUT="+path, "CGO_ENABLED=0", "GOGC=400", "GOFLAGS=-gcflags=all=-dwarf=false")
		return run(cmd)
	})
}
