package resource

// Secrecy tells a type which of its arguments hold a secret. A type that writes its arguments into
// files embeds it, and it is filled in as they are set.
type Secrecy struct {
	reasons map[string]string
}

// secrecyHolder is a resource that embeds Secrecy.
type secrecyHolder interface {
	noteSecrecy(arg string, from Origin)
}

func (s *Secrecy) noteSecrecy(arg string, from Origin) {
	if !from.Sensitive && from.PrivateFile == "" {
		return
	}
	if s.reasons == nil {
		s.reasons = map[string]string{}
	}
	s.reasons[arg] = HoldsSensitive
	if !from.Sensitive {
		s.reasons[arg] = CopiedFromPrivate(from.PrivateFile)
	}
}

// WhySecret says why a file that holds the named arguments is a secret, or returns "" if it is none.
func (s *Secrecy) WhySecret(args ...string) string {
	for _, arg := range args {
		if why := s.reasons[arg]; why != "" {
			return why
		}
	}
	return ""
}

// HasSecret reports whether any argument holds one.
func (s *Secrecy) HasSecret() bool { return len(s.reasons) > 0 }

// The reasons for which a file is a secret, worded to follow "since".
const (
	HoldsSensitive  = "it holds a sensitive value"
	MarkedSensitive = "it is marked sensitive"
)

// CopiedFromPrivate is the reason for a file that is made of a private one.
func CopiedFromPrivate(path string) string { return "its source " + path + " is private" }

// SecretKeeper is a resource with files that hold a secret although they are not among its claims, or
// although none of its arguments is sensitive.
type SecretKeeper interface {
	// SecretFiles is asked after Plan, and lists them whether or not they change.
	SecretFiles() []string
}

// SecretWriter is a resource whose Plan may fail with an ExposedError. The engine finds those before
// the first change.
type SecretWriter interface {
	// MayExposeSecret reports whether it has a secret to write, and no mode for it.
	MayExposeSecret() bool
}

// ExposedError refuses to write a secret into a file that everyone may read.
type ExposedError struct {
	Path string
	// Why says why the content is a secret, and Advice what to do.
	Why, Advice string
}

func (e *ExposedError) Error() string {
	return "everyone may read " + e.Path + ", so it is not written, since " + e.Why + "; " + e.Advice
}
