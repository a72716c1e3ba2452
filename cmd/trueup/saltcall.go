package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"trueup/internal/compat/salt"
	"trueup/internal/host"
	"trueup/internal/mode/saltcall"
	"trueup/internal/ui/report"
)

func saltCallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "salt-call --local FUNCTION [ARGUMENT…] [KEY=VALUE…]",
		Short: "Run a tree of Salt states, as a masterless minion does",
		Long: `Run a tree of Salt states, as a masterless minion does.

The functions are state.apply, state.highstate and state.sls, which take SLS,… and test=True,
pillar='{…}', exclude=SLS,… and failhard=True; state.show_sls, state.show_highstate and
state.show_top; and those that templates have, such as grains.items and pillar.get.`,
		Args:    cobra.MinimumNArgs(1),
		Version: version(), SilenceUsage: true, SilenceErrors: true,
		Annotations: map[string]string{takesEmptyArguments: "true"},
	}
	tree := saltFlags(cmd)
	flags := cmd.Flags()
	passthrough := flags.Bool("retcode-passthrough", false, "exit with 2 if a state fails, and with 5 if the pillar cannot be rendered")
	out := flags.String("out", "", "print the result as `json`, yaml, txt or newline_values_only, or be quiet")
	verbose := flags.Bool("state-verbose", false, "also list the states that had nothing to do")
	var limit time.Duration
	timeoutFlag(cmd, &limit)
	flags.StringVar(out, "output", "", "")
	flags.StringP("log-level", "l", "", "")
	flags.Bool("local", false, "there never is a master, so this changes nothing")
	for _, name := range []string{"state-output", "out-indent", "log-file", "log-file-level"} {
		flags.String(name, "", "")
	}
	for _, name := range []string{"no-color", "force-color"} {
		flags.Bool(name, false, "")
	}
	for name := range strings.FieldsSeq("output log-level state-output out-indent log-file log-file-level no-color force-color") {
		flags.Lookup(name).Hidden = true
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !slices.Contains([]string{"", "json", "yaml", "txt", "newline_values_only", "quiet", "nested", "highstate"}, *out) {
			return fmt.Errorf("--out %s: there are json, yaml, txt, newline_values_only and quiet", *out)
		}
		call := saltcall.Call{Tree: tree.WithDefaults(), Function: args[0], Words: args[1:], Timeout: limit}
		if err := call.Tree.Locate(); err != nil {
			return err
		}
		if *out == "" || *out == "highstate" || *out == "nested" {
			call.Reporter = report.Text(os.Stdout, os.Stderr, *verbose)
		}
		answer, err := call.Do(cmd.Context())
		report.Diagnostics(os.Stderr, answer.Diagnostics)
		if answer.Value != nil && *out != "quiet" {
			err = errors.Join(err, say(answer.Text(*out)+"\n"))
		}
		switch {
		case err != nil || answer.Code == 0:
			return err
		case *passthrough:
			return exitCode(answer.Code)
		}
		return exitFailure
	}
	return cmd
}

// saltFlags adds the flags that say where a tree is, and whom it is for.
func saltFlags(cmd *cobra.Command) *salt.Tree {
	tree := &salt.Tree{}
	flags := cmd.Flags()
	flags.StringArrayVar(&tree.Roots, "file-root", nil, "look for SLS files and salt:// in `DIR` (default file_roots, or /srv/salt)")
	flags.StringArrayVar(&tree.PillarRoots, "pillar-root", nil, "take the pillar from `DIR` (default pillar_roots, or /srv/pillar)")
	flags.StringVar(&tree.ID, "id", "", "the minion's `NAME` (default that of its configuration, or the machine's full name)")
	flags.StringVarP(&tree.ConfigDir, "config-dir", "c", cmp.Or(os.Getenv("SALT_CONFIG_DIR"), salt.DefaultConfigDir), "read the minion's configuration in `DIR`")
	return tree
}

func importSaltCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "salt --file-root DIR [--pillar-root DIR] [SLS…] --out DIR",
		Short: "Translate a tree of Salt states, as it is rendered for this machine",
	}
	out := outFlag(cmd)
	tree := saltFlags(cmd)
	named := cmd.Flags().StringArray("sls", nil, "the same as naming these `SLS,…`")
	cmd.Flags().StringVar(&tree.SaltEnv, "saltenv", "", "take only the states of the environment `NAME`")
	cmd.Flags().StringVar(&tree.PillarEnv, "pillarenv", "", "take only the pillar of the environment `NAME`")
	cmd.Flags().StringVar(&tree.Pillar, "pillar", "", "add this `YAML` to the pillar")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		*tree = tree.WithDefaults()
		tree.SLS = saltcall.Names(append(args, *named...)...)
		if err := tree.Locate(); err != nil {
			return err
		}
		h := host.NewReader()
		defer h.Close()
		m := tree.Minion(cmd.Context(), h)
		if !tree.LoadPillar(m) {
			return diagnose(m.Diagnostics)
		}
		states := &tree.Translate(m, false).States
		return writeImport(states, m.Diagnostics, *out)
	}
	return cmd
}
