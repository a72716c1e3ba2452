package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"trueup/engine"
	"trueup/modules"
)

func ejectCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "eject builtin/NAME DIR",
		Short: "Copy a built-in module into a directory, to change it",
		Args:  cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			source := args[0]
			dir := args[1]
			files, err := engine.Builtin(modules.Files(), source)
			if err != nil {
				return err
			}
			if entries, _ := os.ReadDir(dir); len(entries) > 0 { // if it cannot be read, the copy says so
				return fmt.Errorf("%s is not empty; name a new directory", dir)
			}
			if err := os.CopyFS(dir, files); err != nil {
				return err
			}
			return say(fmt.Sprintf("Copied %s to %s. To use the copy, make that directory the module's source.\n", source, dir))
		},
	}
}
