package diag

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// Nearest returns the option that given is most likely a misspelling of, or "".
func Nearest(given string, options []string) string {
	// Two edits cover swapped letters. Any more, and "started" would pass for "stopped".
	best := ""
	bestDistance := min(len(given), 3+len(given)/12)
	for _, option := range options {
		distance := levenshtein.Distance(strings.ToLower(given), strings.ToLower(option), nil)
		if option != given && (distance < bestDistance || (distance == bestDistance && best != "" && option < best)) {
			best = option
			bestDistance = distance
		}
	}
	return best
}

// Suggest returns a "Did you mean" sentence with a space before it, or "" if nothing is close.
func Suggest(given string, options []string) string {
	switch best := Nearest(given, options); {
	case best == "":
		return ""
	case strings.Contains(best, `"`):
		return " Did you mean " + best + "?"
	default:
		return fmt.Sprintf(" Did you mean %q?", best)
	}
}

// Sentence turns a Go error into the detail of a diagnostic.
func Sentence(err error) string {
	text := err.Error()
	if strings.HasSuffix(text, "?") || strings.HasSuffix(text, ".") {
		return text
	}
	return text + "."
}

// NotAmong says that a name is none of the options. It suggests the nearest, or lists them if they are few.
func NotAmong(what, name string, options iter.Seq[string]) string {
	const maxListed = 12
	names := slices.Compact(slices.Sorted(options))
	listed := ""
	if len(names) > 0 && len(names) <= maxListed {
		listed = " There is: " + strings.Join(names, ", ") + "."
	}
	return fmt.Sprintf("%s %q.%s", what, name, cmp.Or(Suggest(name, names), listed))
}
