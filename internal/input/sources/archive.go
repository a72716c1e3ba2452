package sources

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"trueup/internal/clients/fetch"
	"trueup/internal/clients/unpack"
	"trueup/internal/host"
)

const maxUnpacked = 10 << 30

// archive is a source in a tar or zip file. Its revision is its checksum.
type archive struct {
	address
	host *host.Reader
}

func (a archive) client() fetch.Client {
	return fetch.Client{Host: a.host, Retries: 2, Stall: time.Minute}
}

func (a archive) latest(ctx context.Context) (string, error) {
	if !strings.Contains(a.checksum, "://") {
		digest, err := fetch.ParseDigest(a.checksum)
		return digest.Hex, err
	}
	list, err := a.client().Bytes(ctx, a.checksum)
	if err != nil {
		return "", unreachable{err}
	}
	digest, err := fetch.FindSum(string(list), []string{a.url})
	if err != nil {
		return "", fmt.Errorf("read %s: %w", fetch.Show(a.checksum), err)
	}
	return digest.Hex, nil
}

func (a archive) fetch(ctx context.Context, dir, latest string) (string, error) {
	path := dir + ".download"
	defer func() { _ = os.Remove(path) }()
	want, _ := fetch.DigestOf(latest) // latest has read it
	if err := a.client().File(ctx, fetch.Download{URLs: []string{a.url}, Want: want, Path: path}); fetch.IsMismatch(err) {
		return "", err
	} else if err != nil {
		return "", unreachable{err}
	}
	return latest, extract(ctx, path, dir)
}

// extract unpacks the archive at path into the empty directory dir.
func extract(ctx context.Context, path, dir string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	content := &host.Content{Size: info.Size(), Open: func() (io.ReadCloser, error) { return os.Open(path) }}
	entries, err := unpack.List(ctx, content, unpack.Options{MaxSize: maxUnpacked})
	if err != nil {
		return err
	}
	var files []unpack.Entry
	for _, e := range entries {
		switch e.Kind {
		case host.Directory:
			err = os.Mkdir(filepath.Join(dir, e.Path), 0o755)
		case host.Symlink:
			err = os.Symlink(e.Target, filepath.Join(dir, e.Path))
		case host.File:
			files = append(files, e)
		}
		if err != nil {
			return err
		}
	}
	return unpack.Extract(content, files, func(same []unpack.Entry, body io.Reader) error { return writeMember(dir, same, body) })
}

// writeMember writes one file of an archive, and links it under each of its other names.
func writeMember(dir string, same []unpack.Entry, body io.Reader) error {
	first := filepath.Join(dir, same[0].Path)
	f, err := os.OpenFile(first, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(same[0].Mode|0o600))
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.Copy(f, body); err != nil {
		return err
	}
	for _, e := range same[1:] {
		if err := os.Link(first, filepath.Join(dir, e.Path)); err != nil {
			return err
		}
	}
	return nil
}
