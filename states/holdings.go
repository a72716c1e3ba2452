package states

import (
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/resource"
)

// holdsData is the Why of a thing that is left for what is in it.
const holdsData = "it holds data"

// holdPaths returns the holdings of a resource that writes whole paths.
func holdPaths(ensure string, paths ...string) []resource.Holding {
	holdings := make([]resource.Holding, len(paths))
	for i, path := range paths {
		holdings[i] = resource.Holding{Thing: resource.Path.Named(path), Way: wayOfPath(path), Ends: ensure == absent}
	}
	return holdings
}

// wayOfPath keeps pruning from bringing back a key, a password or a rule that a file has held, whichever type has written it.
func wayOfPath(path string) resource.Way {
	switch {
	case isKeysFile(path) || filepath.Dir(path) == "/etc/sudoers.d":
		return resource.Revoke
	case grantsAccess(path):
		return resource.Remove
	}
	return resource.PutBack
}

func isKeysFile(path string) bool {
	return slices.Contains([]string{"authorized_keys", "authorized_keys2"}, filepath.Base(path)) ||
		slices.Contains([]string{"authorized_keys", "authorized_keys.d"}, filepath.Base(filepath.Dir(path)))
}

// grantsAccess reports whether a file lists keys, passwords or rules that let somebody in.
func grantsAccess(path string) bool {
	lists := []string{
		"/etc/sudoers", "/etc/doas.conf", "/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow",
		"/etc/nftables.conf", "/etc/sysconfig/nftables.conf", "/etc/sysconfig/iptables", "/etc/sysconfig/ip6tables",
	}
	return isKeysFile(path) || slices.Contains(lists, path) || strings.HasSuffix(path, "htpasswd") ||
		slices.Contains([]string{"/etc/sudoers.d", "/etc/iptables"}, filepath.Dir(path))
}

// provesPaths makes a Prover of a type that holds each path which it has written.
type provesPaths struct{}

func (provesPaths) Prove(deed resource.Deed) (proofs []resource.Proof) {
	for _, holding := range holdPaths(present, deed.Paths...) {
		holding.Part = len(deed.Paths) > 1
		proofs = append(proofs, resource.Proof{Holding: holding})
	}
	return proofs
}

// proveCreation is Prove for a type whose change says only that it has created its thing.
func proveCreation(deed resource.Deed, kind resource.Kind) []resource.Proof {
	if !slices.ContainsFunc(deed.Summaries, func(summary string) bool { return strings.HasPrefix(summary, "create") }) {
		return nil
	}
	return []resource.Proof{{Holding: resource.Holding{Thing: kind.Named("")}, Provenance: resource.Made}}
}
