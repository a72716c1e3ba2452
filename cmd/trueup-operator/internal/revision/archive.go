package revision

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	// PartSize keeps an object, in base64, below what etcd takes.
	PartSize = 700 << 10
	maxSize  = 16 << 20
)

// compress returns a directory as an archive, and also writes its plain form to digest. The same files give the same bytes.
func compress(dir string, digest io.Writer) ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(io.MultiWriter(zipper, digest))
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if packed.Len() > maxSize {
			return fmt.Errorf("the states and their modules take more than %d MiB when compressed; have a download block fetch the large files", maxSize>>20)
		}
		return addEntry(archive, filepath.Join(dir, name), name, entry)
	})
	err = errors.Join(err, archive.Close(), zipper.Close())
	return packed.Bytes(), err
}

func addEntry(archive *tar.Writer, path, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: 0o644}
	if info.Mode()&0o100 != 0 {
		header.Mode = 0o755
	}
	var data []byte
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = os.Readlink(path)
	default:
		data, err = os.ReadFile(path)
		header.Size = int64(len(data))
	}
	if err := errors.Join(err, archive.WriteHeader(header)); err != nil {
		return err
	}
	_, err = archive.Write(data)
	return err
}

// Extract unpacks an archive into an empty directory.
func Extract(packed io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	plain, err := gzip.NewReader(packed)
	if err != nil {
		return err
	}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, plain) // the checksum comes last
			return err
		}
		if err == nil {
			err = extractEntry(root, header, archive)
		}
		if err != nil {
			return err
		}
	}
}

func extractEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(header.Name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, header.Name)
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, header.FileInfo().Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
