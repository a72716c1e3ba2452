package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"trueup/internal/clients/cri"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// PinLabel keeps kubelet from collecting an image while its value is "pinned".
const PinLabel = "io.cri-containerd.pinned"

// Image is what one name stands for.
type Image struct {
	// Digest is that of its manifest or index.
	Digest string
	Labels map[string]string
}

// Store is the images for pods, in a daemon that runs.
type Store struct {
	Socket string

	host             *host.Reader
	ctr, snapshotter string
	release          Release
}

// Store returns the images of the daemon at a socket.
func (d *Daemon) Store(ctx context.Context, socket string) (Store, error) {
	release, err := d.Release(ctx)
	s := Store{Socket: socket, host: d.host, ctr: filepath.Join(filepath.Dir(d.Program), "ctr"), release: release}
	if !isInstalled(d.host, s.ctr) {
		s.ctr = "ctr"
	}
	s.snapshotter = d.Effective(ctx).Get(Snapshotter)
	return s, err
}

func (s Store) run(ctx context.Context, args ...string) (string, error) {
	command := host.Tool(slices.Concat([]string{s.ctr, "--address", s.Socket, "--namespace", podNamespace}, args)...)
	command.Env["CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS"] = "1"
	return s.host.Output(ctx, command)
}

// local returns the flag with which ctr does a transfer itself, as it did before it had the flag.
func (s Store) local() []string {
	if s.release.AtLeast("1.7") {
		return []string{"--local"}
	}
	return nil
}

// rows runs a listing of ctr's, and returns the fields of each line below the heading.
func (s Store) rows(ctx context.Context, kind string) (rows [][]string, _ error) {
	out, err := s.run(ctx, kind, "list")
	_, out, _ = strings.Cut(out, "\n")
	for line := range strings.Lines(out) {
		if fields := strings.Fields(line); len(fields) > 2 {
			rows = append(rows, fields)
		}
	}
	return rows, err
}

// List returns the images by name.
func (s Store) List(ctx context.Context) (map[string]Image, error) {
	rows, err := s.rows(ctx, "images")
	images := map[string]Image{}
	for _, fields := range rows {
		image := Image{Digest: fields[2], Labels: map[string]string{}}
		for label := range strings.SplitSeq(strings.Join(fields[3:], ","), ",") {
			if name, value, isLabel := strings.Cut(label, "="); isLabel {
				image.Labels[name] = value
			}
		}
		images[fields[0]] = image
	}
	return images, err
}

// InUse returns what the containers of pods, and their sandboxes, call their images.
func (s Store) InUse(ctx context.Context) (names []string, _ error) {
	rows, err := s.rows(ctx, "containers")
	for _, fields := range rows {
		names = append(names, fields[1])
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "-" }), err
}

// Pull has the daemon pull an image as it would for kubelet, through its mirrors and with its credentials.
func (s Store) Pull(ctx context.Context, name string) error {
	client, err := cri.Dial(ctx, s.Socket)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Pull(ctx, name)
}

var unpacked = lazy.Regexp(`(?m)^unpacking (\S+) \((\w+:\w+)\)`)

// Import reads a tar of images, and returns their digests by name. One without a name is named after repository.
func (s Store) Import(ctx context.Context, path, repository string) (map[string]string, error) {
	args := slices.Concat([]string{"images", "import"}, s.local())
	if repository != "" {
		args = append(args, "--base-name", repository, "--digests")
	}
	if s.snapshotter != "" {
		args = append(args, "--snapshotter", s.snapshotter)
	}
	out, err := s.run(ctx, append(args, path)...)
	digests := map[string]string{}
	for _, match := range unpacked().FindAllStringSubmatch(out, -1) {
		digests[match[1]] = match[2]
	}
	return digests, err
}

// Export writes a tar of images.
func (s Store) Export(ctx context.Context, path string, names []string) error {
	_, err := s.run(ctx, slices.Concat([]string{"images", "export"}, s.local(), []string{path}, names)...)
	return err
}

// Tag gives an image another name.
func (s Store) Tag(ctx context.Context, old, name string) error {
	_, err := s.run(ctx, "images", "tag", "--force", old, name)
	return err
}

// Label sets a label of an image, or with "" removes it.
func (s Store) Label(ctx context.Context, name, label, value string) error {
	_, err := s.run(ctx, "images", "label", name, label+"="+value)
	return err
}

// TellsOfPins reports whether the daemon tells kubelet which images are pinned.
func (s Store) TellsOfPins() bool {
	return s.release.AtLeast("1.7.3") || (s.release.AtLeast("1.6.22") && !s.release.AtLeast("1.7"))
}

// Remove takes a name away. With its last tag an image also loses the names that CRI has given it, and so goes.
func (s Store) Remove(ctx context.Context, name string) error {
	images, err := s.List(ctx)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(images)), func(other string) bool {
		return other == name || images[other].Digest != images[name].Digest
	})
	if slices.ContainsFunc(others, IsTag) {
		others = nil
	}
	_, err = s.run(ctx, slices.Concat([]string{"images", "remove", "--sync", name}, others)...)
	return err
}

// IsTag reports whether an image's name is neither its id nor a digest.
func IsTag(name string) bool {
	return !strings.Contains(name, "@") && !strings.HasPrefix(name, "sha256:")
}

// StoredImages lists the images of a daemon that is down, from its database, which it only reads.
func (d *Daemon) StoredImages() (map[string]Image, error) {
	path := filepath.Join(cmp.Or(d.Current().Get(Root), defaultRoot), "io.containerd.metadata.v1.bolt", "meta.db")
	images := map[string]Image{}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return images, nil
	}
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: 10 * time.Second})
	if err != nil {
		return nil, fmt.Errorf("containerd does not answer, and %s cannot be read: %w", path, err)
	}
	defer func() { _ = db.Close() }()
	return images, db.View(func(tx *bolt.Tx) error {
		all := bucketIn(tx.Bucket([]byte("v1")), podNamespace, "images")
		if all == nil {
			return nil
		}
		return all.ForEachBucket(func(name []byte) error {
			target := valuesOf(bucketIn(all, string(name), "target"))
			images[string(name)] = Image{Digest: target["digest"], Labels: valuesOf(bucketIn(all, string(name), "labels"))}
			return nil
		})
	})
}

func bucketIn(bucket *bolt.Bucket, names ...string) *bolt.Bucket {
	for _, name := range names {
		if bucket != nil {
			bucket = bucket.Bucket([]byte(name))
		}
	}
	return bucket
}

func valuesOf(bucket *bolt.Bucket) map[string]string {
	values := map[string]string{}
	if bucket != nil {
		_ = bucket.ForEach(func(name, value []byte) error { // only the function could fail
			values[string(name)] = string(value)
			return nil
		})
	}
	return values
}
