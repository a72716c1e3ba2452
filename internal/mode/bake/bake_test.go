package bake

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"trueup/engine"
	"trueup/internal/job"
)

func TestSealKeepsOnlyTheKeysThatTheStatesAdded(t *testing.T) {
	dir := t.TempDir()
	states := filepath.Join(dir, "main.hcl")
	b := &baker{buildKeys: map[string]string{}}
	err := os.WriteFile(states, []byte(`file "id_declared" {}`), 0o644)
	for name, now := range map[string]string{"authorized_keys": "builder\nadmin\n", "authorized_keys2": "builder\n", "id_rsa": "builder\n", "id_declared": "builder\n"} {
		b.buildKeys[filepath.Join(dir, name)] = "builder\n"
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(now), 0o600))
	}
	b.states, _ = engine.Load(job.NewSource(states))
	for _, s := range b.planKeys() {
		err = errors.Join(err, s.do())
	}
	left, _ := fs.Glob(os.DirFS(dir), "[ai]*")
	keys, _ := os.ReadFile(filepath.Join(dir, "authorized_keys"))
	if err != nil || !slices.Equal(left, []string{"authorized_keys", "id_declared"}) || string(keys) != "admin\n" {
		t.Errorf("%v are left, with the keys %q: %v", left, keys, err)
	}
}

func TestRotatedLogs(t *testing.T) {
	for name, want := range map[string]bool{"syslog.1": true, "syslog.2.gz": true, "messages-20260101": true, "syslog": false, "php8.2-fpm.log": false} {
		if rotatedLog().MatchString(name) != want {
			t.Errorf("whether %s is rotated is not %t", name, want)
		}
	}
}

func TestPackedByAnotherReleaseIsRefused(t *testing.T) {
	if _, err := unpack(strings.NewReader(`{"hello":{"protocol":1}}`+"\n"), t.TempDir()); !strings.Contains(fmt.Sprint(err), "another release") {
		t.Errorf("it gives %v", err)
	}
}
