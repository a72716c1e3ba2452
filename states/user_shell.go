package states

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// shellRefusesLogin reports whether the shell is there to keep the user out, which it does just as well if it is missing.
func (u *user) shellRefusesLogin() bool {
	return slices.Contains([]string{"nologin", "false", "true", "null", "nonexistent"}, filepath.Base(u.Shell))
}

// shellNeeds puts the user after what is likely to supply the shell.
func (u *user) shellNeeds() []resource.Need {
	if u.Shell == "" || u.Ensure == absent || !u.CheckShell || u.shellRefusesLogin() {
		return nil
	}
	return []resource.Need{
		{Thing: resource.Path.Named(filepath.Clean(u.Shell)), Why: "login shell", Weak: true},
		{Thing: resource.Package.Named(strings.TrimSuffix(filepath.Base(u.Shell), "-shell")), Why: "login shell", Weak: true},
	}
}

// missingShell checks a shell that the account is about to be given.
func (u *user) missingShell(h *host.Reader) ([]resource.Requirement, error) {
	if !u.CheckShell || u.shellRefusesLogin() {
		return nil, nil
	}
	path, found := resolvePath(h, u.Shell)
	if !found {
		return []resource.Requirement{missingPath(filepath.Clean(u.Shell),
			"the shell "+u.Shell+" does not exist, so "+u.Name+" could not log in; require its package, or set check_shell = false")}, nil
	}
	have, err := h.Stat(path)
	if err == nil && have.Exists() && (have.Kind != host.File || have.Mode&0o111 == 0) {
		err = fmt.Errorf("the shell %s is not an executable file, so %s could not log in", u.Shell, u.Name)
	}
	return nil, err
}
