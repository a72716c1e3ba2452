package states

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/test/programs"
)

// planReader returns the Reader of a plan that has listed the given changes, on a machine without programs.
func planReader(t *testing.T, changes map[string]host.Planned) *host.Reader {
	t.Helper()
	forecast := &host.Forecast{}
	for path, change := range changes {
		forecast.Expect(path, change)
	}
	return host.Machine{Forecast: forecast, Programs: programs.New(t)}.NewReader()
}

func TestAPlanSeesTheLinksOfAUnit(t *testing.T) {
	const unit = adminUnitDir + "/trueup-test.service"
	const link = adminUnitDir + "/trueup-test.target.wants/trueup-test.service"
	h := planReader(t, map[string]host.Planned{link: {Kind: host.Symlink, Target: unit}})
	if got := linksTo(h, unit); !slices.Equal(got, []string{link}) {
		t.Errorf("the links are %q, want the planned one", got)
	}
}

func TestAPlanSeesWhatIsToBeMounted(t *testing.T) {
	dir := t.TempDir()
	made := filepath.Join(dir, "made")
	link := filepath.Join(dir, "link")
	removed := filepath.Join(dir, "removed")
	if err := os.WriteFile(removed, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	h := planReader(t, map[string]host.Planned{
		made:    {Kind: host.File},
		link:    {Kind: host.Symlink, Target: made},
		removed: {Kind: host.Absent},
	})
	if got := resolveDevice(t.Context(), h, link); got != made {
		t.Errorf("the link leads to %s, want %s", got, made)
	}
	for device, wantMissing := range map[string]bool{made: false, link: false, removed: true, "//server/share": false, "tmpfs": false} {
		if got := (&mount{Device: device}).missingDevice(t.Context(), h); (got != nil) != wantMissing {
			t.Errorf("%s: missing is %v", device, got)
		}
	}
	for device, want := range map[string]error{made: host.ErrPending, link: host.ErrPending, removed: fs.ErrNotExist} {
		if _, err := probeDevice(t.Context(), h, device); !errors.Is(err, want) {
			t.Errorf("probing %s gives %v, want %v", device, err, want)
		}
	}
}

func TestUnknownContentReachesTheEngine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	h := planReader(t, map[string]host.Planned{
		path: {Kind: host.File}, fstabPath: {Kind: host.File}, hostsPath: {Kind: host.File}, timezonePath: {Kind: host.File},
	})
	line := &fileLine{Ensure: present, Line: new("a")}
	line.Path = path
	for _, r := range []resource.Resource{
		line,
		&mount{Path: path, Ensure: absent},
		&swap{Device: path, Ensure: present, declared: nothingDeclared{}},
		&filesystem{Device: path, Type: "ext4"},
		&hostEntry{Name: "a", Ensure: absent},
		&timezone{Name: "Etc/UTC"},
	} {
		if _, err := r.Plan(t.Context(), h); !errors.Is(err, host.ErrPending) {
			t.Errorf("planning a %T gives %v, want host.ErrPending", r, err)
		}
	}
}

type nothingDeclared struct{ resource.Declared }

func (nothingDeclared) Claimant(resource.Thing) (resource.Claimant, bool) {
	return resource.Claimant{}, false
}
