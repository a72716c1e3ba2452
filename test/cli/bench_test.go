package cli

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// cost is what one run of the whole binary takes. Memory is its peak, in MB.
type cost struct {
	time   time.Duration
	memory float64
}

// measure runs a command in dir, which also has the state directory.
func measure(b *testing.B, dir string, args ...string) cost {
	b.Helper()
	cmd := exec.Command(filepath.Join(bin, "trueup"), args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "TRUEUP_STATE_DIR="+filepath.Join(dir, "state"))
	var said strings.Builder
	cmd.Stderr = &said
	began := time.Now()
	if err := cmd.Run(); err != nil {
		b.Fatalf("trueup %s: %v\n%.2000s", args, err, said.String())
	}
	return cost{time: time.Since(began), memory: float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1000}
}

func (c cost) report(b *testing.B) {
	b.ReportMetric(float64(c.time.Nanoseconds()), "ns/op")
	b.ReportMetric(c.memory, "MB")
}

func write(b *testing.B, dir, name, text string) {
	b.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		b.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkLargeFile measures the memory that it takes to copy a file of 2 GB, and to download it.
func BenchmarkLargeFile(b *testing.B) {
	large, err := os.Create(filepath.Join(b.TempDir(), "large"))
	if err != nil {
		b.Fatal(err)
	}
	defer large.Close()
	sum := sha256.New()
	if err := large.Truncate(2e9); err != nil {
		b.Fatal(err)
	}
	if _, err := io.Copy(sum, large); err != nil {
		b.Fatal(err)
	}
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(large.Name()))))
	defer server.Close()
	for name, text := range map[string]string{
		"copy":     fmt.Sprintf("file \"out\" { source = %q }\n", large.Name()),
		"download": fmt.Sprintf("download \"out\" {\n  url = \"%s/large\"\n  checksum = \"sha256:%x\"\n}\n", server.URL, sum.Sum(nil)),
	} {
		b.Run(name, func(b *testing.B) {
			dir := b.TempDir()
			write(b, dir, "main.hcl", text)
			measure(b, dir, "apply").report(b)
		})
	}
}
