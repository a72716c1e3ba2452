package states

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/langpkg"
	"trueup/internal/host"
	"trueup/internal/resource"
)

// originMemo says what a package was installed from, which its version does not tell. It is a stored format.
type originMemo struct {
	// Origin is a digest of the source or the URL, and Fingerprint that of the package which it gave.
	Origin      string `json:"origin"`
	Fingerprint string `json:"fingerprint"`
}

func (l languagePackages) originKey() string {
	thing := l.thing(l.Wants[0])
	return strings.TrimSpace("the source of " + thing.String() + " " + thing.User)
}

func (l languagePackages) hasSameOrigin(ctx context.Context, want langpkg.Want, status langpkg.Status) (bool, error) {
	origin, err := l.origin(want)
	if err != nil {
		return false, err
	}
	memo, err := resource.Recall[originMemo](ctx, l.originKey())
	return memo == originMemo{Origin: origin, Fingerprint: status.Fingerprint}, err
}

func (l languagePackages) rememberOrigin(ctx context.Context, h *host.Reader, declared resource.Declared, origin string) error {
	_, statuses, err := l.inspect(ctx, h, declared)
	if err != nil {
		return err
	}
	return resource.Remember(ctx, l.originKey(), &originMemo{Origin: origin, Fingerprint: statuses[0].Fingerprint})
}

// origin returns a digest of what a package is installed from. Of an editable one, only the metadata counts.
func (l languagePackages) origin(want langpkg.Want) (string, error) {
	digest := sha256.New()
	if l.source == nil || want.Editable {
		_, _ = io.WriteString(digest, want.From) // a hash takes everything
	}
	add := func(rel string, entry resource.Source, mode fs.FileMode) error {
		isMetadata := slices.Contains([]string{".", "pyproject.toml", "setup.py", "setup.cfg"}, rel)
		if rel == ".git" || (want.Editable && !isMetadata) {
			return fs.SkipDir
		}
		_, _ = fmt.Fprintf(digest, "\x00%s\x00%o\x00", rel, mode&(fs.ModeType|0o100))
		if mode.IsRegular() {
			return copySourceFile(digest, entry)
		}
		return nil
	}
	var err error
	if l.source != nil {
		err = walkPackageSource(*l.source, add)
	}
	return fmt.Sprintf("%x", digest.Sum(nil)), err
}

// walkPackageSource visits a source and all in it, except what the tools themselves leave there. visit may return fs.SkipDir.
func walkPackageSource(top resource.Source, visit func(rel string, entry resource.Source, mode fs.FileMode) error) error {
	var walk func(rel string, entry resource.Source, mode fs.FileMode) error
	walk = func(rel string, entry resource.Source, mode fs.FileMode) error {
		err := visit(rel, entry, mode)
		if errors.Is(err, fs.SkipDir) {
			return nil
		}
		if err != nil || !mode.IsDir() {
			return err
		}
		children, err := entry.List()
		if err != nil {
			return err
		}
		for _, child := range children {
			info, err := child.Info()
			if err == nil && !isLeftByTools(entry.Child(child.Name())) {
				err = walk(filepath.Join(rel, child.Name()), entry.Child(child.Name()), info.Mode())
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	info, err := top.Stat()
	if err != nil {
		return err
	}
	return walk(".", top, info.Mode())
}

func isLeftByTools(entry resource.Source) bool {
	name := filepath.Base(entry.Path)
	_, notAVenv := entry.Child(langpkg.VenvConfig).Stat()
	return notAVenv == nil || name == "node_modules" || name == "__pycache__" || strings.HasSuffix(name, ".egg-info")
}

func copySourceFile(to io.Writer, file resource.Source) error {
	content, err := file.Content()
	if err != nil {
		return err
	}
	from, err := content.Open()
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.Copy(to, from)
	return err
}

// stageSource makes a copy of a source that belongs to the user. They may be unable to read the original, and a build writes into it.
func stageSource(ctx context.Context, w *host.Writer, source resource.Source, user string) (path string, discard func(), err error) {
	discard = func() {}
	owner, err := ownership{Owner: user}.lookUp(ctx, w.Reader, nil)
	if err != nil {
		return "", discard, err
	}
	parent := os.TempDir()
	if user != "" { // our own may be closed to them
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, host.TemporaryPrefix)
	if err != nil {
		return "", discard, err
	}
	discard = func() { _ = os.RemoveAll(dir) } // it is among the temporary files
	path = filepath.Join(dir, filepath.Base(source.Path))
	err = walkPackageSource(source, func(rel string, entry resource.Source, mode fs.FileMode) error {
		return stageEntry(filepath.Join(path, rel), entry, mode, owner.UID)
	})
	if err == nil && owner.UID != nil { // only now can they get in
		err = os.Lchown(dir, *owner.UID, -1)
	}
	return path, discard, err
}

func stageEntry(path string, entry resource.Source, mode fs.FileMode, owner *int) (err error) {
	permissions := fs.FileMode(host.DefaultFileMode)
	if mode.IsDir() || mode&0o100 != 0 {
		permissions = fs.FileMode(host.DefaultDirMode)
	}
	switch {
	case mode.IsDir():
		err = errors.Join(os.Mkdir(path, permissions), os.Chmod(path, permissions))
	case mode.IsRegular():
		var file *os.File
		file, err = os.Create(path)
		if err == nil {
			err = errors.Join(copySourceFile(file, entry), file.Chmod(permissions), file.Close())
		}
	case mode&fs.ModeSymlink != 0:
		var target string
		target, err = entry.Target()
		if err == nil {
			err = os.Symlink(target, path)
		}
	default: // no package has a socket or a device
		return nil
	}
	if err != nil || owner == nil {
		return err
	}
	return os.Lchown(path, *owner, -1)
}
