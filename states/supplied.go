package states

import (
	"context"
	"path/filepath"
	"strings"

	"trueup/internal/clients/fetch"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// What the types that bring many files, or fetch them, tell a bake for its manifest.

func (d *download) Supplied(_ context.Context, h *host.Reader) (resource.Origins, error) {
	have, err := h.Stat(d.Path)
	if err != nil || have.Kind != host.File {
		return resource.Origins{}, err
	}
	digest, err := digestOf(h.Content(d.Path, have), "sha256")
	return resource.Origins{URL: fetch.Show(d.URL[0]), Digest: digest.String(), Path: d.Path}, err
}

func (a *archive) Supplied(ctx context.Context, _ *host.Reader) (resource.Origins, error) {
	memo, err := resource.Recall[archiveMemo](ctx, a.memoKey())
	origins := resource.Origins{Digest: memo.Digest, Path: a.Path}
	if len(a.URL) > 0 {
		origins.URL = fetch.Show(a.URL[0])
	}
	for _, e := range memo.Entries {
		origins.Files = append(origins.Files, filepath.Join(a.Path, e.Path))
	}
	return origins, err
}

func (g *git) Supplied(context.Context, *host.Reader) (resource.Origins, error) {
	if g.Commit == nil {
		return resource.Origins{}, nil
	}
	origins := resource.Origins{URL: g.URL, Digest: "git:" + *g.Commit, Path: g.Path}
	if strings.HasPrefix(g.URL, "http") {
		origins.URL = fetch.Show(g.URL)
	}
	return origins, nil
}

func (d *directory) Supplied(context.Context, *host.Reader) (origins resource.Origins, err error) {
	var walk func(source resource.Source, rel string) error
	walk = func(source resource.Source, rel string) error {
		entries, err := d.listSource(source, rel)
		for name, e := range entries {
			origins.Files = append(origins.Files, filepath.Join(d.Path, rel, name))
			if err == nil && e.mode.IsDir() {
				err = walk(e.Source, filepath.Join(rel, name))
			}
		}
		return err
	}
	if d.Source != nil {
		err = walk(*d.Source, "")
	}
	return origins, err
}
