package resume

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"trueup/internal/job"
	"trueup/internal/statedir"
)

func TestLasting(t *testing.T) {
	for path, want := range map[string]bool{"/srv/states": true, "/tmpfiles": true, "/tmp": false, "/run/states": false, "/dev/fd/63": false} {
		if _, err := lasting(path); (err == nil) != want {
			t.Errorf("%s gives %v", path, err)
		}
	}
}

func TestALaterFormatIsRefusedAndKept(t *testing.T) {
	dir := statedir.Dir(t.TempDir())
	path := dir.Path(statedir.Resume, settingsName)
	if err := errors.Join(os.Mkdir(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(`{"format_version":2}`), 0o600)); err != nil {
		t.Fatal(err)
	}
	_, _, err := Take(dir)
	if _, statErr := os.Stat(path); !errors.Is(err, statedir.ErrLaterFormat) || statErr != nil {
		t.Errorf("taking it gives %v, and looking for it then %v", err, statErr)
	}
}

func TestARunDemandsItsSignersAfterTheBoot(t *testing.T) {
	t.Chdir("/etc")
	run := saved{Spec: job.Spec{Path: "https://example.com/states.git", SignedBy: []string{"passwd", "ssh-ed25519 AAAA"}}}
	path := filepath.Join(t.TempDir(), settingsName)
	err := errors.Join(run.anchorPaths(), statedir.Write(path, &run))
	var read saved
	if _, readErr := statedir.Read(path, &read); err != nil || readErr != nil || !slices.Equal(read.SignedBy, []string{"/etc/passwd", "ssh-ed25519 AAAA"}) {
		t.Errorf("they are %q: %v, %v", read.SignedBy, err, readErr)
	}
}
