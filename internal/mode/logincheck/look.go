package logincheck

import (
	"context"
	"maps"
	"os"
	"slices"

	"trueup/internal/host"
)

// Area is one of the things that a login depends on. Its values are stored, and shown to the user.
type Area string

// The areas.
const (
	AreaSSHD     Area = "sshd"
	AreaPAM      Area = "PAM"
	AreaSudo     Area = "sudo"
	AreaAccount  Area = "the account"
	AreaFirewall Area = "the firewall"
	AreaNetwork  Area = "the network"
)

// look is how all that a login depends on was at one time. It is a stored format.
type look struct {
	// These are set only in the first look, which says where the later ones look.
	Login  login        `json:"login,omitzero"`
	Places []place      `json:"places,omitempty"`
	SSHD   sshdSettings `json:"sshd,omitempty"`
	// Admitted means that sshd's files seemed to let the login in, and SudoersValid that visudo took sudo's.
	Admitted     bool `json:"admitted,omitempty"`
	SudoersValid bool `json:"sudoers_valid,omitempty"`
	// IsServed means that sshd's files, or its socket's, had the address that the login came to.
	IsServed bool `json:"served,omitempty"`
	// Keyholders are the local accounts that had one of the workstation's keys.
	Keyholders []string `json:"keyholders,omitempty"`
	HostKeys   []string `json:"host_keys,omitempty"`

	Files   map[string]file `json:"files"`
	Account account         `json:"account,omitzero"`
	// Active names those of the watched units that run.
	Active   []string `json:"active,omitempty"`
	Firewall firewall `json:"firewall,omitzero"`
	// Links has the machine's addresses and its default routes.
	Links []string `json:"links,omitempty"`
}

func firstLook(ctx context.Context, credentials Credentials) (*look, error) {
	h := host.NewReader()
	defer h.Close()
	l, err := ownLogin(ctx, h, credentials)
	if err != nil {
		return nil, err
	}
	first := &look{Login: l}
	if os.Geteuid() == 0 {
		first.SSHD, _ = readSSHD(ctx, h, l) // another server may be in its place
		first.Admitted = first.SSHD != nil && first.SSHD.refusal(h, l) == ""
		first.IsServed = readListens(ctx, h, first.SSHD).serve(l.Server)
		first.SudoersValid = l.ViaSudo && sudoersAreValid(ctx, h)
		first.Keyholders = first.SSHD.keyholders(h, l.Credentials)
		first.HostKeys = first.SSHD.hostKeys(h)
	}
	first.Places = placesOf(h, l, first.SSHD)
	first.fill(ctx, h, first)
	return first, nil
}

// again returns how the things of a first look are now.
func (first *look) again(ctx context.Context) *look {
	h := host.NewReader()
	defer h.Close()
	now := &look{}
	now.fill(ctx, h, first)
	return now
}

func (l *look) fill(ctx context.Context, h *host.Reader, first *look) {
	l.Files = readFiles(h, first.Places)
	if os.Geteuid() != 0 {
		return
	}
	l.Account = readAccount(h, first.Login.User.Name)
	l.Active = activeUnits(ctx, h)
	l.Firewall = readFirewall(ctx, h)
	l.Links = readLinks()
}

// changedPaths lists those that differ in a later look, with each directory before what is in it.
func (first *look) changedPaths(later *look) []string {
	paths := slices.Concat(slices.Collect(maps.Keys(first.Files)), slices.Collect(maps.Keys(later.Files)))
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return first.Files[path].isSame(later.Files[path]) })
}

// placeOf returns the place through which a path was found in either look.
func (first *look) placeOf(path string, later *look) place {
	if f, ok := first.Files[path]; ok {
		return first.Places[f.Place]
	}
	return first.Places[later.Files[path].Place]
}

// differences returns the areas that differ in a later look.
func (first *look) differences(later *look) []Area {
	var areas []Area
	for _, path := range first.changedPaths(later) {
		areas = append(areas, first.placeOf(path, later).Area)
	}
	if !first.Account.isSame(later.Account) {
		areas = append(areas, AreaAccount)
	}
	for _, unit := range watchedUnits() {
		if slices.Contains(first.Active, unit.name) != slices.Contains(later.Active, unit.name) {
			areas = append(areas, unit.area)
		}
	}
	if first.Firewall.planReturn(later.Firewall) != nil {
		areas = append(areas, AreaFirewall)
	}
	slices.Sort(areas)
	return slices.Compact(areas)
}
