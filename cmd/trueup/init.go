package main

import (
	"bytes"
	"crypto/rand"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

//go:embed all:starter
var starter embed.FS

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Start a project: states, a template and an inventory",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := filepath.Clean(argOr(args, 0, "."))
			files, _ := fs.Sub(starter, "starter") // it is embedded
			ours, _ := fs.Glob(files, "*")         // the pattern is valid
			theirs, err := os.ReadDir(dir)
			if err != nil && !os.IsNotExist(err) {
				return err
			}
			for _, entry := range theirs {
				for _, name := range ours {
					if entry.Name() == name || filepath.Ext(entry.Name()) == ".hcl" {
						return fmt.Errorf("there is a %s already; name a new directory", filepath.Join(dir, entry.Name()))
					}
				}
			}
			if err := os.CopyFS(dir, files); err != nil {
				return err
			}
			if err := nameStates(dir); err != nil {
				return err
			}
			return say(fmt.Sprintf("Wrote main.hcl, motd.tmpl, inventory.hcl and .trueupignore to %s. See what they would do with: trueup plan %[1]s\n", dir))
		},
	}
}

// nameStates gives the starter's states a name that no other project has, although many share that of their directory.
func nameStates(dir string) error {
	path := filepath.Join(dir, "main.hcl")
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	name := "site-" + strings.ToLower(rand.Text()[:10])
	return os.WriteFile(path, bytes.Replace(text, []byte(`"site"`), []byte(`"`+name+`"`), 1), 0o644)
}
