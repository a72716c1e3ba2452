package states

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// patchArgs is a patch for one file.
type patchArgs struct {
	Text    string   `arg:"text,required"`
	Options []string `arg:"options"`
}

// apply has the program patch make a new text from a copy. A text that has the patch already stays as it is.
func (p *patchArgs) apply(ctx context.Context, h *host.Reader, text string) (string, error) {
	if !h.Has("patch") {
		return "", &resource.CannotLookError{Err: errors.New("the program patch is not installed")}
	}
	dir, err := os.MkdirTemp("", "trueup-patch")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }() // it is only scratch
	if err := os.WriteFile(filepath.Join(dir, "old"), []byte(text), 0o600); err != nil {
		return "", err
	}
	run := func(how ...string) (host.Outcome, error) {
		cmd := host.Tool(slices.Concat([]string{"patch", "--reject-file=-"}, how, p.Options, []string{"old"})...)
		cmd.Dir = dir
		cmd.Stdin = p.Text
		return h.Run(ctx, cmd)
	}
	forward, err := run("--forward", "--batch", "--output=new")
	if err != nil {
		return "", err
	}
	if forward.Code == 0 {
		patched, err := os.ReadFile(filepath.Join(dir, "new"))
		return string(patched), err
	}
	if reverse, err := run("--reverse", "--force", "--dry-run"); err != nil || reverse.Code == 0 {
		return text, err
	}
	return "", forward.Err("patch")
}
