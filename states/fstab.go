package states

import (
	"context"
	"fmt"
	"os"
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
		code, _ := strconv.ParseUint(escape[1:], 8, 8) // the pattern admits nothing else
		return string([]byte{byte(code)})
	})
}

func parseFstabLine(line string) (e fstabEntry, ok bool) {
	f := strings.Fields(line)
	if len(f) < 3 || strings.HasPrefix(f[0], "#") {
		return e, false
	}
	f = append(f, []string{"defaults", "0", "0"}[min(len(f)-3, 3):]...)
	e = fstabEntry{device: unescapeField(f[0]), path: filepath.Clean(unescapeField(f[1])), kind: f[2], options: unescapeField(f[3])}
	e.dump, _ = strconv.Atoi(f[4]) // mount too takes what is no number for 0
	e.pass, _ = strconv.Atoi(f[5])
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

// editFstab also reloads systemd, which makes units of the entries.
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

var deviceTag = lazy.Regexp(`^(UUID|LABEL|PARTUUID|PARTLABEL)="?(.*?)"?$`)

// resolveDevice returns the node that a path or a tag such as LABEL=data stands for. Whatever it
// cannot resolve, such as a server's share, comes back as it is.
func resolveDevice(ctx context.Context, h *host.Reader, device string) string {
	path := device
	if tag := deviceTag().FindStringSubmatch(device); tag != nil {
		path = "/dev/disk/by-" + strings.ToLower(tag[1]) + "/" + tag[2]
		if _, err := os.Stat(path); err != nil { // there is no udev, or it has yet to see the device
			found, _ := h.Output(ctx, host.Tool("blkid", "--cache-file=/dev/null", "--list-one", "--output=device", "--match-token", device))
			path = strings.TrimSpace(found)
		}
	}
	if resolved, found := resolvePath(h, path); found {
		return resolved
	}
	return device
}

// resolvePath follows the links in an absolute path, and reports whether it leads to anything.
func resolvePath(h *host.Reader, path string) (resolved string, found bool) {
	if !filepath.IsAbs(path) {
		return "", false
	}
	if !strings.HasPrefix(path, "/dev/") {
		if exists, err := h.Exists(path); err != nil || !exists {
			return "", false
		}
		if resolved, err := h.RealPath(path); err == nil {
			return resolved, true
		}
	}
	// Unlike the Reader, mount and swapon also follow a link that is not root's.
	resolved, err := filepath.EvalSymlinks(path)
	return resolved, err == nil
}
