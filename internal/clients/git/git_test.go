package git

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"trueup/internal/host"
)

func TestTransferLastsAsLongAsItsProgress(t *testing.T) {
	const steps = "for i in $(seq 25); do %s; sleep 0.1; done"
	for name, test := range map[string]struct {
		script string
		stalls bool
	}{
		"silent":          {script: "sleep 600", stalls: true},
		"silent later":    {script: "echo begun; echo >.git/pack; sleep 600", stalls: true},
		"prints":          {script: strings.Replace(steps, "%s", "echo $i >&2", 1)},
		"writes silently": {script: strings.Replace(steps, "%s", "echo $i >>.git/pack", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			if err := os.Mkdir(filepath.Join(dir, ".git"), 0o755); err != nil {
				t.Fatal(err)
			}
			h := host.NewReader()
			defer h.Close()
			err := Transfer(t.Context(), h, host.Command{Script: test.script, Dir: dir}, 2*time.Second)
			if errors.Is(err, ErrStalled) != test.stalls || (err != nil && !test.stalls) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestErrorsHaveNoProgress(t *testing.T) {
	output := "remote: Counting objects:  50% (1/2)\rReceiving objects: 100% (2/2), done.\nremote: Total 2 (delta 0)\nfatal: early EOF\n"
	if got := withoutProgress(output); got != "fatal: early EOF" {
		t.Errorf("got %q", got)
	}
}
