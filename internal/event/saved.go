package event

// SavedPlan is one machine's plan, as it is kept for review. It holds no secret, and nothing to guess
// one from. Its JSON is a stored format.
type SavedPlan struct {
	// Host is the name that the user knows the machine by. Hostname is its own, and Machine a digest of its machine id.
	Host     string `json:"host"`
	Hostname string `json:"hostname"`
	Machine  string `json:"machine"`
	// Flags are those that bear on what a run does.
	Flags []string `json:"flags"`
	// Salt goes into every digest, so that those of two plans cannot be compared.
	Salt string `json:"salt"`
	// Key says which key the digests are made with, and KeyID tells that from any other.
	Key   KeySource `json:"key"`
	KeyID string    `json:"key_id,omitempty"`

	Summary Summary `json:"summary"`
	// Resources are those that change or may, in order.
	Resources []SavedResult `json:"resources"`
	Owed      []Owed        `json:"owed"`
	Warnings  []string      `json:"warnings,omitempty"`
}

// KeySource says where the key of a SavedPlan is.
type KeySource string

// The sources of a key. With NoKey, what is hidden has no digest.
const (
	NoKey      KeySource = "none"
	MachineKey KeySource = "machine"
	GivenKey   KeySource = "given"
)

// SavedResult is what a plan has in store for one resource.
type SavedResult struct {
	Address string `json:"address"`
	// Status is Changed or Deferred, or Skipped for a resource that runs only after a failure.
	Status  Status        `json:"status"`
	Reason  string        `json:"reason,omitempty"`
	Changes []SavedChange `json:"changes"`
	// Inputs has a Digest of each argument and of the sources, by its name.
	Inputs map[string]Digest `json:"inputs,omitempty"`
	// Premises has a Digest of all else that decides its work: guards, edges, how late values are computed, and what it finds.
	Premises map[string]Digest `json:"premises,omitempty"`
	// Command is what a command runs whose changes the plan cannot work out.
	Command string `json:"command,omitempty"`
	// Follows names an earlier change that may alter what this resource finds.
	Follows string `json:"follows,omitempty"`
}

// SavedChange is a change as it may be shown, with digests of the rest.
type SavedChange struct {
	Summary string `json:"summary"`
	Diff    string `json:"diff,omitempty"`
	Unshown
}

// Unshown stands for what the summary and the diff of a change leave out.
type Unshown struct {
	// Paths is of the paths that it alters, with the kind, mode and target of each.
	Paths Digest `json:"paths,omitempty"`
	// Content is of both sides of a diff that is not shown whole.
	Content Digest `json:"content,omitempty"`
}

// Digest is a hash in hexadecimal, or one of the words below.
type Digest string

const (
	// Unknown stands for a value that only an apply can know.
	Unknown Digest = "unknown"
	// Unbound stands for a hidden value in a plan that has no key.
	Unbound Digest = "unbound"
)

// Admits reports whether a value that now has the other digest may be the one that d was saved for.
func (d Digest) Admits(now Digest) bool { return d == now || d == Unknown || d == Unbound }
