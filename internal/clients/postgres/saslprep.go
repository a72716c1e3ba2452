package postgres

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// saslprep prepares a password for SCRAM as PostgreSQL does. That differs from RFC 4013 in two ways: the
// checks look at the text before it is normalised, and a password that fails them is used as it is.
func saslprep(password string) string {
	if !utf8.ValidString(password) {
		return password
	}
	mapped := strings.Map(func(c rune) rune {
		switch {
		case spaces.has(c):
			return ' '
		case ignored.has(c):
			return -1
		}
		return c
	}, password)
	if mapped == "" || strings.ContainsFunc(mapped, func(c rune) bool { return !allowed.has(c) }) {
		return password
	}
	if strings.ContainsFunc(mapped, rightToLeft.has) {
		first, _ := utf8.DecodeRuneInString(mapped)
		last, _ := utf8.DecodeLastRuneInString(mapped)
		if strings.ContainsFunc(mapped, leftToRight.has) || !rightToLeft.has(first) || !rightToLeft.has(last) {
			return password
		}
	}
	return norm.NFKC.String(mapped)
}

// ranges is a set of characters: the first and the last of each range, in order.
type ranges []rune

func (r ranges) has(c rune) bool {
	i, isBound := slices.BinarySearch(r, c)
	return isBound || i%2 == 1
}
