// Package mutants gives fuzz tests a corpus that is the same on every run, so that a plain go test
// covers more than their seeds and still cannot fail by chance.
package mutants

import (
	"hash/fnv"
	"math/rand/v2"
)

const (
	// marks are the characters that mean something to one parser or another.
	marks = "\x00\xff\r\n\t \"'\\{}[]()<>:,.-=#%$&*!|?~01"
	// maxSpan bounds how many bytes one edit replaces or copies.
	maxSpan = 8
)

// Of returns text itself, and then count others that differ from it by one to three random edits.
func Of(text string, count int) []string {
	seed := fnv.New64a()
	_, _ = seed.Write([]byte(text))
	random := rand.New(rand.NewPCG(seed.Sum64(), 1))
	all := []string{text}
	for range count {
		mutant := text
		for range 1 + random.IntN(3) {
			mutant = edit(random, mutant, text)
		}
		all = append(all, mutant)
	}
	return all
}

// edit replaces a short span of mutant, perhaps with a piece of the original text.
func edit(random *rand.Rand, mutant, original string) string {
	from := random.IntN(len(mutant) + 1)
	to := min(from+random.IntN(maxSpan), len(mutant))
	span := mutant[from:to]
	markAt := random.IntN(len(marks))
	mark := marks[markAt : markAt+1]
	pieceAt := random.IntN(len(original) + 1)
	piece := original[pieceAt:min(pieceAt+maxSpan, len(original))]

	replacements := []string{"", mark, mark + span, span + span, piece}
	return mutant[:from] + replacements[random.IntN(len(replacements))] + mutant[to:]
}
