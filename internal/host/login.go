package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// loginEnv returns the variables that a user's profile leaves in a login shell. There are none if
// that shell cannot be started, as for an account that has expired, or by anyone but root.
func (p processes) loginEnv(ctx context.Context, c Command) map[string]string {
	if !c.Login || os.Geteuid() != 0 {
		return nil
	}
	mark := rand.Text() // a profile may print something too
	list := "printf " + mark + "; /usr/bin/env -0; printf " + mark
	out, _ := p.Run(ctx, Command{Argv: []string{"su", "-s", cmp.Or(c.Shell, "/bin/sh"), "-", c.User, "-c", list}, Limit: 16 << 20})
	parts := strings.Split(out.Stdout, mark)
	if len(parts) != 3 {
		return nil
	}
	env := map[string]string{}
	for entry := range strings.SplitSeq(parts[1], "\x00") {
		if name, value, isSet := strings.Cut(entry, "="); isSet {
			env[name] = value
		}
	}
	return env
}

// withGroup returns a credential whose primary group is the named one. A nil credential is our own.
func (p processes) withGroup(ctx context.Context, credential *syscall.Credential, name string) (*syscall.Credential, error) {
	group, err := p.host.LookupGroup(ctx, name)
	if group == nil {
		return nil, cmp.Or(err, fmt.Errorf("group %s does not exist", name))
	}
	if credential == nil {
		credential = &syscall.Credential{Uid: uint32(os.Geteuid()), NoSetGroups: true}
	}
	credential.Gid = uint32(group.GID)
	return credential, nil
}
