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
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"golang.org/x/text/encoding/charmap"

	"trueup/internal/host"
)

const (
	tarBlock = 512
	// gnuDumpDir is a directory in an incremental archive.
	gnuDumpDir = 'D'
	// maxDictionary is the most memory that xz itself lets an archive ask for.
	maxDictionary = 1536 << 20
)

// isTar goes by the checksum of the first header, since the oldest format has no magic.
func isTar(head []byte) bool {
	const sumStart, sumEnd = 148, 156
	if len(head) < tarBlock {
		return false
	}
	sum := int64(sumEnd-sumStart) * ' '
	for i, b := range head[:tarBlock] {
		if i < sumStart || i >= sumEnd {
			sum += int64(b)
		}
	}
	stated, err := strconv.ParseInt(strings.Trim(string(head[sumStart:sumEnd]), " \x00"), 8, 64)
	return (err == nil && stated == sum) || bytes.HasPrefix(head[257:], []byte("ustar"))
}

// member is an entry as the archive has it.
type member struct {
	name  string
	kind  host.Kind
	mode  uint32
	owner *Owner
	// link is a symlink's target, or for a file the member that it is a hard link to.
	link string
	time time.Time
	body io.Reader
}

// each reads the members in order. The format is told from the first bytes. Compressed data
// that is no tar is one member with the name lone, unless that is empty.
func each(archive *host.Content, lone string, visit func(member) error) error {
	f, err := archive.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	buffered := bufio.NewReaderSize(f, 256<<10)
	head, _ := buffered.Peek(tarBlock) // a shorter file is no archive, as is found below
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }

	switch {
	case isTar(head):
		return eachInTar(buffered, visit)
	case starts("PK"):
		at, ok := f.(io.ReaderAt)
		if !ok {
			return errors.New("a zip archive must be a regular file")
		}
		return eachInZip(at, archive.Size, visit)
	}
	stream, err := decompress(buffered, head)
	if err != nil {
		return err
	}
	defer stream.Close()
	inner := bufio.NewReaderSize(stream, 64<<10)
	head, _ = inner.Peek(tarBlock) // reading on gives any error again
	if lone == "" || isTar(head) {
		return eachInTar(inner, visit)
	}
	m := member{name: lone, kind: host.File, mode: host.DefaultFileMode, body: inner}
	if starts("\x7fELF") || starts("#!") {
		m.mode |= 0o111
	}
	return visit(m)
}

// decompress reads a stream that starts with head.
func decompress(compressed io.Reader, head []byte) (io.ReadCloser, error) {
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case starts("\x1f\x8b"):
		return gzip.NewReader(compressed)
	case starts("BZh"):
		return io.NopCloser(bzip2.NewReader(compressed)), nil
	case starts("\xfd7zXZ"):
		stream, err := xz.NewReader(compressed, maxDictionary)
		return io.NopCloser(stream), err
	case starts("\x28\xb5\x2f\xfd"):
		decoder, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return nil, errors.New("it is not a zip or a tar archive, plain or in gzip, bzip2, xz or zstd")
}

// CopyPlain writes a tar without its compression, if it has any.
func CopyPlain(to io.Writer, archive *host.Content) error {
	f, err := archive.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	buffered := bufio.NewReaderSize(f, 256<<10)
	stream := io.NopCloser(buffered)
	if head, _ := buffered.Peek(tarBlock); !isTar(head) { // a shorter file is no archive, as decompress finds
		stream, err = decompress(buffered, head)
		if err != nil {
			return err
		}
	}
	defer stream.Close()
	_, err = io.Copy(to, stream)
	return err
}

// loneName returns the name of the one file that a compressed file may be, or "" if its own name says otherwise.
func loneName(name string) string {
	for _, suffix := range []string{".gz", ".bz2", ".xz", ".zst"} {
		if stem, found := strings.CutSuffix(name, suffix); found && !strings.HasSuffix(stem, ".tar") {
			return stem
		}
	}
	return ""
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
		m := member{name: header.Name, kind: host.Special, mode: uint32(header.Mode) & 0o7777, link: header.Linkname, time: header.ModTime, body: r}
		m.owner = &Owner{User: header.Uname, Group: header.Gname, UID: header.Uid, GID: header.Gid}
		switch header.Typeflag {
		case tar.TypeXGlobalHeader:
			continue
		case tar.TypeReg, tar.TypeGNUSparse:
			m.kind = host.File
			m.link = ""
		case tar.TypeLink:
			m.kind = host.File
		case tar.TypeDir, gnuDumpDir:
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
	m := member{name: zippedName(file), kind: host.Special, mode: uint32(file.Mode().Perm()), time: file.Modified, body: body}
	if !isFromUnix(file) { // it has no permissions of its own
		m.mode &^= 0o022
	}
	switch kind := file.Mode().Type(); {
	case kind == fs.ModeDir || strings.HasSuffix(m.name, "/"):
		m.kind = host.Directory
		m.mode |= 0o111 // Windows gives a directory no search bits
	case kind == 0:
		m.kind = host.File
	case kind == fs.ModeSymlink:
		target, err := io.ReadAll(io.LimitReader(body, 4096))
		if err != nil {
			return err
		}
		m.kind = host.Symlink
		m.link = string(target)
	}
	return visit(m)
}

func isFromUnix(file *zip.File) bool {
	const unix, macOS = 3, 19
	system := file.CreatorVersion >> 8
	return system == unix || system == macOS
}

// zippedName reads a name as the system that made the archive has meant it. Windows separates with
// backslashes, and without a flag to the contrary writes in code page 437.
func zippedName(file *zip.File) string {
	name := file.Name
	if isFromUnix(file) {
		return name
	}
	if !utf8.ValidString(name) {
		name, _ = charmap.CodePage437.NewDecoder().String(name) // every byte stands for a character
	}
	return strings.ReplaceAll(name, `\`, "/")
}
