package states

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// liveMount returns the topmost mount on path, with the kernel's view of its options, or nil.
func liveMount(h *host.Reader, path string) (top *fstabEntry, err error) {
	path, err = h.RealPath(path)
	if err != nil || h.IsImage() {
		return nil, err
	}
	table, err := h.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(table)) {
		if e, ok := parseFstabLine(line); ok && e.path == path && e.kind != "autofs" {
			top = &e
		}
	}
	return top, err
}

// deviceOf returns the node of the device that a path is on, which the kernel may list as /dev/root.
func deviceOf(path string) string {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return ""
	}
	device := uint64(st.Dev) //nolint:unconvert // its width differs between systems
	target, _ := filepath.EvalSymlinks(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(device), unix.Minor(device)))
	return "/dev/" + filepath.Base(target)
}

// oneOption matches up to a comma, except for one in quotes, as in an SELinux context.
var oneOption = lazy.Regexp(`(?:"[^"]*"|[^,])+`)

func splitOptions(options string) []string { return oneOption().FindAllString(options, -1) }

func isBind(options string) bool {
	return slices.ContainsFunc(splitOptions(options), func(o string) bool { return o == "bind" || o == "rbind" })
}

// mountFlags are the options that the kernel always shows when they are on, each with its opposite.
var mountFlags = [][2]string{
	{"ro", "rw"}, {"nosuid", "suid"}, {"nodev", "dev"}, {"noexec", "exec"}, {"sync", "async"}, {"noatime", "atime"}, {"nodiratime", "diratime"},
}

// flagStates returns, for each of mountFlags, the word that holds after the given options.
func flagStates(options string) []string {
	implied := map[string]string{"user": "noexec,nosuid,nodev", "users": "noexec,nosuid,nodev", "owner": "nosuid,nodev", "group": "nosuid,nodev"}
	states := make([]string, len(mountFlags))
	for i, pair := range mountFlags {
		states[i] = pair[1]
		for _, option := range splitOptions(options) {
			for word := range strings.SplitSeq(option+","+implied[option], ",") {
				if word == pair[0] || word == pair[1] {
					states[i] = word
				}
			}
		}
	}
	return states
}

// userspaceOptions are read by mount or systemd, and never reach the file system.
var userspaceOptions = []string{
	"defaults", "auto", "noauto", "nofail", "_netdev", "user", "users", "nouser", "owner", "group", "bind", "rbind", "loop",
}

// ownOptions returns the options of the file system itself, without the flags and what only fstab knows.
func ownOptions(options string) []string {
	own := slices.DeleteFunc(splitOptions(options), func(o string) bool {
		return slices.ContainsFunc(mountFlags, func(pair [2]string) bool { return o == pair[0] || o == pair[1] }) ||
			strings.HasPrefix(strings.ToLower(o), "x-") || strings.HasPrefix(o, "comment=") ||
			slices.Contains(userspaceOptions, o)
	})
	slices.Sort(own)
	return own
}

// optionDrift lists the reasons for a remount. A file system may show its own options in another form, or
// not at all, so those are compared with the line in fstab that it was mounted by.
func optionDrift(want, live string, listed *fstabEntry) (differences []string) {
	have := flagStates(live)
	for i, state := range flagStates(want) {
		// A bind mount has its source's flags, unless it names its own or did so before.
		named := slices.Contains(splitOptions(want), state) || (listed != nil && flagStates(listed.options)[i] != state)
		if state != have[i] && (named || !isBind(want)) {
			differences = append(differences, have[i]+" -> "+state)
		}
	}
	wantSize, declared := sizeIn(want)
	// tmpfs rounds up to a page, and hugetlbfs to a huge one.
	if liveSize, shown := sizeIn(live); declared && shown && (liveSize < wantSize || liveSize-wantSize >= 64<<10) {
		return append(differences, fmt.Sprintf("size %s -> %s", liveSize, wantSize))
	}
	own := ownOptions(want)
	if listed != nil && !slices.Equal(own, ownOptions(listed.options)) {
		differences = append(differences, listed.options+" -> "+want)
	} else if listed == nil && slices.ContainsFunc(own, func(o string) bool { return contradicted(o, live) }) {
		differences = append(differences, "to "+want)
	}
	return differences
}

// sizeIn returns the value of the last size option.
func sizeIn(options string) (size resource.Size, ok bool) {
	for _, option := range splitOptions(options) {
		if text, isSize := strings.CutPrefix(option, "size="); isSize {
			size, ok = resource.ParseSize(text)
		}
	}
	return size, ok
}

// contradicted reports whether the kernel shows another value for an option such as mode=0700.
func contradicted(option, live string) bool {
	name, value, _ := strings.Cut(option, "=")
	isNumber := strings.Trim(value, "0123456789") == ""
	if name == "size" || !isNumber {
		return false
	}
	return slices.ContainsFunc(splitOptions(live), func(shown string) bool {
		other, has := strings.CutPrefix(shown, name+"=")
		return has && strings.TrimLeft(other, "0") != strings.TrimLeft(value, "0")
	})
}

// remountOptions spells every flag out, since a remount may keep those that it is not told about.
func remountOptions(want string) string {
	options := slices.Concat([]string{"remount"}, flagStates(want), ownOptions(want))
	if !slices.ContainsFunc(options, func(o string) bool { return o == "noatime" || o == "strictatime" }) {
		options = append(options, "relatime")
	}
	if isBind(want) {
		options = append(options, "bind")
	}
	return strings.Join(options, ",")
}
