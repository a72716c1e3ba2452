package logincheck

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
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
	// Client is where it came from, and Server where it came to. They are zero if sshd has not told.
	Client netip.AddrPort `json:"client,omitzero"`
	Server netip.AddrPort `json:"server,omitzero"`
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
	l.Client, l.Server = ownConnection()
	return l, err
}

func ownConnection() (client, server netip.AddrPort) {
	if fields := strings.Fields(host.InheritedVariable("SSH_CONNECTION")); len(fields) == 4 {
		client, _ = netip.ParseAddrPort(net.JoinHostPort(fields[0], fields[1])) // then it is not known
		server, _ = netip.ParseAddrPort(net.JoinHostPort(fields[2], fields[3]))
	}
	return client, server
}
