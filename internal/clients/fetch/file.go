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
	// Path is where it goes. If Want is set, what is there already is taken for the start of the file.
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
	t := &transfer{Download: d, client: c, file: f}
	return c.retry(ctx, d.URLs, func(address string) error { return t.from(ctx, address) })
}

// transfer is a Download in progress.
type transfer struct {
	Download
	client Client
	file   *os.File
	// source is the mirror that the bytes on disk came from in this run, and validator is how that
	// mirror identifies their version.
	source, validator string
}

// from gets the rest of the file from one mirror, and checks the whole.
func (t *transfer) from(ctx context.Context, address string) error {
	for {
		resumed, err := t.getRest(ctx, address)
		if err == nil && t.Want.IsSet() {
			err = t.verify(t.file)
		}
		if !IsMismatch(err) && !errors.Is(err, errCannotResume) {
			return err
		}
		if truncateErr := t.file.Truncate(0); truncateErr != nil {
			return final{errors.Join(err, truncateErr)}
		}
		if IsMismatch(err) && !resumed {
			return final{err}
		}
		// The old part may be at fault, so the mirror gets one try from the start.
	}
}

// getRest completes the file, and reports whether any of what was on disk has been kept.
func (t *transfer) getRest(ctx context.Context, address string) (resumed bool, err error) {
	offset, err := t.file.Seek(0, io.SeekEnd)
	if err != nil {
		return false, final{err}
	}
	validator := ""
	if address == t.source {
		validator = t.validator
	}
	if !t.Want.IsSet() && validator == "" {
		offset = 0 // nothing would show that the two parts belong together
	}
	b, err := t.client.open(ctx, address, offset, validator)
	if err != nil {
		return false, err
	}
	defer b.close()
	if b.isHTML && !t.Want.IsSet() && !t.MayBeHTML {
		return false, final{errors.New("the server sent a web page, which is more likely an error than the file")}
	}
	t.source = address
	t.validator = b.validator
	if err := t.file.Truncate(b.offset); err != nil {
		return false, final{err}
	}
	return b.offset > 0, b.appendTo(ctx, t.file)
}

// appendTo copies the body to the end of a file, and reports its progress.
func (b *body) appendTo(ctx context.Context, f *os.File) error {
	buf := make([]byte, 256<<10)
	told := time.Now()
	done := b.offset
	for {
		n, err := b.Read(buf)
		if _, err := f.Write(buf[:n]); err != nil {
			return final{err}
		}
		done += int64(n)
		if time.Since(told) > progressEvery {
			event.Transferred(ctx, done, b.total)
			told = time.Now()
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("after %d bytes: %w", done, err)
		case host.Stopping(ctx): // nothing has changed yet, and the next run resumes it
			return final{host.ErrStopped}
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
