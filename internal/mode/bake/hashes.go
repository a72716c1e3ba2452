package bake

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// shadowBackup has the passwords as they were before the last change.
const shadowBackup = "/etc/shadow-"

// hashCopies are the other backups of the accounts, and PAM's lists of earlier passwords.
var hashCopies = []string{"/etc/shadow[.~_]*", "/etc/shadow-?*", "/etc/passwd[.~]*", "/var/backups/shadow*", "/var/backups/passwd*", "/etc/security/opasswd*"}

// isHash reports whether a field of /etc/shadow holds a password, locked or not.
func isHash(field string) bool {
	const desLength = 13
	return strings.Contains(field, "$") || len(strings.TrimLeft(field, "!*")) >= desLength
}

// planHashCopies takes the build users' hashes, earlier ones too, out of the files that keep copies.
func (l *logins) planHashCopies() {
	if len(l.users) == 0 {
		return
	}
	// The removal of a password writes this backup anew, with that password.
	hadHash := slices.ContainsFunc(l.users, func(name string) bool { return len(strings.TrimLeft(l.before[name].hash, "!*")) > 1 })
	if text, _ := os.ReadFile(shadowBackup); hadHash || l.withoutHashes(string(text)) != string(text) {
		l.steps = append(l.steps, remove(shadowBackup))
	}
	for _, pattern := range hashCopies {
		paths, _ := filepath.Glob(pattern) // the patterns are ours
		for _, path := range paths {
			l.planHashCopy(path)
		}
	}
}

func (l *logins) planHashCopy(path string) {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || l.declaresWhole(path) {
		return
	}
	text, err := os.ReadFile(path)
	kept := l.withoutHashes(string(text))
	isPacked := slices.Contains([]string{".gz", ".xz", ".zst", ".bz2"}, filepath.Ext(path))
	switch {
	case err != nil, isPacked:
		l.steps = append(l.steps, remove(path))
	case kept != string(text):
		l.steps = append(l.steps, step{summary: "remove the builder's passwords from " + path, do: func() error { return rewrite(path, kept) }})
	}
}

// withoutHashes leaves a build user's account with no password, and drops their line of opasswd.
func (l *logins) withoutHashes(text string) string {
	const opasswdFields = 4
	var kept strings.Builder
	for line := range strings.Lines(text) {
		fields := strings.Split(line, ":")
		if len(fields) > 2 && slices.Contains(l.users, fields[0]) {
			if len(fields) == opasswdFields {
				continue
			}
			if isHash(fields[1]) {
				fields[1] = "*"
			}
		}
		kept.WriteString(strings.Join(fields, ":"))
	}
	return kept.String()
}
