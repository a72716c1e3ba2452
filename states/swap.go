package states

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

const swapKind resource.Kind = "swap"

const (
	allSwap = "all"
	// swapTarget is masked to keep systemd from using swap that fstab does not list: a partition it finds, or zram.
	swapTarget = "/etc/systemd/system/swap.target"
)

// Swap space, now and in /etc/fstab; or none at all.
//
// A blank device is formatted, and one that holds anything else is an error, as for `filesystem`.
// `swap "all" { ensure = "absent" }` turns all swap off permanently: it also comments out fstab's
// entries and masks swap.target.
//
//	swap "/var/swapfile" {
//	  size = "32M"
//	}
type swap struct {
	// The path of a device or a file, `LABEL=…`, `UUID=…`, or `"all"`.
	Device string `arg:"device,label"`
	// With `"absent"`, it is turned off and taken out of fstab, and a swap file with a `size` is removed.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// Make it a file of this size, such as `"2G"`. A swap file of another size is made again, and the old one
	// stays in use until the new one is ready. On btrfs it is made without copy-on-write.
	Size resource.Size `arg:"size"`
	// Its priority; higher is used first. With -1, the kernel chooses.
	Priority *resource.Signed `arg:"priority"`
	overwriteArgs

	declared resource.Declared
}

var _ interface {
	resource.Validator
	resource.Related
	resource.Considerate
	resource.Implier
} = (*swap)(nil)

func (s *swap) Validate(resource.Known) error {
	switch {
	case s.Device == allSwap && s.Ensure != absent:
		return resource.BadArg("ensure", `for "all" it must be "absent"`)
	case s.Device != allSwap && !filepath.IsAbs(s.Device) && !deviceTag().MatchString(s.Device):
		return resource.BadArg("device", `it must be a whole path, LABEL=…, UUID=… or "all"`)
	case s.Priority != nil && (*s.Priority < -1 || *s.Priority > 32767):
		return resource.BadArg("priority", "it must be from -1 to 32767")
	case s.Size > 0 && (!filepath.IsAbs(s.Device) || strings.HasPrefix(s.Device, "/dev/")):
		return resource.BadArg("size", "only a swap file has one")
	}
	return plainText("device", s.Device, "")
}

func (s *swap) Relations(resource.Known) resource.Relations {
	r := editRelations(fstabPath, s.Ensure, swapKind.Named(s.Device))
	if filepath.IsAbs(s.Device) {
		r.Offers = []resource.Thing{resource.Path.Named(s.Device)}
		r.Needs = []resource.Need{{Thing: resource.Path.Named(s.Device), Why: "where it is"}}
	}
	all := swapKind.Named(allSwap)
	switch {
	case s.Device == allSwap:
		r.Bans = []resource.Ban{{Of: all, Covers: anything, Remedy: "Declare one of them only."}}
	case s.Ensure == present:
		r.Wants = append(wantPath(s.Device, s.Ensure), resource.Part{Of: all, Name: s.Device})
	}
	return r
}

func (s *swap) Manages(context.Context, *host.Reader) []resource.Managed {
	if s.Device == allSwap {
		return wholly(swapTarget)
	}
	if filepath.IsAbs(s.Device) {
		return wholly(s.Device)
	}
	return nil
}

func (s *swap) SetDeclared(declared resource.Declared) { s.declared = declared }

func (s *swap) Plan(ctx context.Context, h *host.Reader) ([]resource.Change, error) {
	active, err := activeSwaps(h)
	if err != nil {
		return nil, err
	}
	if s.Device == allSwap {
		return s.planNone(h, len(active) > 0)
	}
	if all, ok := s.declared.Claimant(swapKind.Named(allSwap)); ok && s.Ensure == present {
		return nil, fmt.Errorf("%s turns all swap off, so each would undo the other on every run", all.Address)
	}
	device := resolveDevice(ctx, h, s.Device)
	isOurs := func(e fstabEntry) bool { return e.kind == "swap" && resolveDevice(ctx, h, e.device) == device }
	priority, on := active[device]
	off := liveChange("turn off", "swapoff", device)
	var all steps
	if s.Ensure == absent {
		if on {
			all.then(off)
		}
		all.add(planFstab(h, isOurs, nil))
		all.add(s.planRemoval(ctx, h, device))
		return all.result()
	}

	making, err := s.planMaking(ctx, h, device, on)
	if err != nil {
		return nil, err
	}
	entry := fstabEntry{device: s.Device, path: "none", kind: "swap", options: "sw"}
	turnOn := []string{"swapon"}
	if s.hasPriority() {
		entry.options += ",pri=" + strconv.Itoa(int(*s.Priority))
		turnOn = append(turnOn, "--priority", strconv.Itoa(int(*s.Priority)))
	}
	on = on && making == nil // a new swap file turns the old one off
	if on && s.hasPriority() && priority != strconv.Itoa(int(*s.Priority)) {
		all.then(off)
		on = false
	}
	all.add(making, nil)
	if !on {
		all.then(liveChange("turn on", append(turnOn, device)...))
	}
	if mask, _ := h.Stat(swapTarget); mask.Target == os.DevNull { // without an answer there is no mask to lift
		all.add(planOwned(h, swapTarget, absent, "", 0))
	}
	all.add(planFstab(h, isOurs, &entry))
	return all.result()
}

// activeSwaps returns the priority of each swap in use.
func activeSwaps(h *host.Reader) (map[string]string, error) {
	if h.IsImage() {
		return nil, nil
	}
	table, err := readText(h, "/proc/swaps")
	active := map[string]string{}
	for line := range strings.Lines(table) {
		if f := strings.Fields(line); len(f) == 5 && strings.HasPrefix(f[0], "/") {
			active[unescapeField(f[0])] = f[4]
		}
	}
	return active, err
}

func isSwap(found []signature) bool {
	return slices.ContainsFunc(found, func(s signature) bool { return s.Type == "swap" })
}

// planMaking plans what it takes for there to be swap space on the device.
func (s *swap) planMaking(ctx context.Context, h *host.Reader, device string, on bool) ([]resource.Change, error) {
	if h.IsImage() && s.Size == 0 { // the device is only there on a machine that boots the image
		return nil, nil
	}
	if !filepath.IsAbs(device) {
		return nil, errors.New("no device has " + device)
	}
	have, err := h.Stat(device)
	switch {
	case err != nil:
		return nil, err
	case on && s.isRightSize(have):
		return nil, nil
	case !have.Exists() && s.Size == 0:
		return nil, fmt.Errorf("there is no device %s; for a swap file, give a size", device)
	}
	var found []signature
	sizeUnknown := have.Size < 0
	if have.Size >= probeSize || sizeUnknown || have.Kind == host.Special {
		found, err = probeDevice(ctx, h, device)
		if errors.Is(err, fs.ErrNotExist) { // so far, it is only in the plan
			return nil, fmt.Errorf("probe %s: %w", device, host.ErrPending)
		}
		if err != nil {
			return nil, err
		}
	}
	switch {
	case isSwap(found) && s.isRightSize(have) && (s.Size == 0 || !h.IsCopyOnWrite(device)):
		return nil, nil
	case have.Kind == host.File && have.Size > 0 && !isSwap(found) && !s.Force:
		return nil, fmt.Errorf("%s is a file that is not swap, so it is left alone; if it may be destroyed, set force = true", device)
	case s.Size == 0:
		change, err := s.planFormat(ctx, h, device, "swap", found, host.Tool("mkswap", device))
		return one(&change, err)
	}
	// It is written out in full, since the kernel refuses a swap file with holes, and is not backed up.
	zeros := &host.Content{Size: int64(s.Size), Open: func() (io.ReadCloser, error) {
		return io.NopCloser(io.LimitReader(zeroReader{}, int64(s.Size))), nil
	}}
	return []resource.Change{{Summary: "make a swap file of " + s.Size.String(), Apply: func(ctx context.Context, w *host.Writer) error {
		return errors.Join(w.MkdirAll(filepath.Dir(device)), w.WriteFile(ctx, device, host.Put{
			Content: zeros, InPlaceOnDisk: true, Attrs: host.Attrs{Mode: new(uint32(0o600))},
			Check: func(staged string) error {
				if err := runTool(ctx, w, "mkswap", staged); err != nil || !on {
					return err
				}
				return runTool(ctx, w, "swapoff", device)
			},
		}))
	}}}, nil
}

func (s *swap) hasPriority() bool { return s.Priority != nil && *s.Priority >= 0 }

func (s *swap) isRightSize(have host.Info) bool { return s.Size == 0 || have.Size == int64(s.Size) }

type zeroReader struct{}

func (zeroReader) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func (s *swap) planRemoval(ctx context.Context, h *host.Reader, device string) ([]resource.Change, error) {
	if s.Size == 0 {
		return nil, nil
	}
	if have, err := h.Stat(device); err != nil || have.Kind != host.File || have.Size < probeSize {
		return nil, err
	}
	if found, err := probeDevice(ctx, h, device); err != nil || !isSwap(found) {
		return nil, err
	}
	remove := func(_ context.Context, w *host.Writer) error { return w.Remove(device) }
	return []resource.Change{{Summary: "remove the swap file", Apply: remove}}, nil
}

func (s *swap) planNone(h *host.Reader, anyOn bool) ([]resource.Change, error) {
	mask, err := h.Stat(swapTarget)
	if err != nil {
		return nil, err
	}
	var all steps
	all.add(one(entry{path: swapTarget, label: swapTarget, parents: makeParents}.symlink(h, mask, os.DevNull)))
	all.add(editFstab(h, func(t *lines.Text) {
		for i, line := range t.Lines {
			if e, ok := parseFstabLine(line); ok && e.kind == "swap" {
				t.Lines[i] = "# " + line
			}
		}
	}))
	if anyOn {
		all.then(liveChange("turn all swap off", "swapoff", "--all"))
	}
	return all.result()
}
