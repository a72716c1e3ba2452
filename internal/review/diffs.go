package review

import (
	"strings"

	"trueup/internal/lang"
	"trueup/internal/lang/lazy"
)

// Among the lines of a diff, a note in brackets stands for what is left out.
var (
	hunkHeader = lazy.Regexp(`(?m)^@@ .*$`)
	sizeNote   = lazy.Regexp(`(?m)^\((binary|too large to show): .*\)$`)
	hiddenNote = lazy.Regexp(`(?m)^\(not everyone may read this file; .*\)$`)
	cutNote    = lazy.Regexp(`(?m)^\(\d+ more lines\)$`)
)

// IsWhole reports whether a diff leaves nothing out.
func IsWhole(diff string) bool {
	return !strings.Contains("\n"+diff, "\n(") && !strings.Contains(diff, lang.Redacted)
}

// WithoutSizes takes out of a diff what tells how long the hidden part of a file is.
func WithoutSizes(diff string) string {
	if IsWhole(diff) {
		return diff
	}
	diff = sizeNote().ReplaceAllString(diff, "($1)")
	if !hiddenNote().MatchString(diff) && !strings.Contains(diff, lang.Redacted) {
		return diff
	}
	diff = hiddenNote().ReplaceAllString(diff, "(not everyone may read this file; some lines are hidden)")
	diff = cutNote().ReplaceAllString(diff, "(more lines)")
	return hunkHeader().ReplaceAllString(diff, "@@")
}
