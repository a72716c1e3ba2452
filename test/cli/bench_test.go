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
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// measure applies states with the whole binary, and returns how long that took, and its peak memory in MB.
func measure(b *testing.B, dir string, flags ...string) (time.Duration, float64) {
	b.Helper()
	cmd := exec.Command(filepath.Join(bin, "trueup"), append([]string{"apply", dir, "--state-dir", filepath.Join(dir, "state")}, flags...)...)
	began := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%.2000s", err, out)
	}
	return time.Since(began), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1000
}

func writeStates(b *testing.B, dir, text string) {
	b.Helper()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		b.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "main.hcl"), []byte(text), 0o644); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkUnchanged times states that are already applied, in three shapes and two sizes.
func BenchmarkUnchanged(b *testing.B) {
	for _, shape := range []struct {
		name  string
		small int
		block func(i, count int) string
	}{
		{"flat", 2000, func(i, _ int) string {
			if i%20 == 0 {
				return fmt.Sprintf("directory \"d%d\" {}\n", i/20)
			}
			return fmt.Sprintf("file \"d%d/f%d\" {\n  content = \"${fact.hostname} %[2]d\\n\"\n  mode = \"0644\"\n}\n", i/20, i)
		}},
		// Each requires the one below it, so the order is the reverse of the written one.
		{"chain", 2000, func(i, count int) string {
			if i == count-1 {
				return fmt.Sprintf("file \"f%d\" {}\n", i)
			}
			return fmt.Sprintf("file \"f%d\" {\n  content = \"%[1]d\\n\"\n  require = [file.f%d]\n}\n", i, i+1)
		}},
		{"modules", 200, func(i, _ int) string {
			return fmt.Sprintf("module \"m%d\" {\n  source = \"./site\"\n  name = \"m%[1]d\"\n}\n", i)
		}},
	} {
		for _, count := range []int{shape.small, 10 * shape.small} {
			b.Run(fmt.Sprint(shape.name, "-", count), func(b *testing.B) {
				dir := b.TempDir()
				var text strings.Builder
				for i := range count {
					text.WriteString(shape.block(i, count))
				}
				writeStates(b, dir, text.String())
				writeStates(b, filepath.Join(dir, "site"), siteModule)
				measure(b, dir)
				times := []time.Duration{}
				peak := 0.0
				for range 5 {
					took, memory := measure(b, dir, "--detailed-exitcode")
					times = append(times, took)
					peak = max(peak, memory)
				}
				slices.Sort(times)
				b.ReportMetric(float64(times[2].Nanoseconds()), "ns/op")
				b.ReportMetric(peak, "MB")
			})
		}
	}
}

const siteModule = `variable "name" { type = string }
directory "own" { path = "../${var.name}" }
file "pages" {
  for_each = toset(["a", "b", "c", "d"])
  path     = "../${var.name}/${each.key}"
  content  = var.name
}
`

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
			writeStates(b, dir, text)
			took, memory := measure(b, dir)
			b.ReportMetric(float64(took.Nanoseconds()), "ns/op")
			b.ReportMetric(memory, "MB")
		})
	}
}
