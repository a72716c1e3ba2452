package states

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

const fstabPath = "/etc/fstab"

// fstabEntry is a line of fstab, with its escapes undone.
type fstabEntry struct {
	device, path, kind, options string
	dump, pass                  int
}

var octalEscape = lazy.Regexp(`\\[0-3][0-7]{2}`)

// unescapeField reads a field of fstab or /proc/swaps.
func unescapeField(field string) string {
	return octalEscape().ReplaceAllStringFunc(field, func(escape string) string {
		code, _ := strconv.ParseUint(escape[1:], 8, 8) // the pattern matches only valid numbers
		return string([]byte{byte(code)})
	})
}

// parseFstabLine reports false for a comment, or a line with too few fields.
func parseFstabLine(line string) (e fstabEntry, ok bool) {
	fields := strings.Fields(line)
	if len(fields) < 3 || strings.HasPrefix(fields[0], "#") {
		return e, false
	}
	e = fstabEntry{device: unescapeField(fields[0]), path: filepath.Clean(unescapeField(fields[1])), kind: fields[2], options: "defaults"}
	if len(fields) > 3 {
		e.options = unescapeField(fields[3])
	}
	// As for mount, a field that is not a number counts as 0.
	if len(fields) > 4 {
		e.dump, _ = strconv.Atoi(fields[4])
	}
	if len(fields) > 5 {
		e.pass, _ = strconv.Atoi(fields[5])
	}
	return e, true
}

func (e fstabEntry) String() string {
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`, "#", `\043`).Replace
	return fmt.Sprintf("%s %s %s %s %d %d", escape(e.device), escape(e.path), escape(e.kind), escape(e.options), e.dump, e.pass)
}

// findInFstab returns the first entry that matches.
func findInFstab(h *host.Reader, match func(fstabEntry) bool) (*fstabEntry, error) {
	text, err := readText(h, fstabPath)
	for line := range strings.Lines(text) {
		if e, ok := parseFstabLine(line); ok && match(e) {
			return &e, nil
		}
	}
	return nil, err
}

// planFstab makes want the one entry that matches, or for nil removes those that do.
func planFstab(h *host.Reader, match func(fstabEntry) bool, want *fstabEntry) ([]resource.Change, error) {
	return editFstab(h, func(t *lines.Text) {
		matches := func(line string) bool {
			e, ok := parseFstabLine(line)
			return ok && match(e)
		}
		switch i := slices.IndexFunc(t.Lines, matches); {
		case want == nil:
			t.Remove(matches)
		case i < 0:
			t.Append(want.String())
		default:
			line := t.Lines[i] // its own spacing stays, if it says the same
			if e, _ := parseFstabLine(line); e != *want {
				line = want.String()
			}
			t.Only(matches, line)
		}
	})
}

// editFstab plans an edit of fstab. The change also reloads systemd, which makes units of the entries.
func editFstab(h *host.Reader, change func(*lines.Text)) ([]resource.Change, error) {
	changes, err := edit{path: fstabPath, summary: "update " + fstabPath, create: true, rewrite: byLine(func(t *lines.Text) error {
		change(t)
		return nil
	})}.plan(h)
	for i := range changes {
		write := systemdWrite{apply: changes[i].Apply}
		changes[i].Apply = func(ctx context.Context, w *host.Writer) error { return write.Run(ctx, w, []resource.Batch{write})[0] }
	}
	return changes, err
}
