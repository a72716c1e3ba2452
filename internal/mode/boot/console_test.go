package boot

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAConsoleThatNobodyReadsIsGivenUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "console")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	idle, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer idle.Close()
	if err := writeConsole(t.Context(), path, "short"); err != nil {
		t.Errorf("a console with room gives %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := writeConsole(ctx, path, strings.Repeat("x", 2<<20)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a full console gives %v", err)
	}
}
