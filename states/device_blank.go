package states

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"trueup/internal/host"
)

// A device up to readWholeSize is read whole. Of a larger one, the ends are, and some places between them.
const (
	readWholeSize = 1 << 30
	endSize       = 32 << 20
	sampleCount   = 1024
	sampleSize    = 64 << 10
)

// partitionedDisks has the host.Block of each disk that this run has partitioned. What they held has been given up.
func partitionedDisks(h *host.Reader) *sync.Map {
	return host.Shared(h, "partitioned disks", func() *sync.Map { return &sync.Map{} })
}

// checkBlank refuses a device that holds data, although it has no signature. One that is missing passes.
func checkBlank(ctx context.Context, h *host.Reader, device string) error {
	if block, err := host.BlockDevice(device); err == nil {
		if _, givenUp := partitionedDisks(h).Load(block.Disk()); givenUp {
			return nil
		}
	}
	err := checkImageFile(h, device)
	at := int64(-1)
	if err == nil {
		at, err = findData(ctx, device)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("see whether %s is blank: %w", device, err)
	case at >= 0:
		return fmt.Errorf("%s is not blank: it holds data of an unknown kind at byte %d, so it is not formatted; "+
			"if that may be destroyed, set overwrite_unknown = true", device, at)
	}
	return nil
}

// findData returns the position of a byte that is not zero, or -1.
func findData(ctx context.Context, device string) (int64, error) {
	f, err := os.Open(device)
	if err != nil {
		return -1, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return -1, err
	}
	info, err := f.Stat()
	if err != nil {
		return -1, err
	}
	spans := [][2]int64{{0, size}}
	if !info.Mode().IsRegular() { // a file says where its holes are, which makes it quick to read whole
		spans = spansToRead(size)
	}
	for _, span := range spans {
		if at, err := findDataBetween(ctx, f, span[0], span[1]); err != nil || at >= 0 {
			return at, err
		}
	}
	return -1, nil
}

// spansToRead returns the start and the end of each part of a device that is looked at.
func spansToRead(size int64) [][2]int64 {
	if size <= readWholeSize {
		return [][2]int64{{0, size}}
	}
	spans := [][2]int64{{0, endSize}, {size - endSize, size}}
	step := size / sampleCount / sampleSize * sampleSize
	for i := range int64(sampleCount) {
		spans = append(spans, [2]int64{i * step, i*step + sampleSize})
	}
	return spans
}

func findDataBetween(ctx context.Context, f *os.File, at, end int64) (int64, error) {
	buffer := make([]byte, min(end-at, 1<<20))
	for at < end {
		if ctx.Err() != nil {
			return -1, context.Cause(ctx)
		}
		next, err := f.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || (err == nil && next >= end) { // the rest is a hole
			break
		}
		if err == nil { // a device knows nothing of holes
			at = next
		}
		chunk := buffer[:min(end-at, int64(len(buffer)))]
		if _, err := f.ReadAt(chunk, at); err != nil {
			return -1, err
		}
		if rest := bytes.TrimLeft(chunk, "\x00"); len(rest) > 0 {
			return at + int64(len(chunk)-len(rest)), nil
		}
		at += int64(len(chunk))
	}
	return -1, nil
}
