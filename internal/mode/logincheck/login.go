package logincheck

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"trueup/internal/host"
)

// Credentials are what a workstation logs in with. Its JSON is a stored format.
type Credentials struct {
	// Keys are the public keys that its ssh offers, in base64, and the authorities and principals of its certificates.
	Keys []string `json:"keys,omitempty"`
	// HasMore means that it has keys which cannot be listed, so that any may be its own.
	HasMore bool `json:"has_more,omitempty"`
	// UsesPassword means that sudo is given the account's password.
	UsesPassword bool `json:"uses_password,omitempty"`
}

// login is how this process has come to the host.
type login struct {
	Credentials
	User host.User `json:"user"`
	// Groups has the name of each of the user's groups.
	Groups  []string `json:"groups"`
	ViaSudo bool     `json:"via_sudo,omitempty"`
	// Client is the address that it came from, and Port the one that it came to. They are unset if sshd has not told.
	Client string `json:"client,omitempty"`
	Port   int    `json:"port,omitempty"`
}

func ownLogin(ctx context.Context, h *host.Reader, credentials Credentials) (login, error) {
	l := login{Credentials: credentials}
	name := strconv.Itoa(os.Geteuid())
	if os.Geteuid() == 0 {
		name = cmp.Or(os.Getenv("SUDO_USER"), name)
	}
	user, err := h.LookupUser(ctx, name)
	if user == nil {
		return l, cmp.Or(err, fmt.Errorf("the account %s cannot be found", name))
	}
	l.User = *user
	l.ViaSudo = user.UID != os.Geteuid()
	out, err := h.Run(ctx, host.Tool("id", "-Gn", "--", user.Name)) // it fails for a group without a name, and lists the rest
	l.Groups = strings.Fields(out.Stdout)
	const client, port = 0, 3
	if fields := strings.Fields(host.InheritedVariable("SSH_CONNECTION")); len(fields) > port {
		l.Client = fields[client]
		l.Port, _ = strconv.Atoi(fields[port]) // then it is not known
	}
	return l, err
}
