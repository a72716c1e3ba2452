package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"trueup/internal/compat/cloudconfig"
	"trueup/internal/compat/containerdhcl"
	"trueup/internal/compat/hclgen"
	"trueup/internal/diag"
	"trueup/internal/host"
	"trueup/internal/job"
	"trueup/internal/lang"
)

func importCommand() *cobra.Command {
	cmd := group("import", "Write the HCL that another format is translated to")
	cmd.AddCommand(importCloudConfigCommand(), importContainerdCommand(), importSaltCommand())
	return cmd
}

func outFlag(cmd *cobra.Command) *string {
	out := cmd.Flags().String("out", "", "write the states to `DIR`, which must be new or empty")
	_ = cmd.MarkFlagRequired("out") // it has just been added
	return out
}

func importCloudConfigCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cloud-config FILE --out DIR", Args: cobra.ExactArgs(1), Short: "Translate a file of user-data"}
	out := outFlag(cmd)
	system := cmd.Flags().String("os", "", "translate for `ID[:CODENAME]`, such as ubuntu:noble or rocky, and not for this machine")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		data, err := lang.ReadLocal(args[0])
		if err != nil {
			return err
		}
		in, err := cloudconfig.LocalInput(args[0], data)
		if id, codename, _ := strings.Cut(*system, ":"); id != "" {
			in.OS = host.NamedOS(id, codename)
			in.Root = nil
			in.Cloud = host.Cloud{}
		}
		if err != nil {
			return err
		}
		if in.OS.Family == "darwin" || (*system != "" && !slices.Contains([]string{"debian", "redhat", "suse", "arch"}, in.OS.Family)) {
			return errors.New("say with --os which Linux it is for, by its ID in os-release: debian, ubuntu, rocky, fedora, sles, arch or the like")
		}
		in.Fetch = job.Include(cmd.Context(), 1)
		plan := cloudconfig.Translate(in)
		return writeImport(&plan.States, plan.Diagnostics, *out)
	}
	return cmd
}

func importContainerdCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "containerd", Args: cobra.NoArgs, Short: "Print the module block that describes this node's containerd"}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		h := host.NewReader()
		defer h.Close()
		text, err := containerdhcl.Describe(cmd.Context(), h)
		if err != nil {
			return err
		}
		return say(text)
	}
	return cmd
}

// writeImport writes a translation to out, unless it has errors or does not load.
func writeImport(states *hclgen.States, diags []diag.Diagnostic, out string) error {
	if entries, err := os.ReadDir(out); len(entries) > 0 || (err != nil && !os.IsNotExist(err)) || out == "" {
		return fmt.Errorf("--out %s: it must be a new or an empty directory", out)
	}
	if diag.HasErrors(diags) {
		return diagnose(diags)
	}
	trial, err := os.MkdirTemp("", "trueup-import")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(trial) }()
	src := job.NewSource(trial)
	src.Elsewhere = func(path string) bool { return !strings.HasPrefix(path, trial) }
	faults, err := job.WriteTranslation(states, src)
	if err := errors.Join(err, diagnose(append(diags, faults...))); err != nil {
		return err
	}
	if err := states.Write(out); err != nil {
		return err
	}
	return say("Wrote the states to " + filepath.Clean(out) + ". See what they would do with: trueup plan " + out + "\n")
}
