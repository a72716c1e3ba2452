package bake

import (
	"os"
	"path/filepath"
	"strings"

	"trueup/internal/host"
	"trueup/internal/lang/lazy"
)

// histories are where in a home shells and other programs keep what was typed.
var histories = []string{".*_history", ".history", ".zhistory", ".histfile", ".local/share/fish/fish_history*", ".lesshst", ".viminf?"}

// copySuffix is what programs add to the name of a history while they save or rotate it.
var copySuffix = lazy.Regexp(`(~|[-.](\d+|tmp|new|old|bak|gz))+$`)

func (l *logins) planHistories(a *account) {
	for _, pattern := range histories {
		dir := filepath.Join(a.Home, filepath.Dir(pattern))
		entries, _ := os.ReadDir(dir) // few homes have all of them
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			matches, _ := filepath.Match(filepath.Base(pattern), copySuffix().ReplaceAllString(entry.Name(), "")) // the patterns are ours
			switch {
			case !matches:
			case entry.Type() == os.ModeSymlink:
				l.planLinkedHistory(a, path)
			case entry.Type().IsRegular() && !l.touches(path):
				l.steps = append(l.steps, remove(path))
			}
		}
	}
}

// planLinkedHistory empties the file behind a link, so that the link goes on working. A user's own
// link is followed only to a file of that user's.
func (l *logins) planLinkedHistory(a *account, link string) {
	target, err := filepath.EvalSymlinks(link)
	if err != nil || l.touches(target) {
		return
	}
	h := host.NewReader()
	defer h.Close()
	steps := empty(target)
	_, untrusted := h.RealPath(link)
	if info, err := h.Stat(target); untrusted != nil && (err != nil || info.UID != a.UID) {
		if steps != nil {
			l.left = append(l.left, wayIn{what: "the history behind " + link, remedy: "It leads to " + target + ", which is another user's. Empty that file, or remove the link."})
		}
		return
	}
	l.steps = append(l.steps, steps...)
	entries, _ := os.ReadDir(filepath.Dir(target)) // the target was found in it
	for _, entry := range entries {
		path := filepath.Join(filepath.Dir(target), entry.Name())
		suffix, isBeside := strings.CutPrefix(path, target)
		if !isBeside || suffix == "" || copySuffix().FindString(suffix) != suffix || !entry.Type().IsRegular() || l.touches(path) {
			continue
		}
		if info, err := h.Stat(path); err == nil && (untrusted == nil || info.UID == a.UID) {
			l.steps = append(l.steps, remove(path))
		}
	}
}
