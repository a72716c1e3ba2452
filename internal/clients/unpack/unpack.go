// Package unpack reads tar and zip archives, and checks that nothing in one reaches outside the
// directory that it is unpacked into.
package unpack

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"trueup/internal/host"
)

// tarMagicEnd is where "ustar" ends in a tar header. The other formats have their magic at the start.
const tarMagicEnd = 262

// member is an entry as the archive has it.
type member struct {
	name string
	kind host.Kind
	mode uint32
	// link is a symlink's target, or for a file the member that it is a hard link to.
	link string
	body io.Reader
}

// each reads the members in order. The format is told from the first bytes.
func each(archive *host.Content, visit func(member) error) error {
	f, err := archive.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	buffered := bufio.NewReaderSize(f, 256<<10)
	head, _ := buffered.Peek(tarMagicEnd) // a shorter file is no archive, as is found below
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }

	var stream io.Reader = buffered
	switch {
	case starts("PK"):
		at, ok := f.(io.ReaderAt)
		if !ok {
			return errors.New("a zip archive must be a regular file")
		}
		return eachInZip(at, archive.Size, visit)
	case starts("\x1f\x8b"):
		stream, err = gzip.NewReader(buffered)
	case starts("BZh"):
		stream = bzip2.NewReader(buffered)
	case starts("\xfd7zXZ"):
		stream, err = xz.NewReader(buffered)
	case starts("\x28\xb5\x2f\xfd"):
		var decoder *zstd.Decoder
		decoder, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
		if err == nil {
			defer decoder.Close()
		}
		stream = decoder
	case !bytes.HasSuffix(head, []byte("ustar")):
		return errors.New("it is not a zip or a tar archive, plain or in gzip, bzip2, xz or zstd")
	}
	if err != nil {
		return err
	}
	return eachInTar(stream, visit)
}

func eachInTar(stream io.Reader, visit func(member) error) error {
	r := tar.NewReader(stream)
	for first := true; ; first = false {
		header, err := r.Next()
		if first && (errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, tar.ErrHeader)) {
			return errors.New("what it holds is not a tar archive")
		}
		if errors.Is(err, io.EOF) {
			// The compression's own checksum comes after the last member.
			_, err = io.Copy(io.Discard, io.LimitReader(stream, 1<<20))
			return err
		}
		if err != nil {
			return err
		}
		m := member{name: header.Name, kind: host.Special, mode: uint32(header.Mode) & 0o777, link: header.Linkname, body: r}
		switch header.Typeflag {
		case tar.TypeXGlobalHeader:
			continue
		case tar.TypeReg, tar.TypeGNUSparse:
			m.kind = host.File
			m.link = ""
		case tar.TypeLink:
			m.kind = host.File
		case tar.TypeDir:
			m.kind = host.Directory
		case tar.TypeSymlink:
			m.kind = host.Symlink
		}
		if err := visit(m); err != nil {
			return err
		}
	}
}

func eachInZip(at io.ReaderAt, size int64, visit func(member) error) error {
	r, err := zip.NewReader(at, size)
	if err != nil {
		return err
	}
	for _, file := range r.File {
		body, err := file.Open()
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
		visitErr := visitZipped(file, body, visit)
		if err := errors.Join(visitErr, body.Close()); err != nil {
			return err
		}
	}
	return nil
}

func visitZipped(file *zip.File, body io.Reader, visit func(member) error) error {
	m := member{name: file.Name, kind: host.Special, mode: uint32(file.Mode().Perm()), body: body}
	switch file.Mode().Type() {
	case 0:
		m.kind = host.File
	case fs.ModeDir:
		m.kind = host.Directory
		m.mode |= 0o111 // Windows gives a directory no search bits
	case fs.ModeSymlink:
		target, err := io.ReadAll(io.LimitReader(body, 4096))
		if err != nil {
			return err
		}
		m.kind = host.Symlink
		m.link = string(target)
	}
	return visit(m)
}
