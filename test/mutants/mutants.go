// Package mutants gives fuzz tests a corpus that is the same on every run, so that a plain go test
// covers more than their seeds and still cannot fail by chance.
package mutants

import (
	"hash/fnv"
	"math/rand/v2"
)

const marks = "\x00\xff\r\n\t \"'\\{}[]()<>:,.-=#%$&*!|?~01"

// Of returns a text, and so many others that differ from it by a few random edits.
func Of(text string, count int) []string {
	seed := fnv.New64a()
	_, _ = seed.Write([]byte(text))
	random := rand.New(rand.NewPCG(seed.Sum64(), 1))
	all := []string{text}
	for range count {
		mutant := text
		for range 1 + random.IntN(3) {
			from := random.IntN(len(mutant) + 1)
			to := min(from+random.IntN(8), len(mutant))
			mark := random.IntN(len(marks))
			other := random.IntN(len(text) + 1)
			with := []string{"", marks[mark : mark+1], marks[mark:mark+1] + mutant[from:to], mutant[from:to] + mutant[from:to], text[other:min(other+8, len(text))]}
			mutant = mutant[:from] + with[random.IntN(len(with))] + mutant[to:]
		}
		all = append(all, mutant)
	}
	return all
}
