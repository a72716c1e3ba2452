package states

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"trueup/internal/clients/containerd"
	"trueup/internal/clients/unpack"
	"trueup/internal/event"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// An image in containerd, where pods find it.
//
// It is pulled as kubelet would have it pulled, through containerd's mirrors and with its credentials. A tag that is there is not pulled
// again; to fix the content, name a digest. An `archive` is imported again when it changes, or when the name has been given to another image.
// A bake starts containerd only for as long as it takes, so the machine boots with the image.
//
//	container_image "registry.example.com/pause:3.10.1" {
//	  archive = "/srv/pause.tar"
//	  pinned  = true
//	}
type containerImage struct {
	// Its name, with a tag or a digest. A short one is completed as kubelet does, with `docker.io/library/` and `:latest`.
	Name string `arg:"name,label"`
	// Whether it is there. Its other tags stay.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// A tar to import it from, as `docker save` and `ctr images export` write one, or in OCI's layout. It may be compressed.
	Archive *resource.Source `arg:"archive,early"`
	// Whether kubelet is kept from collecting it, which takes containerd 1.6.22 or 1.7.3. Without this, it is left as it is.
	Pinned *bool `arg:"pinned"`

	named reference.Named
}

var _ interface {
	resource.Validator
	resource.Related
} = (*containerImage)(nil)

// archiveLabel has the digests of the archive that an image came from, and of the image that this gave.
const archiveLabel = "trueup.internal/archive"

func (c *containerImage) Validate(resource.Known) (err error) {
	c.named, err = reference.ParseDockerRef(c.Name)
	if err != nil {
		return resource.BadArg("name", "it is not the name of an image: %v", err)
	}
	c.Name = c.named.String()
	return nil
}

func (c *containerImage) Relations(resource.Known) resource.Relations {
	r := resource.Relations{Claims: []resource.Claim{{Thing: resource.Kind("image").Named(c.Name)}}, Removal: c.Ensure == absent}
	if c.Ensure == present {
		r.Needs = slices.Concat(sourceNeed(c.Archive), trustNeeds(), packageNeed("containerd", "containerd.io"), []resource.Need{
			{Thing: resource.Unit.Named(containerd.Unit), Why: "containerd"},
			{Thing: resource.Path.Named(containerd.DefaultConfig), Why: "containerd's config"},
			{Thing: resource.Path.Named(containerd.DefaultHosts), Why: "containerd's registries"},
		})
	}
	return r
}

func (c *containerImage) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	d, err := containerd.Find(ctx, h)
	if err != nil {
		return nil, err
	}
	images, err := imagesOf(ctx, d)
	if err != nil {
		return nil, err
	}
	have, exists := images[c.Name]
	if c.Ensure == absent {
		if !exists {
			return nil, nil
		}
		return c.change(h, d, "remove", func(ctx context.Context, s containerd.Store) error { return s.Remove(ctx, c.Name) }), nil
	}
	archive, err := c.archiveDigest()
	if errors.Is(err, fs.ErrNotExist) {
		return missingSource(c.Archive), nil
	}
	isPinned := have.Labels[containerd.PinLabel] == "pinned"
	switch {
	case err != nil:
		return nil, err
	case c.Archive != nil && have.Labels[archiveLabel] != archive+"@"+have.Digest:
		return c.change(h, d, "import from "+c.Archive.Path, func(ctx context.Context, s containerd.Store) error { return c.load(ctx, s, archive) }), nil
	case !exists:
		return c.change(h, d, "pull", c.pull), nil
	case c.Pinned == nil || *c.Pinned == isPinned:
		return nil, nil
	case isPinned:
		return c.change(h, d, "unpin", c.pin), nil
	}
	return c.change(h, d, "pin", c.pin), nil
}

func imagesOf(ctx context.Context, d *containerd.Daemon) (map[string]containerd.Image, error) {
	socket := d.Current().Socket()
	if dialOnce(ctx, "unix", socket) != nil {
		return d.StoredImages()
	}
	store, err := d.Store(ctx, socket)
	if err != nil {
		return nil, err
	}
	return store.List(ctx)
}

func (c *containerImage) archiveDigest() (string, error) {
	if c.Archive == nil {
		return "", nil
	}
	content, err := c.Archive.Content()
	if err != nil {
		return "", err
	}
	digest, err := digestOf(content, "sha256")
	return digest.String(), err
}

// change has work done in the daemon that runs, or in an image in one that is started for it.
func (c *containerImage) change(h *host.Reader, d *containerd.Daemon, summary string, work func(context.Context, containerd.Store) error) []resource.Change {
	change := resource.Change{Summary: summary, Apply: func(ctx context.Context, _ *host.Writer) error {
		at := func(socket string) error {
			store, err := d.Store(ctx, socket)
			if err != nil {
				return err
			}
			return work(ctx, store)
		}
		socket := d.Current().Socket()
		err := dialOnce(ctx, "unix", socket)
		switch {
		case err == nil:
			return at(socket)
		case h.IsImage():
			return d.RunFor(ctx, at)
		}
		return fmt.Errorf("containerd does not run; declare builtin/containerd, or its service: %w", err)
	}}
	if d.Program == "" {
		change.Missing = missingProgram(h, "containerd", "containerd")
	}
	return []resource.Change{change}
}

func (c *containerImage) pull(ctx context.Context, s containerd.Store) error {
	if err := s.Pull(ctx, c.Name); err != nil {
		return err
	}
	return c.pin(ctx, s)
}

func (c *containerImage) pin(ctx context.Context, s containerd.Store) error {
	switch {
	case c.Pinned == nil:
		return nil
	case !*c.Pinned:
		return s.Label(ctx, c.Name, containerd.PinLabel, "")
	case !s.TellsOfPins():
		event.Warn(ctx, "Kubelet may still collect "+c.Name, "It is marked as pinned, but containerd passes that on only from 1.6.22 and 1.7.3.")
	}
	return s.Label(ctx, c.Name, containerd.PinLabel, "pinned")
}

// load imports the archive, whose digest is given.
func (c *containerImage) load(ctx context.Context, s containerd.Store, archive string) error {
	content, err := c.Archive.Content()
	if err != nil {
		return err
	}
	var digests map[string]string
	err = withScratchFile(ctx, func(f *os.File) (err error) {
		if err := unpack.CopyPlain(f, content); err != nil {
			return fmt.Errorf("read %s: %w", c.Archive.Path, err)
		}
		digests, err = s.Import(ctx, f.Name(), c.named.Name())
		return err
	})
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(digests))
	if len(names) == 1 && !containerd.IsTag(names[0]) && containerd.IsTag(c.Name) { // the archive has no name for it
		digests[c.Name] = digests[names[0]]
		if err := s.Tag(ctx, names[0], c.Name); err != nil {
			return err
		}
	}
	if digests[c.Name] == "" {
		return fmt.Errorf("%s does not hold this image, but %s", c.Archive.Path, strings.Join(names, ", "))
	}
	return errors.Join(c.pin(ctx, s), s.Label(ctx, c.Name, archiveLabel, archive+"@"+digests[c.Name]))
}

// withScratchFile gives use an empty file in the state directory, which has room where /tmp may not.
func withScratchFile(ctx context.Context, use func(*os.File) error) error {
	path, err := resource.CachePath(ctx, "images.tar")
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close(), os.Remove(path))
}
