package states

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"trueup/internal/clients/containerd"
	"trueup/internal/clients/kubelet"
	"trueup/internal/clients/unpack"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// That the next release of containerd would take its config, before the program is replaced.
//
// Its arguments are those of the [`containerd_config`](#containerd_config) that is to follow. It does nothing unless the release
// changes. Then it fails if the config would be refused, notes the settings of a containerd that is yet to be taken over, and before a step
// back to an older schema writes the config in that one, which both programs read. A plan downloads nothing, and so goes by `version` alone.
//
//	containerd_preflight "next" {
//	  version  = "1.7.24"
//	  settings = tomlencode({ debug = { level = "warn" } })
//	}
type containerdPreflight struct {
	resource.HoldsNothing
	containerdArgs
	// The next release, if that is known without its program.
	Version string `arg:"version,quoted"`
	// The next program, if that is on the machine already.
	Program string `arg:"program,path"`
	// The URL of the archive that has it as `bin/containerd`, and that is to be extracted in `/usr/local` under the name `"containerd"`.
	URL string `arg:"url"`
	// That archive's checksum, or the URL of a list of sums.
	Checksum string `arg:"checksum"`

	// next is the program of the archive, once that has been fetched. It is in memory for as long as free is held.
	next string
	free func()
}

var _ interface {
	resource.Validator
	resource.Preparer
} = (*containerdPreflight)(nil)

// Prepare fetches a new archive to where the archive block will look for it, and takes out its program.
func (p *containerdPreflight) Prepare(ctx context.Context, w *host.Writer) error {
	if p.URL == "" || p.IsNew || p.next != "" {
		return nil
	}
	a := &archive{Name: "containerd", Path: "/usr/local", Ensure: present, Include: []string{"bin"}}
	a.remote = remote{URL: []string{p.URL}, Checksum: p.Checksum, serverAccess: usualAccess}
	_, isExtracted, err := a.listing(ctx, w.Reader, func() (*host.Content, error) { return nil, nil })
	if err != nil || isExtracted {
		return err
	}
	content, err := a.open(ctx, w)
	if err != nil {
		return err
	}
	entries, err := unpack.List(ctx, content, unpack.Options{Include: []string{"bin/containerd"}, MaxSize: 10 << 30})
	entries = slices.DeleteFunc(entries, func(e unpack.Entry) bool { return e.Kind != host.File })
	if err != nil || len(entries) != 1 {
		return errors.Join(fmt.Errorf("the archive %s has no program bin/containerd", a.origin()), err)
	}
	return unpack.Extract(content, entries, func(_ []unpack.Entry, body io.Reader) (err error) {
		p.next, p.free, err = host.InMemory(body)
		return err
	})
}

func (p *containerdPreflight) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	d, err := containerd.Find(ctx, h)
	if err != nil || d.Program == "" || p.IsNew {
		return nil, err
	}
	judge := d.Judge()
	next := containerd.Release(kubelet.Release(p.Version))
	judge.Program = ""
	for _, program := range []string{p.Program, p.next} {
		release, err := containerd.ReleaseOf(ctx, h, program)
		if err != nil {
			return nil, fmt.Errorf("the next containerd does not run here, so this one stays: %w", err)
		}
		if release != "" {
			judge.Program = program
			next = release
		}
	}
	if next == "" {
		return nil, nil
	}
	current, err := d.Release(ctx)
	if err != nil || strings.HasPrefix(string(current)+".", string(next)+".") {
		return nil, err
	}
	w, err := p.compose(ctx, d, next)
	if err == nil {
		err = w.check(ctx, judge)
	}
	if err != nil {
		return nil, fmt.Errorf("containerd stays at %s, since %s would not take its config: %w", current, next, err)
	}
	var all steps
	all.add(w.planRecord(h))
	if written, _ := containerd.Parse(d.Text); written.Schema() > next.Schema() { // one that is not TOML has no schema
		all.add(w.planConfig(ctx, h))
	}
	return all.result()
}
