package states

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// rehearsal unmounts its first argument, runs the rest, and unmounts that too, so that no FUSE daemon
// is left. It keeps out of mount's records, which all namespaces share.
const rehearsal = `target=$1; shift
umount --lazy --no-mtab --internal-only -- "$target" && "$@" --no-mtab || exit
umount --lazy --no-mtab --internal-only -- "$target"`

// planReplacement plans the change from one mount to another, so that one which cannot be made leaves the old in place.
func (m *mount) planReplacement(ctx context.Context, h *host.Reader, live *fstabEntry) []resource.Change {
	device := resolveDevice(ctx, h, m.Device)
	sameDevice := !isBind(m.entry().options) && filepath.IsAbs(device) && m.showsDevice(h, live, device)

	unmount := m.planUnmount(live)
	giveUp := unmount.Apply
	unmount.Apply = func(ctx context.Context, w *host.Writer) error {
		err := runTool(ctx, w, slices.Concat(
			[]string{"unshare", "--mount", "--propagation", "private", "/bin/sh", "-c", rehearsal, "mount", m.Path}, mountCommand(m.entry()))...)
		// A device cannot be mounted as two types at once, so that can only be tried for real.
		untried := err != nil && sameDevice && strings.Contains(err.Error(), "already mounted")
		if err != nil && !untried {
			return fmt.Errorf("%s cannot be mounted as declared, so %s (%s) stays: %w", m.Device, live.device, live.kind, err)
		}
		return giveUp(ctx, w)
	}
	if !m.isKnownType(ctx, h) {
		unmount.DeferReason = "this fails unless the kernel has the type " + m.Type + " by then"
	}

	mount := m.planMount(ctx, h)
	mount.Apply = func(ctx context.Context, w *host.Writer) error {
		err := m.mountNow(ctx, w)
		if err == nil || !sameDevice {
			return err
		}
		old := fstabEntry{device: device, path: m.Path, kind: live.kind, options: live.options}
		if failed := runTool(context.WithoutCancel(ctx), w, mountCommand(old)...); failed != nil {
			return errors.Join(err, fmt.Errorf("mount it again as %s: %w", live.kind, failed))
		}
		return fmt.Errorf("%s cannot be mounted as declared, so it is mounted as %s again: %w", m.Device, live.kind, err)
	}
	return []resource.Change{unmount, mount}
}

// isKnownType reports whether the kernel, one of its modules or a helper of mount has the type.
func (m *mount) isKnownType(ctx context.Context, h *host.Reader) bool {
	kind, _, _ := strings.Cut(m.Type, ".")
	listed, _ := readText(h, "/proc/filesystems") // without it, the other ways are tried
	if kind == "auto" || isBind(m.entry().options) || slices.Contains(strings.Fields(listed), kind) || h.Has("mount."+kind) {
		return true
	}
	_, err := h.Output(ctx, host.Tool("modprobe", "--dry-run", "--", "fs-"+kind))
	return err == nil
}
