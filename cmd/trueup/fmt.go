package main

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/internal/host"
	"trueup/internal/ui/report"
)

func fmtCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fmt [PATH...]",
		Short: "Rewrite .hcl files in the canonical layout, and list those that changed",
	}
	var (
		check     = cmd.Flags().Bool("check", false, "rewrite nothing, and fail if any file would change")
		diff      = cmd.Flags().Bool("diff", false, "show the changes")
		recursive = cmd.Flags().BoolP("recursive", "r", false, "go into subdirectories too")
	)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			args = []string{"."}
		}
		files, err := stateFiles(args, *recursive)
		if err != nil {
			return err
		}
		var outcome error
		for _, file := range files {
			before, after, diags := engine.Format(file)
			if err := diagnose(diags); err != nil {
				outcome = err
				continue
			}
			if bytes.Equal(before, after) {
				continue
			}
			text := file + "\n"
			if *diff {
				text += report.StyleFor(os.Stdout).Diff("", udiff.Unified(file, file, string(before), string(after)))
			}
			if *check {
				outcome = exitFailure
			} else if err := rewrite(file, after); err != nil {
				return err
			}
			if err := say(text); err != nil {
				return err
			}
		}
		return outcome
	}
	return cmd
}

func stateFiles(paths []string, recursive bool) ([]string, error) {
	var files []string
	for _, root := range paths {
		if info, err := os.Stat(root); err != nil {
			return nil, err
		} else if !info.IsDir() {
			files = append(files, root)
			continue
		}
		err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || path == ".":
				return err
			case entry.IsDir() && (!recursive || strings.HasPrefix(entry.Name(), ".")):
				return fs.SkipDir
			case !entry.IsDir() && engine.IsStateFile(entry.Name()):
				files = append(files, filepath.Join(root, path))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// rewrite replaces a file whole. The user named it, so links on the way are theirs to follow.
func rewrite(path string, content []byte) error {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return err
	}
	return host.WriteWhole(path, host.Put{Content: host.Bytes(content)})
}
