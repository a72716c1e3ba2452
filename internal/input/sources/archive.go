package sources

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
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
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	content := &host.Content{Size: info.Size(), Open: func() (io.ReadCloser, error) { return os.Open(path) }}
	entries, err := unpack.List(ctx, content, unpack.Options{MaxSize: maxUnpacked})
	for _, e := range entries {
		if err == nil && e.Kind == host.Directory {
			err = os.Mkdir(filepath.Join(dir, e.Path), 0o755)
		} else if err == nil && e.Kind == host.Symlink {
			err = os.Symlink(e.Target, filepath.Join(dir, e.Path))
		}
	}
	if err != nil {
		return "", err
	}
	files := slices.DeleteFunc(entries, func(e unpack.Entry) bool { return e.Kind != host.File })
	return latest, unpack.Extract(content, files, func(same []unpack.Entry, body io.Reader) error {
		first := filepath.Join(dir, same[0].Path)
		f, err := os.OpenFile(first, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(same[0].Mode|0o600))
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = io.Copy(f, body)
		for _, e := range same[1:] {
			if err == nil {
				err = os.Link(first, filepath.Join(dir, e.Path))
			}
		}
		return err
	})
}
