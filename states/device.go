package states

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// probeSize is how much of a device's start must be readable. Anything smaller holds no file system or swap.
const probeSize = 64 << 10

// signature is something that wipefs recognises on a device.
type signature struct{ Type, Label, UUID string }

func (s signature) String() string {
	if s.Label == "" {
		return s.Type
	}
	return fmt.Sprintf("%s labelled %q", s.Type, s.Label)
}

// probeDevice lists every signature on a device. A blank one and one that cannot be read look alike
// to the tools, so it is read here first.
func probeDevice(ctx context.Context, h *host.Reader, device string) ([]signature, error) {
	if err := checkImageFile(h, device); err != nil {
		return nil, fmt.Errorf("probe the device: %w", err)
	}
	f, err := os.Open(device)
	if err != nil {
		return nil, fmt.Errorf("probe the device: %w", err)
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || (!info.Mode().IsRegular() && info.Mode().Type() != fs.ModeDevice) {
		return nil, errors.Join(err, fmt.Errorf("%s is not a block device or a file", device))
	}
	if _, err := io.CopyN(io.Discard, f, probeSize); err != nil {
		return nil, fmt.Errorf("probe %s: its start cannot be read: %w", device, err)
	}
	out, err := h.Output(ctx, host.Tool("wipefs", "--no-act", "--json", "--output", "TYPE,LABEL,UUID", device))
	if err != nil {
		return nil, fmt.Errorf("probe %s: %w", device, err)
	}
	if strings.TrimSpace(out) == "" {
		return nil, nil
	}
	var answer struct{ Signatures []signature }
	if err := json.Unmarshal([]byte(out), &answer); err != nil {
		return nil, fmt.Errorf("probe %s: %w", device, err)
	}
	return slices.Compact(answer.Signatures), nil
}

// checkImageFile keeps a plan from probing a file on the disk that an earlier change would remove,
// or fill with content that is not known yet.
func checkImageFile(h *host.Reader, device string) error {
	if strings.HasPrefix(device, "/dev/") {
		return nil
	}
	if found, err := h.Exists(device); err == nil && !found {
		return &fs.PathError{Op: "open", Path: device, Err: syscall.ENOENT}
	}
	path, found := resolvePath(h, device)
	if !found {
		return nil // opening it says why
	}
	info, err := h.Stat(path)
	if err != nil || info.Kind != host.File {
		return err
	}
	content, err := h.Content(path, info).Open()
	if err != nil {
		return err
	}
	return content.Close()
}

// overwriteArgs is the arguments that let a device be formatted although it is not blank.
type overwriteArgs struct {
	// Destroy whatever else is on the device. A device that is in use is still refused.
	Force bool `arg:"force" default:"false"`
	// Take a device without any signature for blank, even if it is not all zeros. A new encrypted volume needs this.
	OverwriteUnknown bool `arg:"overwrite_unknown" default:"false"`
}

// planFormat plans a command that formats a device. found is the signatures that the device has now.
func (o overwriteArgs) planFormat(
	ctx context.Context, h *host.Reader, device, what string, found []signature, format host.Command,
) (resource.Change, error) {
	if len(found) == 0 && !o.Force && !o.OverwriteUnknown {
		if err := checkBlank(ctx, h, device); err != nil {
			return resource.Change{}, err
		}
	}
	held := strings.Trim(fmt.Sprint(found), "[]")
	summary := "format as " + what
	if len(found) > 0 && !o.Force {
		return resource.Change{}, fmt.Errorf("%s holds %s, so it is not formatted; if that may be destroyed, set force = true", device, held)
	}
	if len(found) > 0 {
		summary += ", destroying " + held
	}
	return resource.Change{Summary: summary, Apply: func(ctx context.Context, w *host.Writer) error {
		if now, err := probeDevice(ctx, w.Reader, device); err != nil || !slices.Equal(now, found) {
			return errors.Join(err, fmt.Errorf("%s is no longer as it was planned for", device))
		}
		if len(found) > 0 { // without its own --force, wipefs refuses a device that is in use
			if err := runTool(ctx, w, "wipefs", "--all", device); err != nil {
				return err
			}
		}
		if _, err := w.Output(ctx, format); err != nil || !w.Has("udevadm") {
			return err
		}
		_ = runTool(ctx, w, "udevadm", "settle", "--timeout=30") // only so that its links are there sooner
		return nil
	}}, nil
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
