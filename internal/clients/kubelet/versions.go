package kubelet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/go-version"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// The versions of CRI.
const (
	v1       = "v1"
	v1alpha2 = "v1alpha2"
	v1alpha1 = "v1alpha1"
)

var releaseNumber = lazy.Regexp(`\d+\.\d+(\.\d+)?`)

// Release returns the first release number in a text, or "".
func Release(text string) string { return releaseNumber().FindString(text) }

// AtLeast reports whether a release is the given one or later. One that is not known counts as the newest.
func AtLeast(release, first string) bool {
	v, err := version.NewVersion(Release(release))
	return err != nil || v.GreaterThanOrEqual(version.Must(version.NewVersion(first)))
}

// ProgramVersion asks a program for its release, and returns "" if it is not installed. The answer
// is kept until the program changes, since kubelet takes long to give it.
func ProgramVersion(ctx context.Context, h *host.Reader, argv ...string) (string, error) {
	info, err := os.Stat(h.Which(argv[0]))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	known := host.Shared(h, fmt.Sprint("version of ", argv, info.Size(), info.ModTime(), info.Sys().(*syscall.Stat_t).Ino), func() *string { return new("") })
	if *known != "" {
		return *known, nil
	}
	out, err := h.Run(ctx, host.Tool(slices.Concat(argv, []string{"--version"})...))
	if err != nil {
		return "", err
	}
	*known = Release(out.Stdout + out.Stderr)
	if out.Code != 0 || *known == "" {
		return "", errors.Join(fmt.Errorf("%s --version names no release", argv[0]), out.Err(argv[0]))
	}
	return *known, nil
}

// Speaks returns the versions of CRI that a release of kubelet can call, the one it prefers first.
func Speaks(release string) []string {
	switch {
	case AtLeast(release, "1.26"):
		return []string{v1}
	case AtLeast(release, "1.23"):
		return []string{v1, v1alpha2}
	case AtLeast(release, "1.10"):
		return []string{v1alpha2}
	}
	return []string{v1alpha1}
}

// Serves returns the versions of CRI that a release of a runtime or of "criproxy" answers, or nil if that cannot be told.
func Serves(name, release string) []string {
	between := func(first, after string) bool { return AtLeast(release, first) && !AtLeast(release, after) }
	switch {
	case name == "criproxy" && AtLeast(release, "0.11"):
		return []string{v1alpha2, v1alpha1}
	case name == Dockershim && AtLeast(release, "1.10"):
		return []string{v1alpha2}
	case release == "":
		return nil
	case name == "criproxy", name == Dockershim, name == Containerd && !AtLeast(release, "1.1"):
		return []string{v1alpha1}
	case name == Containerd && !AtLeast(release, "1.6"), name == CRIDockerd && !AtLeast(release, "0.3"):
		return []string{v1alpha2}
	case name == Containerd && !AtLeast(release, "2.0"), name == CRIDockerd && (between("0.3", "0.3.22") || between("0.4", "0.4.2")):
		return []string{v1, v1alpha2}
	}
	return []string{v1}
}

// Link is a part of a chain, as far as it is known. APIs is nil if they are not known.
type Link struct {
	Name, Version string
	APIs          []string
}

func (l Link) String() string { return strings.TrimSpace(l.Name + " " + l.Version) }

// Mismatch says why a kubelet, an optional proxy and a runtime cannot work together and what would,
// or returns nil. A nil runtime is the built-in dockershim. With no kubelet, any release may come.
func Mismatch(kubelet string, proxy, runtime *Link) error {
	if runtime == nil {
		if kubelet != "" && AtLeast(kubelet, "1.24") {
			return fmt.Errorf("kubelet %s has no built-in dockershim, which was removed in 1.24; use cri-dockerd to stay on Docker, or containerd", kubelet)
		}
		return nil
	}
	caller := "kubelet " + kubelet
	speaks := Speaks(kubelet)
	if kubelet == "" {
		speaks = []string{v1, v1alpha2, v1alpha1}
	}
	if proxy != nil {
		if err := proxyMismatch(kubelet, speaks, proxy, runtime); err != nil {
			return err
		}
		// It turns a kubelet's v1alpha1 into v1alpha2 where it can, and never the other way.
		caller = proxy.String()
		speaks = shared(speaks, proxy.APIs)
		if slices.Contains(proxy.APIs, v1alpha2) && !slices.Contains(speaks, v1alpha2) {
			speaks = append(speaks, v1alpha2)
		}
	}
	if runtime.APIs != nil && shared(speaks, runtime.APIs) == nil {
		return noneInCommon(caller, speaks, runtime, whatServes[speaks[0]])
	}
	return nil
}

// whatServes says, for each version of CRI, how to get a runtime that serves it.
var whatServes = map[string]string{
	v1:       "use containerd 1.6 or later, or cri-dockerd 0.3 or later",
	v1alpha2: "use containerd 1.1 to 1.7, cri-dockerd 0.3.21 or older, or the dockershim of kubelet 1.10 or later",
	v1alpha1: "use the built-in dockershim, or put criproxy in front",
}

// lastWithV1alpha2 names the releases of each runtime that criproxy can still call.
var lastWithV1alpha2 = map[string]string{Containerd: "containerd 1.7 or older", CRIDockerd: "cri-dockerd 0.3.21 or older"}

// proxyMismatch says why criproxy cannot stand between a kubelet and a runtime, or returns nil.
func proxyMismatch(kubelet string, speaks []string, proxy, runtime *Link) error {
	common := shared(speaks, proxy.APIs)
	switch {
	case common == nil && AtLeast(kubelet, "1.26"):
		return fmt.Errorf("kubelet %s speaks only CRI v1, which criproxy never served; turn criproxy off, or use kubelet 1.25 or older", kubelet)
	case common == nil:
		return noneInCommon("kubelet "+kubelet, speaks, proxy, "use criproxy 0.11 or later")
	case slices.Equal(runtime.APIs, []string{v1}):
		return fmt.Errorf("%s serves only CRI v1, which criproxy cannot call; turn criproxy off, or use %s", runtime, lastWithV1alpha2[runtime.Name])
	}
	return nil
}

func shared(a, b []string) (both []string) {
	for _, api := range a {
		if slices.Contains(b, api) {
			both = append(both, api)
		}
	}
	return both
}

func noneInCommon(caller string, speaks []string, server *Link, remedy string) error {
	return fmt.Errorf("%s speaks CRI %s and %s serves %s, so they have no version in common; %s",
		caller, strings.Join(speaks, " and "), server, strings.Join(server.APIs, " and "), remedy)
}

// CheckStandalone refuses a release of kubelet that cannot be run as a dockershim of its own.
func CheckStandalone(program, release string) error {
	if release != "" && AtLeast(release, "1.19") {
		return fmt.Errorf("%s is kubelet %s, and the standalone dockershim was removed in 1.19; "+
			"give it the program of kubelet 1.18 or older, or use cri-dockerd", program, release)
	}
	return nil
}

// shimFlags are the flags that are for kubelet's built-in dockershim, and that a shim of its own takes instead.
var shimFlags = []string{
	"network-plugin", "network-plugin-mtu", "cni-bin-dir", "cni-conf-dir", "cni-cache-dir", "docker-endpoint", "image-pull-progress-deadline",
}

// dockerFlags are all that mean nothing to another runtime, and that kubelet refuses from 1.24.
var dockerFlags = slices.Concat(shimFlags, []string{"experimental-dockershim-root-directory", "non-masquerade-cidr"})

// removedIn returns the release from which kubelet refuses to start with a flag that concerns the runtime, or "".
func removedIn(name string) string {
	switch {
	case slices.Contains(dockerFlags, name):
		return "1.24"
	case name == "container-runtime":
		return "1.27"
	case name == "pod-infra-container-image":
		return "1.35"
	}
	return ""
}

// refuses reports whether this kubelet fails to start with a flag.
func (k *Kubelet) refuses(name string) bool {
	return k.Version != "" && removedIn(name) != "" && AtLeast(k.Version, removedIn(name))
}
