package ansible

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"trueup/internal/lang/lazy"
)

const (
	maxRange = 100_000
	letters  = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

var (
	bracketedWithPort = lazy.Regexp(`^\[(.+)\]:(\d+)$`)
	withPort          = lazy.Regexp(`^((?:[^:\[\]]|\[[^\]]*\])+):(\d+)$`)
)

// expand returns the hosts that a pattern stands for, and the port that it ends in, if any.
func expand(pattern string) (names []string, port string, err error) {
	match := bracketedWithPort().FindStringSubmatch(pattern)
	if match == nil {
		match = withPort().FindStringSubmatch(pattern)
	}
	if match != nil {
		pattern = match[1]
		port = cmp.Or(strings.TrimLeft(match[2], "0"), "0")
	}
	if pattern == "" || (strings.HasSuffix(pattern, ":") && !strings.HasSuffix(pattern, "::")) {
		return nil, "", errors.New("it needs a name, and a port after a colon")
	}
	names = []string{""}
	for {
		head, rest, hasRange := strings.Cut(pattern, "[")
		parts := []string{""}
		if hasRange {
			var bounds string
			var isClosed bool
			bounds, pattern, isClosed = strings.Cut(rest, "]")
			if !isClosed {
				return nil, "", errors.New("a range lacks its ]")
			}
			parts, err = sequence(bounds)
		}
		if err == nil && len(names)*len(parts) > maxRange {
			err = fmt.Errorf("it stands for more than %d hosts", maxRange)
		}
		if err != nil {
			return nil, "", err
		}
		names = product(names, head, parts)
		if !hasRange {
			return names, port, nil
		}
	}
}

func product(starts []string, middle string, ends []string) (all []string) {
	for _, start := range starts {
		for _, end := range ends {
			all = append(all, start+middle+end)
		}
	}
	return all
}

// sequence spells out begin:end or begin:end:step, of numbers or of letters. It stops once it is past maxRange.
func sequence(bounds string) (items []string, err error) {
	parts := strings.Split(bounds, ":")
	if len(parts) == 2 {
		parts = append(parts, "1")
	}
	invalid := errors.New("a range is begin:end or begin:end:step, of numbers or of letters")
	if len(parts) != 3 || parts[1] == "" {
		return nil, invalid
	}
	begin := cmp.Or(parts[0], "0")
	end := parts[1]
	step, err := strconv.ParseInt(parts[2], 10, 32)
	if err != nil || step < 1 {
		return nil, invalid
	}
	width := 0
	if len(begin) > 1 && begin[0] == '0' {
		width = len(begin)
		if len(end) != width {
			return nil, errors.New("a range that begins with 0 must end in as many digits")
		}
	}
	spell := func(i int64) string { return fmt.Sprintf("%0*d", width, i) }
	first, firstErr := strconv.ParseInt(begin, 10, 48)
	last, lastErr := strconv.ParseInt(end, 10, 48)
	switch {
	case len(begin+end) == 2 && strings.Contains(letters, begin) && strings.Contains(letters, end):
		first = int64(strings.Index(letters, begin))
		last = int64(strings.Index(letters, end))
		spell = func(i int64) string { return letters[i : i+1] }
	case firstErr != nil || lastErr != nil:
		return nil, invalid
	}
	if first > last {
		return nil, errors.New("a range must not end before it begins")
	}
	for i := first; i <= last && len(items) <= maxRange; i += step {
		items = append(items, spell(i))
	}
	return items, nil
}
