package journal

import (
	"maps"
	"slices"

	"trueup/internal/host"
)

// Attempt is a resource's last try, from its start until it is known to have succeeded. It is a stored format.
type Attempt struct {
	Address string `json:"address"`
	// Fingerprint recognises the resource after it is renamed.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Process is the command that it has started, as long as nobody has seen that end.
	Process *host.ProcessID `json:"process,omitempty"`
	// Receipt is the file in which that command's shell leaves its exit code, if it does.
	Receipt string `json:"receipt,omitempty"`
	// Guards are those whose word that the work is done cannot be taken, since it may rest on what this try left.
	Guards []Guard `json:"guards,omitempty"`
	// Failed means that it was seen to fail. Until then, Tries counts the starts in a row whose end was not seen.
	Failed bool `json:"failed,omitempty"`
	Tries  int  `json:"tries,omitempty"`
}

// Guard is the guards of one block.
type Guard struct {
	// Digest is a hash of what they ask.
	Digest string `json:"digest"`
	// Sizes are those of the files of `creates` after the failure, or -1 for what is no file.
	Sizes []int64 `json:"sizes,omitempty"`
}

// Attempts returns the tries that are not settled, by address.
func (j *Journal) Attempts() (all []Attempt) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, address := range slices.Sorted(maps.Keys(j.state.attempts)) {
		all = append(all, j.state.attempts[address])
	}
	return all
}

// SetAttempt records a try. A process does not outlive a power cut, so only what bears on guards must.
func (j *Journal) SetAttempt(a Attempt) error { return j.write(entry{Attempt: &a}, a.Guards != nil) }

// Settle forgets the try of the resource at an address, if there is one.
func (j *Journal) Settle(address string) error {
	attempt, open := j.Attempt(address)
	if !open {
		return nil
	}
	// Were this lost, a command that has succeeded would run again in spite of its guards.
	return j.write(entry{Settled: address}, attempt.Guards != nil)
}

// Attempt returns the try of the resource at an address, if it has one that is not settled.
func (j *Journal) Attempt(address string) (Attempt, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	a, open := j.state.attempts[address]
	return a, open
}
