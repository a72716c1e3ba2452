package bake

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"trueup/internal/clients/fetch"
	"trueup/internal/clients/pkgmgr"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// Manifest is what went into an image. It has no times, so that the manifests of two equal images are equal.
type Manifest struct {
	FormatVersion int                `json:"format_version"`
	Packages      []manifestPackage  `json:"packages"`
	Files         []manifestFile     `json:"files"`
	Downloads     []resource.Origins `json:"downloads"`
	Unbaked       []manifestSkip     `json:"unbaked"`
}

type manifestPackage struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

type manifestFile struct {
	Path string `json:"path"`
	Mode string `json:"mode"`
	// Digest is left out for a secret, since a short one can be guessed from it.
	Digest    string `json:"digest,omitempty"`
	Sensitive bool   `json:"sensitive,omitempty"`
}

type manifestSkip struct {
	Address string `json:"address"`
	Reason  string `json:"reason"`
}

func (b *baker) describe(ctx context.Context, report *event.Report) (*Manifest, error) {
	h := host.NewReader()
	defer h.Close()
	m := &Manifest{
		FormatVersion: event.FormatVersion,
		Packages:      []manifestPackage{},
		Files:         []manifestFile{},
		Downloads:     append([]resource.Origins{}, b.outcome.Image.Fetched...),
		Unbaked:       []manifestSkip{},
	}
	slices.SortFunc(m.Downloads, func(a, b resource.Origins) int { return strings.Compare(a.Address, b.Address) })
	if manager, err := pkgmgr.For(h, ""); err == nil { // an image need not have one
		versions, err := manager.Installed(ctx)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(versions)) {
			m.Packages = append(m.Packages, manifestPackage{Name: name, Version: versions[name]})
		}
	}
	for _, path := range slices.Sorted(maps.Keys(b.outcome.Image.Files)) {
		info, err := h.Stat(path)
		if err != nil {
			return nil, err
		}
		if info.Kind != host.File {
			continue
		}
		file := manifestFile{Path: path, Mode: fmt.Sprintf("%04o", info.Mode), Sensitive: b.outcome.Image.Files[path]}
		if !file.Sensitive {
			file.Digest, err = digest(h, path)
			if err != nil {
				return nil, err
			}
		}
		m.Files = append(m.Files, file)
	}
	for _, r := range report.Resources {
		if r.Unbaked {
			m.Unbaked = append(m.Unbaked, manifestSkip{Address: r.Address, Reason: r.Reason})
		}
	}
	return m, nil
}

func digest(h *host.Reader, path string) (string, error) {
	f, err := h.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum, err := fetch.Sum("sha256", f)
	return sum.String(), err
}
