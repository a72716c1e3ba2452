package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"trueup/internal/event"
	"trueup/internal/host"
)

// Download is a file to get.
type Download struct {
	// URLs are mirrors, tried in order.
	URLs []string
	// Want is its checksum. The zero Digest accepts anything but a web page.
	Want Digest
	// MayBeHTML lets an unchecked download be a web page.
	MayBeHTML bool
	// Path is where it goes. What is there already is taken for the start of it, if Want can tell.
	Path string
}

// File downloads a file, and returns once Path holds all of it and it has been checked. What an
// interrupted download leaves at Path is resumed by the next.
func (c Client) File(ctx context.Context, d Download) error {
	f, err := os.OpenFile(d.Path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if d.Want.IsSet() && d.verify(f) == nil {
		return nil
	}
	validators := map[string]string{}
	return c.retry(ctx, d.URLs, func(address string) error {
		for {
			offset, err := f.Seek(0, io.SeekEnd)
			if err != nil {
				return final{err}
			}
			if !d.Want.IsSet() && validators[address] == "" {
				offset = 0 // nothing would show that the two parts belong together
			}
			resumed, err := c.transfer(ctx, d, f, address, offset, validators)
			if err == nil && d.Want.IsSet() {
				err = d.verify(f)
			}
			_, wrong := errors.AsType[mismatch](err)
			if !wrong && !errors.Is(err, errCannotResume) {
				return err
			}
			if truncateErr := f.Truncate(0); truncateErr != nil || (wrong && !resumed) {
				return final{errors.Join(err, truncateErr)}
			}
			// The old part may be at fault, so it gets one try from the start.
		}
	})
}

func (c Client) transfer(ctx context.Context, d Download, f *os.File, address string, offset int64, validators map[string]string) (resumed bool, err error) {
	b, err := c.open(ctx, address, offset, validators[address])
	if err != nil {
		return false, err
	}
	defer b.close()
	if b.isHTML && !d.Want.IsSet() && !d.MayBeHTML {
		return false, final{errors.New("the server sent a web page, which is more likely an error than the file")}
	}
	clear(validators) // what is on disk is now this mirror's
	validators[address] = b.validator
	if err := f.Truncate(b.offset); err != nil {
		return false, final{err}
	}
	buf := make([]byte, 256<<10)
	told := time.Now()
	for done := b.offset; ; {
		n, err := b.Read(buf)
		if _, err := f.Write(buf[:n]); err != nil {
			return false, final{err}
		}
		done += int64(n)
		if time.Since(told) > progressEvery {
			event.Transferred(ctx, done, b.total)
			told = time.Now()
		}
		switch {
		case errors.Is(err, io.EOF):
			return b.offset > 0, nil
		case err != nil:
			return false, fmt.Errorf("after %d bytes: %w", done, err)
		case host.Stopping(ctx): // nothing has changed yet, and the next run resumes it
			return false, final{host.ErrStopped}
		}
	}
}

// mismatch is a download with the wrong checksum.
type mismatch struct{ error }

func (d Download) verify(f *os.File) error {
	got, err := Sum(d.Want.Algorithm, io.NewSectionReader(f, 0, 1<<62))
	if err == nil && got != d.Want {
		return mismatch{fmt.Errorf("its checksum is %s, not %s", got, d.Want)}
	}
	return err
}

// IsMismatch reports whether a download failed because what came had the wrong checksum.
func IsMismatch(err error) bool {
	_, wrong := errors.AsType[mismatch](err)
	return wrong
}
