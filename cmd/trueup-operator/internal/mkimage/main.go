// Command mkimage builds the operator's image from a root file system and some programs, with no container engine.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	base := flag.String("base", "", "the root file system, as a tar `FILE`")
	files := flag.String("files", "", "the `DIR` whose files go in /usr/local/bin")
	arch := flag.String("arch", "", "Go's `NAME` for their architecture")
	tag := flag.String("tag", "", "the image's `NAME`")
	out := flag.String("out", "", "the `FILE` to write")
	push := flag.Bool("push", false, "also push it, with the logins of Docker's or Podman's configuration")
	flag.Parse()
	image, err := build(*base, *files, *arch)
	if err == nil {
		err = deliver(image, *tag, *out, *push)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func build(base, files, arch string) (v1.Image, error) {
	root, err := tarball.LayerFromFile(base, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	packed, err := pack(files)
	if err != nil {
		return nil, err
	}
	programs, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil }, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/usr/local/bin/trueup-operator"}, Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, root, programs)
}

// pack puts a directory's programs in /usr/local/bin, and its notices among the documents.
func pack(dir string) ([]byte, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		data, readErr := os.ReadFile(filepath.Join(dir, entry.Name()))
		header := &tar.Header{Name: "usr/local/bin/" + entry.Name(), Mode: 0o755, Size: int64(len(data))}
		if filepath.Ext(entry.Name()) == ".txt" {
			header.Name = "usr/share/doc/" + entry.Name()
			header.Mode = 0o644
		}
		headerErr := archive.WriteHeader(header)
		_, writeErr := archive.Write(data)
		err = errors.Join(err, readErr, headerErr, writeErr)
	}
	err = errors.Join(err, archive.Close())
	return packed.Bytes(), err
}

func deliver(image v1.Image, tag, out string, push bool) error {
	reference, err := name.NewTag(tag)
	if err != nil {
		return err
	}
	if err := tarball.WriteToFile(out, reference, image); err != nil || !push {
		return err
	}
	if err := remote.Write(reference, image, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("push %s: %w", tag, err)
	}
	return nil
}
