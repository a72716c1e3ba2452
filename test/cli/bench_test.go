package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// BenchmarkUnchanged times the whole binary on states that are already applied: files in
// directories of twenty, each written out as a block of its own.
func BenchmarkUnchanged(b *testing.B) {
	for _, count := range []int{200, 2000, 20000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			dir := b.TempDir()
			var text strings.Builder
			for i := range count {
				if i%20 == 0 {
					fmt.Fprintf(&text, "directory \"d%d\" {}\n", i/20)
				} else {
					fmt.Fprintf(&text, "file \"d%d/f%d\" {\n  content = \"${fact.hostname} %d\\n\"\n  mode    = \"0644\"\n}\n", i/20, i, i)
				}
			}
			if err := os.WriteFile(filepath.Join(dir, "main.hcl"), []byte(text.String()), 0o644); err != nil {
				b.Fatal(err)
			}
			apply := func(flags ...string) {
				args := append([]string{"apply", dir, "--state-dir", filepath.Join(dir, "state")}, flags...)
				if out, err := exec.Command(filepath.Join(bin, "trueup"), args...).CombinedOutput(); err != nil {
					b.Fatalf("%v\n%s", err, out)
				}
			}
			apply()
			for b.Loop() {
				apply("--detailed-exitcode")
			}
		})
	}
}
